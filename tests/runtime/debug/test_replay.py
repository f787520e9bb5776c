import pytest

from studio.core.records import Decision
from studio.runtime.debug.replay import replay
from tests.support.harness import echo, task, until
from tests.support.provider import call, hang, in_turn

FLOWS = '''
    import sqlite3

    def Start(context):
        _log("start")
        context.use_database(sqlite3.connect(":memory:"))
        return {"additional_context": str(time.time())}

    def pay() -> str:
        """Pay."""
        _log("paid")
        return "receipt " * 10
'''
CARD = "tools: [query, current_datetime, {pay: {approve: true}}]\nhooks: {step_start: Start}\n"


async def replayed(harness, done):
    before = (len(harness.provider.requests), harness.log, harness.journal.turns(done.chat_id))
    events = []
    again, divergence = await replay(harness.runtime, done.trace_id, events.append)
    assert (len(harness.provider.requests), harness.log, harness.journal.turns(done.chat_id)) == before
    spans = {event.span.id: event.span.status for event in events if event.type == "span"}
    return again, divergence, spans


@pytest.fixture
async def recorded(harness):
    harness.flows(FLOWS)
    harness.agents(main="", main__card=CARD, main__loan="")
    first = await harness.run()
    harness.respond(
        main=[[task("card"), task("loan")], echo],
        card=[[call("query", sql="SELECT random()"), call("current_datetime"), call("pay")], echo],
        loan=[call("ask_user", question="Which?"), echo],
    )
    waiting = await harness.run(after=first)
    harness.restart()
    answers = {question.id: Decision("approve") if question.tool else "Car" for question in waiting.questions}
    return await harness.answer(waiting, answers)


async def test_a_replay_gives_the_same_turn_with_no_model_and_no_flow(harness, recorded):
    again, divergence, spans = await replayed(harness, recorded)
    assert again == recorded
    assert divergence is None
    assert spans == {
        span.id: span.status for span in harness.journal.spans(recorded.trace_id) if "start-2" not in span.id
    }


@pytest.mark.parametrize(
    ("edit", "key", "what"),
    [
        ({"main__card": f"{CARD}constraints: New"}, ".t1-1.run.m1", "system prompt"),
        ({"main__loan": "tools: []"}, ".t1-2.run.m1", "tools"),
        ({"main__card": f"{CARD}settings: {{max_tool_result_chars: 50}}"}, ".t1-1.run.m2", "messages"),
        ({"main__loan": "hooks: {step_start: Start}"}, ".t1-2.run.start", "the recording lacks"),
    ],
)
async def test_a_replay_names_the_first_step_that_differs(harness, recorded, edit, key, what):
    harness.agents(**edit)
    again, divergence, _ = await replayed(harness, recorded)
    assert again.status == "failed"
    assert divergence.path == key
    assert what in divergence.what
    assert recorded.trace_id + key in again.error


async def test_stopped_and_waiting_turns_replay_as_they_were(harness):
    harness.agents(main="", main__card="")
    harness.respond(main=task("card"), card=call("ask_user", question="?"))
    waiting = await harness.run()
    assert (await replayed(harness, waiting))[:2] == (waiting, None)
    harness.respond(main=task("card"), card=hang("Half"))
    turn, chat_id = await harness.start()
    await until(lambda: len(harness.requests("card")) == 2)
    await harness.runtime.stop(chat_id)
    again, divergence, _ = await replayed(harness, await turn)
    assert again.status == "stopped"
    assert divergence is None


async def test_a_replay_schedules_no_task_and_follows_recorded_limits(harness):
    harness.agents(
        main="background_tasks: true\nsettings: {max_sub_agents: 2}", main__desk="settings: {max_tokens_total: 1}"
    )
    later = call("delegate_task", target_agent="desk", title="T", instruction="I", run_at="2099-01-01")
    harness.respond(main=[[later, task("desk"), task("desk")], echo], desk=call("current_datetime"))
    done = await harness.run()
    assert (await replayed(harness, done))[:2] == (done, None)
    assert len(harness.journal.tasks()) == 1


async def test_a_replay_sees_an_edited_skill_and_a_swapped_hook(harness):
    skill = "=== AI/Skills/fees.md\n---\ndescription: Fees\n---\n"
    harness.write(f"{skill}Low")
    harness.flows("def One(): pass\ndef Two(): pass")
    harness.agents(main="skills: [fees]\nhooks: {step_end: One}")
    harness.respond(main=[call("read_skill", name="fees"), "Read"])
    done = await harness.run()
    harness.agents(main="skills: [fees]\nhooks: {step_end: Two}")
    assert "another flow" in (await replayed(harness, done))[1].what
    harness.write(f"{skill}High")
    assert (await replayed(harness, done))[1].path == ".m2"


@pytest.mark.parametrize("slow", ["main", "main__card"])
async def test_a_time_out_replays_as_one(harness, slow):
    harness.agents(**{"main": "", "main__card": "settings: {timeout: 99}", slow: "settings: {timeout: 0.3}"})
    harness.respond(main=[task("card"), echo], card=hang("Half"))
    harness.shared = True
    done = await harness.run()
    assert (await replayed(harness, done))[:2] == (done, None)


async def test_a_hook_that_stops_beside_a_child_replays(harness):
    harness.flows('def Stop():\n    return {"stop": True, "result": "Enough"}')
    harness.agents(main="tools: [{current_datetime: {after: Stop}}]", main__card="")
    harness.respond(main=[[call("current_datetime"), task("card")]], card="C")
    done = await harness.run()
    assert (await replayed(harness, done))[:2] == (done, None)


async def test_compaction_after_a_pause_replays(harness):
    settings = "compaction_threshold_fraction: 0.1, compaction_context_window_tokens: 1000"
    harness.agents(main=f"settings: {{{settings}, compaction_keep_recent_messages: 4}}")
    steps = in_turn(*[call("current_datetime")] * 2, call("ask_user", question="?"), "Done")
    harness.provider.respond = lambda request: steps(request) if request.tools else "Summary"
    done = await harness.run("A" * 500, after=await harness.run())
    assert harness.steps(done, "compaction")
    assert (await replayed(harness, done))[:2] == (done, None)
