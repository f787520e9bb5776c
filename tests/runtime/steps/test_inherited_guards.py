from studio.core.records import Decision
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = "def wipe():\n    _log('wiped')\ndef Check(tool_name):\n    _log('checked')\n    return 'ALLOW'"


async def test_a_sub_agent_runs_its_parents_guard_and_waits_for_approval(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [wipe: {approve: true, before: Check}]", main__clerk="tools: [wipe]")
    harness.respond(main=[task("clerk"), echo], clerk=[call("wipe"), echo])
    waiting = await harness.run()
    assert waiting.status == "waiting"
    assert harness.log == ["checked"]
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert done.status == "done"
    assert harness.log.count("wiped") == 1


async def test_a_sub_agent_that_turns_both_off_runs_the_tool_at_once(harness):
    harness.flows(FLOWS)
    child = "tools: [wipe: {approve: false, before: none}]"
    harness.agents(main="tools: [wipe: {approve: true, before: Check}]", main__clerk=child)
    harness.respond(main=[task("clerk"), echo], clerk=[call("wipe"), echo])
    assert (await harness.run()).status == "done"
    assert harness.log == ["wiped"]
