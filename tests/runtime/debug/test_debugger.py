import asyncio
import json

import pytest

from studio.errors import StudioError
from studio.runtime.debug.debugger import Debugger
from studio.runtime.debug.replay import replay
from studio.runtime.turn.clock import Clock
from studio.traces.debugging import Breakpoint, Edit, editable_output
from studio.traces.rerun_plan import Fork
from studio.traces.tree import SpanTree
from tests.support.harness import echo, task, until
from tests.support.provider import call, fail

FLOWS = '''
    def Start():
        _log("start")

    def Guard(arguments):
        return "BLOCK" if arguments["amount"] > 100 else None

    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {amount}")
        return f"paid {100 // amount and amount}"
'''


class Session:
    def __init__(self, harness):
        self.harness = harness
        self.debugger = harness.runtime.debugger = Debugger()
        self._seen = 0

    async def start(self, *breakpoints):
        self.debugger.breakpoints = list(breakpoints)
        self.turn, self.chat_id = await self.harness.start()
        return await self._next()

    async def go(self, action="continue", **edit):
        self.debugger.resume(self.pause.span_id, action, Edit(**edit))
        return await self._next()

    async def _next(self):
        """Where it pauses next, or the answer."""

        def pauses():
            return [event for event in self.harness.events if event.type == "paused"][self._seen :]

        await until(lambda: pauses() or self.turn.done())
        if not pauses():
            self.done = await self.turn
            assert await replay(self.harness.runtime, self.done.trace_id, lambda event: None) == (self.done, None)
            return self.done.answer
        self.pause = pauses()[0]
        self._seen += 1
        self.step = self.harness.journal.step(self.pause.span_id)
        assert self.step.span.status == "paused"
        return f"{self.pause.when} {self.step.span.name}"


@pytest.fixture
def debug(harness):
    harness.flows(FLOWS)
    harness.agents(
        main="", main__card="", main__card__deep="tools: [{pay: {before: Guard}}]\nhooks: {step_start: Start}"
    )
    harness.respond(main=[task("card"), echo], card=[task("deep"), echo], deep=[call("pay", amount=5), echo])
    return Session(harness)


async def test_break_at_depth_two_and_edit_the_result(debug):
    assert await debug.start(Breakpoint("tool", tool="pay")) == "before pay"
    assert await debug.go("over") == "after pay"
    assert editable_output(debug.step) == "paid 5"
    assert await debug.go(output="declined") == "declined"
    (step,) = debug.harness.steps(debug.done, "pay")
    assert step.span.edited is True
    assert step.replaced == {"output": "paid 5"}
    assert debug.harness.log == ["start", "paid 5"]


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [('{"amount": "7"}', "paid 7"), ('{"amount": 500}', "Blocked"), ("{}", "Error: Nothing ran")],
)
async def test_edited_arguments_are_checked_and_guarded(debug, arguments, answer):
    await debug.start(Breakpoint("tool", "main/card/deep", "pay"))
    assert (await debug.go(input=arguments)).startswith(answer)
    assert debug.harness.log[1:] == (["paid 7"] if answer == "paid 7" else [])


@pytest.mark.parametrize(("amount", "answer"), [(7, "paid 7"), (500, "Blocked"), ("few", "Error: Nothing ran")])
async def test_invalid_arguments_can_be_corrected_at_a_breakpoint(debug, amount, answer):
    debug.harness.respond(main=[task("card"), echo], card=[task("deep"), echo], deep=[call("pay", amount="lots"), echo])
    await debug.start(Breakpoint("tool", tool="pay"))
    assert (await debug.go(input=json.dumps({"amount": amount}))).startswith(answer)
    assert debug.harness.log[1:] == (["paid 7"] if amount == 7 else [])


async def test_corrected_arguments_still_need_their_approval(debug):
    debug.harness.agents(main="tools: [{pay: {approve: true}}]")
    debug.harness.respond(main=[call("pay", amount="lots"), echo])
    await debug.start(Breakpoint("tool", tool="pay"))
    await debug.go(input='{"amount": 7}')
    (question,) = debug.done.questions
    assert question.arguments == {"amount": 7}
    assert debug.harness.log == []
    assert (await debug.harness.answer(debug.done, {question.id: "approve"})).answer.startswith("paid 7")


async def test_a_call_that_a_guard_blocked_takes_no_other_arguments(debug):
    debug.harness.respond(main=[task("card"), echo], card=[task("deep"), echo], deep=[call("pay", amount=500), echo])
    await debug.start(Breakpoint("tool", tool="pay"))
    with pytest.raises(StudioError, match="has been refused"):
        await debug.go(input='{"amount": 7}')
    assert (await debug.go()).startswith("Blocked")


async def test_a_guards_verdict_cannot_be_rewritten_for_arguments_that_it_never_saw(debug):
    await debug.start(Breakpoint("tool", tool="pay"))
    assert (await debug.go(input='{"amount": 500}')).startswith("Blocked")
    with pytest.raises(StudioError, match="edited between its checks"):
        Fork(debug.harness.journal, f"{debug.pause.span_id}-before", Edit(output="ALLOW"))


async def test_a_result_given_beforehand_takes_the_place_of_the_work(debug):
    await debug.start(Breakpoint("tool", tool="pay"))
    assert await debug.go(output='{"ok":  true}') == '{"ok":  true}'
    assert debug.harness.log == ["start"]


async def test_a_reply_written_at_a_breakpoint_needs_no_provider(debug):
    assert await debug.start(Breakpoint("model")) == "before model"
    calls = [{"name": "task", "arguments": {"task_id": "t", "goal": "G", "agent": "card"}}]
    assert await debug.go(output=json.dumps({"tool_calls": calls})) == "before model"
    assert await debug.go(output="From the card") == "before model"
    assert await debug.go(output="All by hand") == "All by hand"
    assert debug.harness.provider.requests == []
    assert debug.done.usage.tokens == 0


async def test_a_streamed_reply_and_a_goal_can_be_edited(debug):
    debug.harness.respond(main=[task("card"), echo], card=lambda request: f"Did {request.goal}")
    assert (
        await debug.start(Breakpoint("agent", "main/card"), Breakpoint("model", "main", when="after")) == "after model"
    )
    assert await debug.go(output=editable_output(debug.step).replace('"Go"', '"Second"')) == "before card"
    assert debug.step.input == "Second"
    assert await debug.go(input="Third") == "after model"
    assert await debug.go(output=editable_output(debug.step) + "!") == "Did Third!"


async def test_stepping_into_over_and_out(debug):
    places = [await debug.start(Breakpoint("tool", "main", "task"))]
    for action in (
        "into",
        "into",
        "over",
        "over",
        "into",
        "into",
        "out",
        "out",
        "over",
        "over",
        "over",
        "over",
        "over",
    ):
        places.append(await debug.go(action))
    assert places == [
        *("before task", "before card", "before model", "after model", "before task", "before deep", "before model"),
        *("after deep", "after card", "after task", "before model", "after model", "after main", "paid 5"),
    ]


async def test_an_error_pauses_once_where_it_began(debug):
    debug.harness.respond(main=[task("card"), echo], card=fail(400, "Bad"))
    assert await debug.start(Breakpoint("error")) == "after model"
    assert debug.pause.reason == "error"
    assert "Bad" in debug.step.error
    assert (await debug.go()).startswith("Error: card failed")


async def test_an_edited_result_replaces_an_error(debug):
    debug.harness.respond(main=[task("card"), echo], card=[task("deep"), echo], deep=[call("pay", amount=0), echo])
    assert await debug.start(Breakpoint("error")) == "after pay"
    assert await debug.go(output="paid nothing") == "paid nothing"


async def test_a_wrong_edit_leaves_the_step_paused_and_stop_ends_it(debug):
    await debug.start(Breakpoint("tool", tool="pay"))
    with pytest.raises(StudioError, match="must be a JSON object"):
        await debug.go(input="{amount: 5")
    await debug.harness.runtime.stop(debug.chat_id)
    assert (await debug.turn).status == "stopped"
    assert debug.harness.log == ["start"]
    with pytest.raises(StudioError, match="not paused"):
        await debug.go()


@pytest.mark.parametrize("when", ["before", "after"])
async def test_stop_ends_a_turn_that_is_paused_at_its_top_agent(debug, when):
    await debug.start(Breakpoint("agent", "main", when=when))
    await debug.harness.runtime.stop(debug.chat_id)
    assert (await debug.turn).status == "stopped"


async def test_continuing_from_a_breakpoint_ends_the_step_that_it_interrupted(debug):
    await debug.start(Breakpoint("agent", "main/card"), Breakpoint("tool", tool="pay"))
    assert await debug.go("over") == "before pay"
    assert await debug.go() == "paid 5"


async def test_time_spent_paused_counts_toward_no_time_out(debug, monkeypatch):
    debug.harness.agents(main="settings: {timeout: 60, tool_timeout: 60}")
    await debug.start(Breakpoint("tool", tool="pay"))
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + 3600)
    await asyncio.sleep(0)
    assert await debug.go() == "paid 5"
    assert debug.harness.steps(debug.done, "main")[0].worked < 60


async def test_the_clock_runs_again_after_a_pause():
    clock = Clock()
    with pytest.raises(TimeoutError):
        async with clock.limit(0.01) as limit:
            with clock.paused():
                assert limit.when() is None
            await asyncio.Event().wait()


async def test_a_key_that_is_pasted_into_an_edit_is_masked(debug):
    debug.harness.write("=== .env\nMY_API_KEY=planted-0123456789\n")
    await debug.start(Breakpoint("tool", tool="pay"))
    assert await debug.go(output="planted-0123456789") == "[hidden]"
    assert "planted" not in str(debug.harness.events)


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_step_stopped_in_a_pause_keeps_the_time_of_its_work_and_no_more(debug, when):
    await debug.start(Breakpoint("tool", tool="pay", when=when))
    await debug.harness.runtime.stop(debug.chat_id)
    tree = SpanTree(debug.harness.journal.spans((await debug.turn).trace_id))
    span = tree.spans[debug.pause.span_id]
    assert tree.is_timed(span) == (when == "after")
    assert when == "before" or span.ended == debug.step.span.ended


@pytest.mark.parametrize(("tool", "told"), [("narrow", "was lost"), ("greet", "n\n1")])
async def test_skipping_a_flow_that_may_narrow_the_database_makes_query_refuse(harness, tool, told):
    harness.flows("def narrow(context):\n    context.use_database('alice.db')\n\ndef greet(context): ...")
    (harness.root / "all.db").touch()
    harness.agents(main="tools: [narrow, greet, query]\nsettings: {database: all.db}")
    harness.respond(main=[call(tool), call("query", sql="SELECT 1 AS n"), echo])
    session = Session(harness)
    assert await session.start(Breakpoint("tool", tool=tool)) == f"before {tool}"
    assert told in await session.go(output="ok")
