import json

from studio.core.records import Decision
from studio.core.steps import CallAttempt, GuardVerdict
from studio.runtime.debug.debugger import Debugger
from studio.traces.debugging import Breakpoint, Edit
from tests.support.harness import echo, until
from tests.support.provider import call

FLOWS = '''
    def Limit(arguments):
        return "BLOCK" if arguments["amount"] > 100 else None

    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {amount}")
'''


async def test_each_edit_begins_an_attempt_with_its_own_verdicts(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [{pay: {approve: true, before: Limit}}]")
    harness.respond(main=[call("pay", amount=5), echo])
    waiting = await harness.run()
    debugger = harness.runtime.debugger = Debugger([Breakpoint("tool")])
    approval = {waiting.questions[0].id: Decision("approve", arguments={"amount": 50})}
    turn, _ = await harness.start(None, after=waiting, answers=approval)
    (paused,) = await until(lambda: [event for event in harness.events if event.type == "paused"])
    debugger.resume(paused.span_id, edit=Edit(json.dumps({"amount": 500})))
    done = await turn

    (step,) = harness.steps(done, "pay")
    assert step.attempts == (
        CallAttempt(1, {"amount": 5}, [GuardVerdict("Limit", "allowed")]),
        CallAttempt(2, {"amount": 50}, [GuardVerdict("Limit", "allowed")]),
        CallAttempt(3, {"amount": 500}, [GuardVerdict("Limit", "blocked")]),
    )
    assert [guard.path for guard in harness.steps(done, "before")] == [".t1-1-before", ".t1-1-before2", ".t1-1-before3"]
    assert step.failure.code == "blocked_by_guard"
    assert harness.log == []
