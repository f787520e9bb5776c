import pytest

from studio.errors import StudioError
from studio.runtime.turn.requests import TurnRequest
from studio.store.opening import journal_of
from tests.support.harness import BOTH_TRANSPORTS, task
from tests.support.provider import call, chunks, delta, ending, fail, in_turn


def roles(request):
    return [message["role"] for message in request.messages[1:]]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", ["user", "assistant", "tool", "assistant", "user"]),
        ("settings: {lean_history: true}", ["user", "assistant", "user"]),
    ],
)
async def test_a_later_turn_sees_the_earlier_ones_after_a_restart(harness, setting, expected):
    harness.agents(main=setting, main__card="")
    harness.respond(main=[task("card"), "Done"], card="C")
    first = await harness.run("One")
    harness.restart()
    await harness.run("Two", after=first)
    assert roles(harness.requests("main")[2]) == expected
    assert roles(harness.requests("main")[3])[-2:] == ["assistant", "tool"]
    assert roles(harness.requests("card")[1]) == ["user"]
    assert harness.journal.chat(first.chat_id).title == "One"


@pytest.mark.parametrize("failure", [[fail(400)], ["", ""]])
async def test_a_chat_goes_on_after_a_failed_turn(harness, failure):
    harness.agents(main="")
    harness.provider.respond = in_turn(call("current_datetime"), *failure, "Fine")
    failed = await harness.run()
    assert failed.status == "failed"
    assert (await harness.run(after=failed)).answer == "Fine"


async def test_an_error_problem_fails_the_turn_and_the_next_turn_uses_the_edit(harness):
    harness.agents(main="", main__card="tools: [nothing]", unrelated="tools: [nothing]")
    failed = await harness.run()
    assert failed.status == "failed"
    assert harness.provider.requests == []
    assert "card.yaml:3:9" in failed.error
    assert "unrelated" not in failed.error
    harness.agents(main__card="")
    assert (await harness.run(after=failed)).status == "done"


@BOTH_TRANSPORTS
async def test_reasoning_goes_back_unchanged_after_a_restart(harness):
    harness.agents(main="")
    details = [{"type": "reasoning.encrypted", "data": "sig==", "index": 0}]
    asking = delta(
        tool_calls=[{"index": 0, "id": "c", "function": {"name": "ask_user", "arguments": '{"question":"?"}'}}]
    )
    harness.provider.respond = in_turn(chunks(delta(reasoning_details=details), asking, *ending("tool_calls")), "Done")
    waiting = await harness.run()
    harness.restart()
    harness.shared = True  # the transport adapts the stored message to the provider
    await harness.run("A", after=waiting)
    assert harness.provider.requests[-1].messages[2]["reasoning_details"] == details
    assert waiting.questions[0].id != "c"


COMPACTING = """settings:
  compaction_threshold_fraction: 0.5
  compaction_context_window_tokens: 1000
  compaction_keep_recent_messages: 3
  compaction_interface: small"""


@BOTH_TRANSPORTS
async def test_compaction_summarises_old_history_once_and_parts_no_call_from_its_result(harness):
    harness.flows('def page(size: int) -> str:\n    """Read."""\n    return "p" * size')
    harness.agents(main=f"tools: [page]\n{COMPACTING}")
    steps = in_turn(call("page", size=2500), [call("page", size=1)] * 4, "First", "Second")
    harness.provider.respond = lambda request: "SUMMARY" if request.body["model"] == "small" else steps(request)
    first = await harness.run("Read it all")
    await harness.run("More", after=first)
    assert [request.body["model"] for request in harness.provider.requests] == ["main", "main", "small", "main", "main"]
    compacted, later = harness.provider.requests[-2:]
    assert roles(compacted) == ["user", "assistant", "tool", "tool", "tool", "tool"]
    assert "SUMMARY" in compacted.messages[1]["content"]
    assert compacted.messages[1]["content"].endswith("\n\nRead it all")
    assert later.messages[:-2] == compacted.messages
    assert first.usage.tokens == 60


async def test_compaction_keeps_the_note_of_side_effects(harness):
    harness.flows('def pay() -> str:\n    """Pay."""\n    return "receipt"')
    harness.agents(main=f"tools: [pay]\n{COMPACTING}")
    steps = in_turn(call("pay"), fail(400), "w" * 2500)
    harness.provider.respond = lambda request: "SUMMARY" if request.body["model"] == "small" else steps(request)
    done = await harness.run()
    for _ in range(4):
        done = await harness.run(after=done)
    sent = str(harness.provider.requests[-1].messages)
    assert sent.count("pay({}) finished: receipt") == 1
    assert sent.count("SUMMARY") == 1


async def test_the_journal_grows_in_step_with_the_run(harness):
    async def size_of(steps):
        harness.provider.respond = lambda request: call("current_datetime") if len(request.results) < steps else "Done"
        sql = "SELECT sum(length(span) + length(payload)) FROM steps WHERE trace_id = ?"
        return harness.journal.database.rows(sql, [(await harness.run()).trace_id])[0][0]

    harness.agents(main="settings: {max_iterations: 500}")
    assert await size_of(200) <= 10.5 * await size_of(20)


async def test_a_planted_key_is_in_no_trace(harness):
    key = "sk-planted-0123456789"
    harness.write(f"=== .env\nMY_API_KEY={key}\n")
    harness.configure(default=", api_key_env: MY_API_KEY")
    harness.flows('''
        def leak(fail: bool) -> dict:
            """Leak."""
            print(os.environ["MY_API_KEY"])
            assert not fail, os.environ["MY_API_KEY"]
            return dict(key=os.environ["MY_API_KEY"])
    ''')
    harness.agents(main="tools: [leak]")
    calls = [call("leak", fail=False), call("leak", fail=True), call("ask_user", question="Key?")]
    harness.respond(main=[calls, fail(401, f"Bad key {key}")])
    waiting = await harness.run(f"My key is {key}")
    assert key not in str(harness.events)
    done = await harness.answer(waiting, {waiting.questions[0].id: key})
    assert harness.steps(done, "leak")[0].output == {"key": "[hidden]"}
    assert key not in str(harness.events)
    assert not any(key.encode() in path.read_bytes() for path in (harness.root / ".studio").glob("history.db*"))


async def test_a_history_that_cannot_be_used_is_named_and_left_alone(harness):
    harness.agents(main="")
    path = harness.root / ".studio/history.db"
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    done = await harness.run()
    assert done.status == "failed"
    assert "damaged" in done.error
    assert harness.provider.requests == []
    assert path.read_bytes() == b"not a database" * 100
    path.unlink()
    await harness.run()
    with harness.journal.database.transaction() as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StudioError, match="newer Subagent Studio"):
        journal_of(harness.root).chats()


async def test_a_full_disk_stops_the_turn_before_any_flow(harness):
    harness.flows('def pay() -> None:\n    """Pay."""\n    _log("paid")')
    harness.agents(main="tools: [pay]")
    first = await harness.run()
    harness.journal.database.write("PRAGMA max_page_count = 1")
    harness.respond(main=[["x" * 100_000, call("pay")]])
    done = await harness.runtime.turn(TurnRequest("main", "Pay", chat_id=first.chat_id), lambda event: None)
    assert done.status == "failed"
    assert "full" in done.error
    assert harness.log == []
    harness.journal.database.write("PRAGMA max_page_count = 1000000")
    harness.respond(main="Back")
    assert (await harness.run(after=first)).answer == "Back"


async def test_masking_leaves_numbers_and_ordinary_words_alone(harness):
    harness.write("=== .env\nDB_PASSWORD=password\nPIN_TOKEN=12345678\n")
    harness.agents(main="")
    harness.respond(main=[call("ask_user", question="?"), "Done"])
    waiting = await harness.run("I forgot my password", inputs={"customerId": 9912345678})
    assert (await harness.run("A", after=waiting)).answer == "Done"
    assert harness.provider.requests[-1].goal == "I forgot my password"
    assert harness.journal.step(waiting.trace_id).inputs == {"customerId": 9912345678}
