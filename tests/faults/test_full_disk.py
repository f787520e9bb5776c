"""A disk that fills in the middle of a turn, under a command, a script and a server."""

import json
import subprocess
import sys

import pytest

from tests.hosts.serving import serve_process
from tests.support.processes import linux_only, set_room
from tests.support.provider import call

pytestmark = linux_only
ADVICE = "Check that the disk has room"
SCRIPT = """
import sys, studio
main = studio.open_project(sys.argv[1]).agent("main")
for line in sys.stdin:
    result = main(line, chat=sys.argv[2])
    print(result.error or result.answer, flush=True)
"""


@pytest.fixture
async def chat_id(lab):
    lab.flows('def pay() -> None:\n    """Pay."""\n    open("paid", "w").close()')
    lab.agents(main="tools: [pay]")
    yield (await lab.run()).chat_id
    assert not (lab.root / "paid").exists()
    assert [turn.status for turn in lab.journal.turns(lab.journal.chats()[0].id)] == ["done", "failed", "done"]


def fill_at_next_request(lab, pid):
    def respond(request):
        lab.respond(main="Back")
        set_room(pid(), False)
        return call("pay")

    lab.provider.respond = respond


def python(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *words], text=True, **pipes)


def test_a_command(lab, chat_id):
    fill_at_next_request(lab, lambda: process.pid)
    process = python("-m", "studio", "run", lab.root, "main", "Pay", "--chat", chat_id, "--json")
    printed, told = process.communicate()
    assert (process.returncode, ADVICE in json.loads(printed)["error"], "Traceback" in told) == (1, True, False)
    assert lab.cli("run", "main", "Again", "--chat", chat_id).stdout == "Back\n"


def test_a_script(lab, chat_id):
    with python("-c", SCRIPT, lab.root, chat_id) as process:
        fill_at_next_request(lab, lambda: process.pid)
        for message in ("Pay", "Still full"):
            print(message, file=process.stdin, flush=True)
            assert ADVICE in process.stdout.readline()
        set_room(process.pid, True)
        assert process.communicate("Again\n") == ("Back\n", "")


async def test_a_server(lab, chat_id):
    async with serve_process(lab.root) as (process, caller):
        fill_at_next_request(lab, lambda: process.pid)
        assert (await caller.turn("Pay", chat_id=chat_id))[-1]["status"] == "failed"
        assert ADVICE in (await process.stderr.readline()).decode()
        assert [turn["status"] for turn in (await caller.get(f"chats/{chat_id}"))["turns"]] == ["done", "failed"]
        set_room(process.pid, True)
        assert (await caller.turn("Again", chat_id=chat_id))[-1]["answer"] == "Back"
