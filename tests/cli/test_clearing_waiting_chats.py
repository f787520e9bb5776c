import json
import time

from studio.journal.upkeep import plan_clearing
from tests.support.provider import call


async def test_a_chat_that_waits_for_approval_is_kept_and_counted(lab):
    lab.flows("def pay():\n    _log('paid')")
    lab.agents(main="tools: [{pay: {approve: true}}]")
    await lab.run()
    lab.respond(main=[call("pay"), "Paid"])
    waiting = await lab.run()
    plan = plan_clearing(lab.journal, time.time() + 60)
    assert (len(plan.chat_ids), plan.spared, plan.waiting) == (1, 1, 1)

    asked = lab.cli("chats", "--clear-before", "2099-01-01").stderr
    assert "up to 1 chat for good. It keeps 1 waiting for an approval or an answer." in asked
    cleared = lab.cli("chats", "--clear-before", "2099-01-01", "--yes", "--json")
    assert json.loads(cleared.stdout) == {"deleted": 1, "spared": 1, "waiting": 1}
    assert "Deleted 1 chat. Kept 1 waiting for an approval or an answer." in cleared.stderr

    await lab.answer(waiting, {waiting.questions[0].id: "approve"})
    assert lab.log == ["paid"]
