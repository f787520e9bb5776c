"""SIGTERM never cuts a flow in half without saying so."""

import pytest

from tests.support.harness import echo, until
from tests.support.provider import call
from tests.support.serving import rest_of, serve_process

FLOWS = '''
    def transfer() -> str:
        """Move money."""
        _log("debit")
        while not os.path.exists("go"):
            time.sleep(0.005)
        _log("credit")
        return "moved"

    def notify() -> str:
        """Tell."""
        _log("notify")
'''


def team(harness, settings=""):
    harness.flows(FLOWS)
    harness.agents(main=f"tools: [transfer, notify]\n{settings}")
    harness.respond(main=[[call("transfer"), call("notify")], echo])


async def terminate_in_the_flow(harness, process, caller):
    """Give the open response and its first event, once the grace has ended."""
    opened = await caller.begin()
    await until(lambda: harness.log)
    process.terminate()
    await process.stderr.readuntil(b"Stopping trace")
    return opened


async def test_a_flow_at_work_outlasts_the_grace_and_no_other_starts(harness):
    team(harness)
    async with serve_process(harness.root, "--grace", "0") as (process, caller):
        response, started = await terminate_in_the_flow(harness, process, caller)
        (harness.root / "go").touch()
        assert (await rest_of(response))[-1]["status"] == "stopped"
        assert await process.wait() == 0
    assert harness.log == ["debit", "credit"]
    assert harness.journal.step(f"{started['trace_id']}.t1-1").output == "moved"


@pytest.mark.parametrize("how", ["tool_timeout", "second signal"])
async def test_cutting_a_flow_off_is_logged_and_fails_the_exit(harness, how):
    team(harness, "settings: {tool_timeout: 3}" if how == "tool_timeout" else "")
    async with serve_process(harness.root, "--grace", "0") as (process, caller):
        _, started = await caller.begin()
        await until(lambda: harness.log)
        process.terminate()
        await process.stderr.readline()
        if how == "second signal":
            process.terminate()
        assert await process.wait() == 1
        assert f"Cut off transfer, step {started['trace_id']}.t1-1" in (await process.stderr.read()).decode()
    assert "credit" not in harness.log


async def test_a_flow_whose_turn_was_stopped_is_waited_for_too(harness):
    team(harness)
    async with serve_process(harness.root, "--grace", "0") as (process, caller):
        response, started = await caller.begin()
        await until(lambda: harness.log)
        await caller.http.post(f"/api/v1/chats/{started['chat_id']}/stop")
        await rest_of(response)
        process.terminate()
        await process.stderr.readline()
        (harness.root / "go").touch()
        assert await process.wait() == 0
    assert harness.log == ["debit", "credit"]
