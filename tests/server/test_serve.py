"""`studio serve` as a process."""

import asyncio
import shutil
import sys
import venv
from datetime import datetime, timedelta

import pytest

from studio.build.preflight import NotReady
from studio.cli import main, serve
from studio.project.python.environment import project_python
from studio.server.turn_manager import SHUT_DOWN
from tests.support import mcp_server
from tests.support.harness import until
from tests.support.provider import call, hang
from tests.support.serving import rest_of, serve_process

SIGNALS = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM")


def test_every_unset_key_and_failing_import_is_named_at_start(harness):
    keyed = "  spare: {model: openai/x, api_key_env: SPARE_KEY}\n  unused: {model: anthropic/x}\n"
    harness.configure(keyed + 'mcp_interfaces: {crm: {command: [x], env: {A: "${CRM_PASS}"}}}', ", fallback: [spare]")
    harness.flows('os.environ["NO_SUCH_SETTING"]\ndef pay():\n    """Pay."""')
    harness.agents(main="tools: [pay]\nmcp_interfaces: [crm]\nsettings: {secondary_model: unused}")
    result = harness.cli("serve", "--port", "0")
    assert result.returncode == 1
    assert result.stdout == ""
    for named in ("SPARE_KEY is not set", "CRM_PASS is not set", "Flows/flows.py:6: KeyError: 'NO_SUCH"):
        assert named in result.stderr
    assert "ANTHROPIC" not in result.stderr


def test_a_project_with_an_error_is_not_served(harness):
    harness.agents(main="tools: [nothing]")
    result = harness.cli("serve", "--port", "0")
    assert result.returncode == 1
    assert "missing-flow" in result.stderr


async def test_a_token_is_made_and_config_replaces_the_model(harness, tmp_path):
    harness.flows('_log("imported")\ndef pay():\n    """Pay."""')
    harness.agents(main="tools: [pay]")
    config = tmp_path / "production.yaml"
    config.write_text(f"llm_interfaces: {{default: {{model: openai/big, api_base: '{harness.provider.url}'}}}}")
    async with serve_process(harness.root, "--config", config, token=None) as (_, caller):
        assert harness.log == ["imported"]
        assert (await caller.turn(f"Is it {caller.token}?"))[-1]["answer"] == "OK"
    (request,) = harness.provider.requests
    assert request.body["model"] == "big"
    assert request.goal == "Is it [hidden]?"
    assert harness.log == ["imported"]
    assert [chat.origin for chat in harness.journal.chats()] == ["http"]


@SIGNALS
@pytest.mark.parametrize("words", [("--grace", "2"), ("--grace", "600")])
async def test_sigterm_lets_turns_finish_and_stops_the_rest_on_record(harness, words):
    signalled = []

    async def reply(request):
        if request.goal == "Endless":
            return hang("So far")
        await until(lambda: signalled)
        return "Finished"

    harness.agents(main="")
    harness.provider.respond = reply
    async with serve_process(harness.root, *words) as (process, caller):
        (short, _), (endless, started) = await caller.begin("Short"), await caller.begin("Endless")
        process.terminate()
        signalled.append(await process.stderr.readline())
        assert (await rest_of(short))[-1]["answer"] == "Finished"
        assert (await caller.refusal("/api/v1/agent", json={"agent": "main", "content": "Late"}))[0] == 503
        if "600" in words:
            process.terminate()
        assert (await rest_of(endless))[-1]["status"] == "stopped"
        assert await process.wait() == 0
        assert b"Traceback" not in await process.stderr.read()
    turn = harness.journal.turn(started["trace_id"])
    assert turn.status == "stopped"
    assert turn.answer == "So far"
    assert turn.error == SHUT_DOWN.message


async def test_a_task_that_another_process_scheduled_is_run(harness):
    soon = (datetime.now() + timedelta(seconds=1)).isoformat()
    harness.agents(main="background_tasks: true", main__loan="")
    later = call("delegate_task", target_agent="loan", title="Check", instruction="Go", run_at=soon)
    harness.respond(main=[later, "Scheduled"], loan="Five")
    done = await harness.run()
    async with serve_process(harness.root) as (_, caller), asyncio.timeout(60):
        chat = await caller.chat_when(done.chat_id, lambda chat: len(chat["turns"]) == 2)
    assert chat["turns"][1]["answer"] == "Five"


@pytest.mark.parametrize(
    ("keys", "named"),
    [("settings: {database: gone.db}", "gone.db is missing"), ("mcp_interfaces: [crm]", "No module named 'gone'")],
)
def test_a_missing_database_or_a_broken_mcp_server_is_named_at_start(harness, keys, named):
    harness.configure("mcp_interfaces: {crm: {command: [python, crm.py]}}")
    harness.write("=== crm.py\nimport gone\n")
    harness.agents(main="", main__aide=keys)
    result = harness.cli("serve", "--port", "0")
    assert result.returncode == 1
    assert result.stdout == ""
    assert named in result.stderr


def test_an_mcp_tool_that_its_server_lacks_or_a_venv_without_its_packages_is_named_at_start(harness):
    harness.configure("mcp_interfaces: {crm: {command: [python, crm.py]}}")
    shutil.copyfile(mcp_server.__file__, harness.root / "crm.py")
    harness.agents(main="", main__aide="mcp_interfaces: [crm]\ntools: [MCP__crm__page]")
    result = harness.cli("serve", "--port", "0")
    assert result.returncode == 1
    assert "aide lists MCP__crm__page, which that MCP server" in result.stderr
    venv.create(project_python(harness.root).parents[1], symlinks=sys.platform != "win32")
    assert "Add its own to requirements.txt" in harness.cli("serve", "--port", "0").stderr


async def test_a_scripted_model_is_named_at_start(harness):
    harness.agents(main="")
    harness.write("=== studio.yaml\nllm_interfaces: {default: {script: s.yaml}}\n=== s.yaml\nrules: [reply: A]")
    async with serve_process(harness.root) as (process, _):
        assert b"`default` is not a real one: s.yaml has its replies" in await process.stderr.readline()


def test_turns_read_the_project_that_was_checked_at_start(harness, monkeypatch):
    same = []

    async def make_ready(runtime, project):
        same.append(runtime.source.resolve("main").team is project.team)
        raise NotReady("Far enough.", [])

    harness.agents(main="")
    monkeypatch.setattr(serve, "make_ready", make_ready)
    assert main(["serve", str(harness.root), "--port", "0"]) == 1
    assert same == [True]
