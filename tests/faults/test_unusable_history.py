"""A damaged history, or one from a newer version, through the command line, Python and HTTP."""

import pytest

import studio
from studio.cli import main
from studio.errors import StudioError
from studio.server.app import address_of, listen, serving
from tests.support.damage import WAYS, damage
from tests.support.provider import call
from tests.support.serving import TOKEN, Caller


@pytest.fixture(params=WAYS)
async def broken(request, harness):
    """The turn that was stored, and the words that name the damage."""
    harness.agents(main="")
    harness.respond(main=[call("current_datetime"), "Done"])
    done = await harness.run()
    await harness.close()
    words = damage(harness.root, request.param)
    harness.restart()
    return done, words


def test_commands_name_the_damage_and_change_nothing(harness, broken, capsys, tmp_path):
    done, words = broken
    before = (harness.root / ".studio/history.db").read_bytes()
    assert main(["trace", str(harness.root), "--json"]) == 2
    assert words in capsys.readouterr().err
    for command, *rest in [
        ["trace"],
        ["trace", "--otlp"],
        ["tasks"],
        ["chats"],
        ["chats", "done", "--agent", "main"],
        ["chats", "--stats"],
        ["chats", "--export", done.chat_id, str(tmp_path / "chat.json")],
        ["diff", done.trace_id, done.trace_id],
    ]:
        status = main([command, str(harness.root), *rest])
        assert status == 0 or words in capsys.readouterr().err  # a command may not need the damaged part
    assert (harness.root / ".studio/history.db").read_bytes() == before


def test_python_names_the_damage_and_asks_no_model(harness, broken):
    done, words = broken
    try:
        said = studio.open_project(harness.root).agent("main")("Again", chat=done.chat_id).error
    except StudioError as error:
        said = str(error)
    assert (words in said, "The runtime failed" in said, len(harness.provider.requests)) == (True, False, 2)


async def test_a_server_logs_the_damage_without_a_traceback(harness, broken, caplog):
    done, words = broken
    with listen("127.0.0.1", 0) as listener:
        async with serving(harness.runtime, listener, TOKEN, grace=0), Caller(address_of(listener)) as caller:
            assert (await caller.turn(chat_id=done.chat_id))[-1]["status"] == "failed"
            for path in (f"chats/{done.chat_id}", f"traces/{done.trace_id}"):
                async with caller.http.get(f"/api/v1/{path}") as response:
                    assert (response.status in (200, 500), words in await response.text()) == (True, False)
    assert (words in caplog.text, "Traceback" in caplog.text) == (True, False)
