import json
import time

from studio.store.retention import plan_clearing
from tests.support.provider import call


async def test_a_chat_that_waits_for_approval_is_kept_and_counted(harness):
    harness.flows("def pay():\n    _log('paid')")
    harness.agents(main="tools: [{pay: {approve: true}}]")
    await harness.run()
    harness.respond(main=[call("pay"), "Paid"])
    waiting = await harness.run()
    plan = plan_clearing(harness.journal, time.time() + 60)
    assert len(plan.chat_ids) == 1
    assert plan.spared == 1
    assert plan.waiting == 1

    asked = harness.cli("chats", "--clear-before", "2099-01-01").stderr
    assert "up to 1 chat for good. It keeps 1 waiting for an approval or an answer." in asked
    cleared = harness.cli("chats", "--clear-before", "2099-01-01", "--yes", "--json")
    assert json.loads(cleared.stdout) == {"deleted": 1, "spared": 1, "waiting": 1}
    assert "Deleted 1 chat. Kept 1 waiting for an approval or an answer." in cleared.stderr

    await harness.answer(waiting, {waiting.questions[0].id: "approve"})
    assert harness.log == ["paid"]
