from studio.journal.records import Decision
from tests.support.lab import echo, task
from tests.support.provider import call

FLOWS = "def wipe():\n    _log('wiped')\ndef Check(tool_name):\n    _log('checked')\n    return 'ALLOW'"


async def test_a_sub_agent_runs_its_parents_guard_and_waits_for_approval(lab):
    lab.flows(FLOWS)
    lab.agents(main="tools: [wipe: {approve: true, before: Check}]", main__clerk="tools: [wipe]")
    lab.respond(main=[task("clerk"), echo], clerk=[call("wipe"), echo])
    waiting = await lab.run()
    assert (waiting.status, lab.log) == ("waiting", ["checked"])
    done = await lab.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert (done.status, lab.log.count("wiped")) == ("done", 1)


async def test_a_sub_agent_that_turns_both_off_runs_the_tool_at_once(lab):
    lab.flows(FLOWS)
    child = "tools: [wipe: {approve: false, before: none}]"
    lab.agents(main="tools: [wipe: {approve: true, before: Check}]", main__clerk=child)
    lab.respond(main=[task("clerk"), echo], clerk=[call("wipe"), echo])
    assert ((await lab.run()).status, lab.log) == ("done", ["wiped"])
