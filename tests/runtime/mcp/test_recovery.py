"""Servers that restart, freeze or will not end."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from starlette.responses import Response

from studio.runtime.mcp import connection
from tests.runtime.mcp.helpers import NOTES, calls_in, result_of, tool, use_server
from tests.support.harness import echo, until
from tests.support.processes import has_ended, linux_only


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "FROZEN_SECONDS", 0.5)


def after(action, reply):
    """A model's reply that does something first, so between the listing of the tools and their call."""

    def respond(request):
        action()
        return reply

    return respond


@pytest.mark.parametrize("sessions", [True, False])
async def test_the_next_chat_works_after_an_http_server_has_restarted(harness, http, sessions):
    http.sessions = sessions
    use_server(harness, url=http.url)
    await harness.run()
    http.restart()
    assert await result_of(harness, "whoami") == "nobody"


async def test_a_call_that_meets_a_lost_session_runs_once_in_a_new_one(harness, http):
    use_server(harness, url=http.url)
    harness.respond(main=[after(http.restart, tool("pay")), echo])
    assert (await harness.run()).answer.isdigit()
    assert calls_in(http.folder) == ["pay"]
    assert len(http.requests("initialize")) == 2


async def test_a_server_that_answers_400_for_a_lost_session_gets_a_new_one(harness, http):
    use_server(harness, url=http.url)
    await harness.run()
    lost = http.requests("tools/list")[0].session
    http.intercept = lambda seen: Response(status_code=400) if seen.session == lost else None
    assert await result_of(harness, "whoami") == "nobody"


async def test_a_call_that_gets_400_for_a_lost_session_runs_once_in_a_new_one(harness, http):
    def lose_session():
        lost = http.requests("tools/list")[0].session
        http.intercept = lambda seen: Response(status_code=400) if seen.session == lost else None

    use_server(harness, url=http.url)
    harness.respond(main=[after(lose_session, tool("pay")), echo])
    assert (await harness.run()).answer.isdigit()
    assert calls_in(http.folder) == ["pay"]


@pytest.mark.parametrize("url", ["127.0.0.1/mcp", "http://[127.0.0.1"])
async def test_a_url_that_is_no_address_is_named_as_the_cause(harness, url):
    use_server(harness, url=url)
    assert "The `url` of the MCP server notes is no address" in (await harness.run()).error


async def test_a_call_that_was_cut_off_is_not_sent_again(harness, http):
    use_server(harness, url=http.url)
    calling = asyncio.create_task(result_of(harness, "wait"))
    await until(lambda: calls_in(http.folder))
    await asyncio.to_thread(http.restart)
    assert await calling == "Interrupted: The MCP server notes went away, so a call to it may have taken effect."
    assert await result_of(harness, "whoami") == "nobody"
    assert calls_in(http.folder) == ["wait", "whoami"]


@pytest.mark.parametrize(("status", "opening"), [(400, "Error"), (500, "Error"), (504, "Interrupted")])
async def test_a_call_with_an_http_error_is_sent_once_and_names_the_status(harness, http, status, opening):
    use_server(harness, url=http.url)
    http.intercept = lambda seen: Response(status_code=status) if seen.method == "tools/call" else None
    assert (await result_of(harness, "pay")).startswith(f"{opening}: The MCP server notes answered HTTP {status}")
    assert len(http.requests("tools/call")) == 1


async def test_a_call_to_a_server_that_is_down_is_not_said_to_have_taken_effect(harness, http):
    use_server(harness, url=http.url)
    harness.respond(main=[after(http.stop, tool("pay")), echo])
    assert (await harness.run()).answer == "Error: The MCP server notes could not be reached."


@linux_only
async def test_a_frozen_server_is_replaced_and_ended(harness, impatient):
    use_server(harness)
    frozen = await result_of(harness, "whoami")
    use_server(harness, "settings: {tool_timeout: 0.5}")
    assert (await result_of(harness, "block")).startswith("Timed out")
    use_server(harness)
    assert await result_of(harness, "whoami") != frozen
    assert has_ended(frozen)
    assert calls_in(harness.root) == ["whoami", "block", "whoami"]


@linux_only
async def test_a_server_that_freezes_while_idle_is_replaced(harness, impatient):
    use_server(harness)
    frozen = await result_of(harness, "whoami")
    os.kill(int(frozen), signal.SIGSTOP)
    assert await result_of(harness, "whoami") != frozen
    assert has_ended(frozen)


async def test_chats_go_on_while_a_remote_server_is_frozen(harness, http, impatient):
    http.tools.append("block")
    use_server(harness, url=http.url)
    await harness.run()
    use_server(harness, "settings: {tool_timeout: 0.5}", url=http.url)
    try:
        assert (await result_of(harness, "block")).startswith("Timed out")
        use_server(harness, url=http.url)
        harness.respond(main="Hello")
        assert [(await harness.run()).answer for _ in range(2)] == ["Hello", "Hello"]
    finally:
        (http.folder / "release").touch()
    assert await result_of(harness, "whoami") == "nobody"


async def test_other_chats_go_on_while_a_call_blocks_the_server(harness, impatient):
    use_server(harness)
    harness.shared = True
    pid = await result_of(harness, "whoami")
    calling = asyncio.create_task(result_of(harness, "block"))
    await until(lambda: "block" in calls_in(harness.root))
    harness.respond(main=lambda request: echo(request) or "Hello")
    assert (await harness.run()).answer == "Hello"
    (harness.root / "release").touch()
    assert await calling == pid
    assert await result_of(harness, "whoami") == pid


@linux_only
async def test_a_stopped_call_may_finish_while_a_new_server_takes_the_next(harness, impatient):
    use_server(harness)
    busy = await result_of(harness, "whoami")
    harness.respond(main=[tool("block"), echo])
    turn, chat_id = await harness.start()
    await until(lambda: "block" in calls_in(harness.root))
    await harness.runtime.stop(chat_id)
    await turn
    assert await result_of(harness, "whoami") != busy
    (harness.root / "release").touch()
    await until(lambda: has_ended(busy))
    assert (harness.root / "finished").exists()


async def test_a_healthy_server_outlives_one_timeout_but_not_two_in_a_row(harness, http):
    use_server(harness, url=http.url)
    await harness.run()
    for names, sessions in [(["wait", "whoami"], 1), (["wait", "wait", "whoami"], 2)]:
        for name in names:
            use_server(harness, "settings: {tool_timeout: 0.5}" if name == "wait" else "", url=http.url)
            await result_of(harness, name)
        assert len(http.requests("initialize")) == sessions


async def test_a_start_that_hangs_is_not_waited_for_by_the_next_chat(harness):
    start = (
        f"import os, runpy, time; os.path.exists('ok') or time.sleep(120); runpy.run_path({NOTES!r}, None, '__main__')"
    )
    use_server(harness, "settings: {tool_timeout: 1}", command=["python", "-c", start])
    assert "did not list its tools in time" in (await harness.run()).error
    (harness.root / "ok").touch()
    harness.agents(main="mcp_interfaces: [notes]")
    assert (await harness.run()).status == "done"


@linux_only
async def test_closing_ends_a_server_that_ignores_sigterm_and_its_child(harness):
    use_server(harness, command=["python", NOTES, "--stubborn"])
    server, child = await result_of(harness, "whoami"), await result_of(harness, "spawn")
    await harness.runtime.aclose()
    assert has_ended(server)
    await until(lambda: has_ended(child))


@linux_only
async def test_a_frozen_server_does_not_outlive_a_killed_studio(harness):
    use_server(harness, command=["python", NOTES, "--stubborn"])
    harness.respond(main=[tool("whoami"), tool("block"), echo])
    with subprocess.Popen([sys.executable, "-m", "studio", "run", str(harness.root), "main", "Go"]) as studio:
        try:
            await until(lambda: "block" in calls_in(harness.root) or studio.poll() is not None)
        finally:
            studio.kill()
    (server,) = harness.provider.requests[-1].results
    await until(lambda: has_ended(server))
