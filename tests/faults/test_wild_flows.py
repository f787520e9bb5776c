"""Flows that loop for ever, flood their output or end the process, through the command line, Python and HTTP."""

import json
import subprocess
import sys

import pytest

from tests.support.harness import echo
from tests.support.provider import call
from tests.support.serving import serve_process

FLOWS = '''
    def spin() -> None:
        """Never end."""
        while True:
            print("again")

    def flood() -> str:
        """Print 50 MB."""
        for _ in range(50_000):
            print("x" * 999)
        return "drained"

    def die() -> None:
        """End the process."""
        os._exit(7)
'''
ENDINGS = {"flood": "drained", "spin": "Timed out: No result came in 1.5 s. It may still be running."}


@pytest.fixture(autouse=True)
def team(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [spin, flood, die]\nsettings: {tool_timeout: 1.5}")
    harness.respond(main=lambda asked: echo(asked) or (call(asked.goal) if asked.goal in asked.tools else "Hello"))


@pytest.mark.parametrize("flow", ENDINGS)
def test_a_command_ends_with_the_turn_and_the_output_is_cut(harness, flow):
    ran = harness.cli("run", "main", flow)
    assert (ran.returncode, ran.stdout) == (0, f"{ENDINGS[flow]}\n")
    printed = json.loads(harness.cli("trace", "--json").stdout)["children"][1]["detail"]["printed"]
    assert (len(ran.stderr) < 1000, len(printed) < 100_100, printed[-8:]) == (True, True, "ere cut]")


def test_a_script_goes_on_and_ends(harness):
    code = f"import studio, sys\nmain = studio.open_project(sys.argv[1]).agent('main')\nfor flow in {[*ENDINGS]}:"
    ran = subprocess.run(
        [sys.executable, "-c", f"{code} print(main(flow))", harness.root], capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout.splitlines(), ran.stderr) == (0, [*ENDINGS.values()], "")


async def test_a_server_goes_on_after_any_of_them(harness):
    async with serve_process(harness.root) as (_, caller):
        for flow, ending in ENDINGS.items():
            assert (await caller.turn(flow))[-1]["answer"] == ending
        died = (await caller.turn("die"))[-1]
        assert "exited with status 7" in died["answer"]
        assert (await caller.turn("flood", chat_id=died["chat_id"]))[-1]["answer"].endswith("drained")
