import pytest

from studio.errors import StudioError
from studio.journal.store import Journal
from studio.runtime.orders import Order
from tests.support.lab import BOTH_TRANSPORTS, task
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
async def test_a_later_turn_sees_the_earlier_ones_after_a_restart(lab, setting, expected):
    lab.agents(main=setting, main__card="")
    lab.respond(main=[task("card"), "Done"], card="C")
    first = await lab.run("One")
    lab.restart()
    await lab.run("Two", after=first)
    assert roles(lab.requests("main")[2]) == expected
    assert roles(lab.requests("main")[3])[-2:] == ["assistant", "tool"]
    assert roles(lab.requests("card")[1]) == ["user"]
    assert lab.journal.chat(first.chat_id).title == "One"


@pytest.mark.parametrize("failure", [fail(400), ""])
async def test_a_chat_goes_on_after_a_failed_turn(lab, failure):
    lab.agents(main="")
    lab.provider.respond = in_turn(call("current_datetime"), failure, "Fine")
    failed = await lab.run()
    assert (failed.status, (await lab.run(after=failed)).answer) == ("failed", "Fine")


async def test_an_error_problem_fails_the_turn_and_the_next_turn_uses_the_edit(lab):
    lab.agents(main="", main__card="tools: [nothing]", unrelated="tools: [nothing]")
    failed = await lab.run()
    assert (failed.status, lab.provider.requests) == ("failed", [])
    assert "card.yaml:3:9" in failed.error
    assert "unrelated" not in failed.error
    lab.agents(main__card="")
    assert (await lab.run(after=failed)).status == "done"


@BOTH_TRANSPORTS
async def test_reasoning_goes_back_unchanged_after_a_restart(lab):
    lab.agents(main="")
    details = [{"type": "reasoning.encrypted", "data": "sig==", "index": 0}]
    asking = delta(
        tool_calls=[{"index": 0, "id": "c", "function": {"name": "ask_user", "arguments": '{"question":"?"}'}}]
    )
    lab.provider.respond = in_turn(chunks(delta(reasoning_details=details), asking, *ending("tool_calls")), "Done")
    waiting = await lab.run()
    lab.restart()
    lab.shared = True  # the transport adapts the stored message to the provider
    await lab.run("A", after=waiting)
    assert lab.provider.requests[-1].messages[2]["reasoning_details"] == details
    assert waiting.questions[0].id != "c"


COMPACTING = """settings:
  compaction_threshold_fraction: 0.5
  compaction_context_window_tokens: 1000
  compaction_keep_recent_messages: 3
  compaction_interface: small"""


@BOTH_TRANSPORTS
async def test_compaction_summarises_old_history_once_and_parts_no_call_from_its_result(lab):
    lab.flows('def page(size: int) -> str:\n    """Read."""\n    return "p" * size')
    lab.agents(main=f"tools: [page]\n{COMPACTING}")
    steps = in_turn(call("page", size=2500), [call("page", size=1)] * 4, "First", "Second")
    lab.provider.respond = lambda request: "SUMMARY" if request.body["model"] == "small" else steps(request)
    first = await lab.run("Read it all")
    await lab.run("More", after=first)
    assert [request.body["model"] for request in lab.provider.requests] == ["main", "main", "small", "main", "main"]
    compacted, later = lab.provider.requests[-2:]
    assert roles(compacted) == ["user", "user", "assistant", "tool", "tool", "tool", "tool"]
    assert "SUMMARY" in compacted.messages[1]["content"]
    assert compacted.messages[2]["content"] == "Read it all"
    assert later.messages[:-2] == compacted.messages
    assert first.usage.tokens == 60


async def test_compaction_keeps_the_note_of_side_effects(lab):
    lab.flows('def pay() -> str:\n    """Pay."""\n    return "receipt"')
    lab.agents(main=f"tools: [pay]\n{COMPACTING}")
    steps = in_turn(call("pay"), fail(400), "w" * 2500)
    lab.provider.respond = lambda request: "SUMMARY" if request.body["model"] == "small" else steps(request)
    done = await lab.run()
    for _ in range(4):
        done = await lab.run(after=done)
    sent = str(lab.provider.requests[-1].messages)
    assert (sent.count("pay({}) finished: receipt"), sent.count("SUMMARY")) == (1, 1)


async def test_the_journal_grows_in_step_with_the_run(lab):
    async def size_of(steps):
        lab.provider.respond = lambda request: call("current_datetime") if len(request.results) < steps else "Done"
        sql = "SELECT sum(length(span) + length(payload)) FROM steps WHERE trace_id = ?"
        return lab.journal.database.rows(sql, [(await lab.run()).trace_id])[0][0]

    lab.agents(main="settings: {max_iterations: 500}")
    assert await size_of(200) <= 10.5 * await size_of(20)


async def test_a_planted_key_is_in_no_trace(lab):
    key = "sk-planted-0123456789"
    lab.write(f"=== .env\nMY_API_KEY={key}\n")
    lab.configure(default=", api_key_env: MY_API_KEY")
    lab.flows('''
        def leak(fail: bool) -> dict:
            """Leak."""
            print(os.environ["MY_API_KEY"])
            assert not fail, os.environ["MY_API_KEY"]
            return dict(key=os.environ["MY_API_KEY"])
    ''')
    lab.agents(main="tools: [leak]")
    calls = [call("leak", fail=False), call("leak", fail=True), call("ask_user", question="Key?")]
    lab.respond(main=[calls, fail(401, f"Bad key {key}")])
    waiting = await lab.run(f"My key is {key}")
    assert key not in str(lab.events)
    done = await lab.answer(waiting, {waiting.questions[0].id: key})
    assert lab.steps(done, "leak")[0].output == {"key": "[hidden]"}
    assert key not in str(lab.events)
    assert not any(key.encode() in path.read_bytes() for path in (lab.root / ".studio").glob("history.db*"))


async def test_a_history_that_cannot_be_used_is_named_and_left_alone(lab):
    lab.agents(main="")
    path = lab.root / ".studio/history.db"
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    done = await lab.run()
    assert (done.status, "damaged" in done.error, lab.provider.requests) == ("failed", True, [])
    assert path.read_bytes() == b"not a database" * 100
    path.unlink()
    await lab.run()
    with lab.journal.database.transaction() as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StudioError, match="newer Subagent Studio"):
        Journal.of(lab.root).chats()


async def test_a_full_disk_stops_the_turn_before_any_flow(lab):
    lab.flows('def pay() -> None:\n    """Pay."""\n    _log("paid")')
    lab.agents(main="tools: [pay]")
    first = await lab.run()
    lab.journal.database.rows("PRAGMA max_page_count = 1")
    lab.respond(main=[["x" * 100_000, call("pay")]])
    done = await lab.runtime.turn(Order("main", "Pay", chat_id=first.chat_id), lambda event: None)
    assert (done.status, "full" in done.error, lab.log) == ("failed", True, [])
    lab.journal.database.rows("PRAGMA max_page_count = 1000000")
    lab.respond(main="Back")
    assert (await lab.run(after=first)).answer == "Back"


async def test_masking_leaves_numbers_and_ordinary_words_alone(lab):
    lab.write("=== .env\nDB_PASSWORD=password\nPIN_TOKEN=12345678\n")
    lab.agents(main="")
    lab.respond(main=[call("ask_user", question="?"), "Done"])
    waiting = await lab.run("I forgot my password", inputs={"customerId": 9912345678})
    assert (await lab.run("A", after=waiting)).answer == "Done"
    assert lab.provider.requests[-1].goal == "I forgot my password"
    assert lab.journal.step(waiting.trace_id).detail.inputs == {"customerId": 9912345678}
