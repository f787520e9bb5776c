"""A turn has its answer, and then its last write fails."""

import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE


@pytest.fixture(autouse=True)
def full_history(harness, caller):
    harness.respond(main="Your balance is 12.")
    harness.journal.database.write(
        "CREATE TRIGGER no_room BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'x'); END", ()
    )


async def test_the_stream_and_the_chat_give_the_default_message(harness, caller):
    done = (await caller.turn())[-1]
    (while_full,) = (await caller.get(f"chats/{done['chat_id']}"))["turns"]
    harness.journal.database.write("DROP TRIGGER no_room", ())
    (later,) = (await caller.get(f"chats/{done['chat_id']}"))["turns"]
    for turn in (done, while_full, later):
        assert (turn["status"], turn["error"], turn["answer"]) == ("failed", *[DEFAULT_ERROR_MESSAGE] * 2)


@pytest.mark.parametrize("stream", [False, True])
async def test_the_openai_route_gives_the_default_message(caller, stream):
    body = {"model": "main", "messages": [{"role": "user", "content": "Hi"}], "stream": stream}
    async with caller.http.post("/v1/chat/completions", json=body) as response:
        text = await response.text()
    assert DEFAULT_ERROR_MESSAGE in text
    assert stream or "balance" not in text  # a stream may have sent the words as they came
