import asyncio
import itertools
import json
import random
import time
from textwrap import dedent

import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from studio.runtime.debug.debugger import Debugger
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.runtime.steps.executor import StepInterceptor
from studio.runtime.tools.flow_tools import flow_tool
from studio.runtime.turn.requests import TurnRequest
from studio.traces.debugging import Edit
from studio.traces.narration import Narrator
from studio.traces.outline import time_text
from studio.traces.rerun_plan import Fork
from studio.traces.tree import SpanTree
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = '''
    def pay(to: str) -> str:
        """Pay."""
        _log(to)
        return f"paid {to}"

    def Guard(arguments):
        return "BLOCK" if arguments["to"] == "thief" else None
'''
TOOLS = "tools: [pay]"


def payees(plan):
    return [step.input.get("to") for step in plan.may_run_again() if step.span.kind == "tool"]


async def fork(harness, step, **edit):
    """Checks that the original is untouched, and that the fork replays."""
    before = harness.journal.steps(step.span.trace_id)
    plan = Fork(harness.journal, step.span.id, Edit(**edit), live_tools=True)
    harness.again = payees(plan)
    (harness.root / "log.txt").write_text("")
    harness.provider.requests.clear()
    done = await run_fork(harness.runtime, plan, lambda event: None)
    assert "The runtime failed" not in (done.error or ""), harness.journal.step(done.trace_id).traceback
    assert harness.journal.steps(step.span.trace_id) == before
    assert harness.journal.chat(done.chat_id).forked_from == step.span.id
    if not plan.task:
        again, divergence = await replay(harness.runtime, done.trace_id, lambda event: None)
        assert again.answer == done.answer
        assert divergence is None
    return done


@pytest.fixture
async def paid(harness):
    harness.flows(FLOWS)
    harness.agents(main=TOOLS, main__card="tools: [{pay: {before: Guard}}]", main__loan=TOOLS)
    first = await harness.run("Earlier")
    harness.respond(
        main=[call("pay", to="first"), [task("card"), task("loan")], call("pay", to="last"), echo],
        card=[call("pay", to="a"), call("pay", to="b"), echo],
        loan=[call("pay", to="loan"), echo],
    )
    return await harness.run("Pay", after=first)


@pytest.fixture
async def waiting(harness):
    """A turn that waits for the approval of a payment."""
    harness.flows(FLOWS)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay", to="a"), echo])
    return await harness.run()


def payment(harness, done, to):
    return next(step for step in harness.steps(done, "pay") if step.input["to"] == to)


async def test_a_fork_inside_one_parallel_child_keeps_what_came_before_and_its_sibling(harness, paid):
    done = await fork(harness, payment(harness, paid, "a"), output="declined")
    assert done.answer == "paid first | declined | paid b | paid loan | paid last"
    assert harness.log == harness.again == ["b", "last"]
    assert [request.system.split()[0] for request in harness.provider.requests] == ["card", "card", "main", "main"]
    assert harness.provider.requests[-1].messages[1]["content"] == "Earlier"
    assert [step.span.reused for step in harness.steps(done, "pay")] == [True, False, False, True, False]
    assert (await harness.run("More", after=done)).status == "done"
    assert len(harness.journal.turns(paid.chat_id)) == 2


async def test_a_step_is_redone_with_todays_files(harness, paid):
    harness.flows(FLOWS.replace("paid {to}", "sent {to}"))
    done = await fork(harness, payment(harness, paid, "b"))
    assert done.answer == "paid first | paid a | sent b | paid loan | sent last"
    assert harness.again == ["b", "last"]


@pytest.mark.parametrize(("to", "expected"), [("z", "paid z"), ("thief", "Blocked")])
async def test_edited_arguments_pass_the_guards(harness, paid, to, expected):
    done = await fork(harness, payment(harness, paid, "b"), input=json.dumps({"to": to}))
    assert done.answer.split(" | ")[2].startswith(expected)


async def test_a_step_that_was_edited_runs_again_with_what_it_shows(harness, paid):
    edited = await fork(harness, payment(harness, paid, "b"), input='{"to": "z"}')
    again = await fork(harness, payment(harness, edited, "z"))
    assert harness.log == ["z", "last"]
    assert payment(harness, again, "z").replaced == {"input": {"to": "b"}}
    await fork(harness, harness.journal.step(f"{payment(harness, edited, 'z').span.id}-before"))
    assert harness.log == ["z", "last"]
    edited = await fork(harness, harness.steps(paid, "card")[0], input="Other goal")
    await fork(harness, harness.steps(edited, "card")[0])
    assert harness.provider.requests[0].goal == "Other goal"


async def test_a_verdict_that_is_written_for_a_guard_is_on_the_edited_arguments(harness, paid):
    blocked = await fork(harness, payment(harness, paid, "b"), input='{"to": "thief"}')
    await fork(harness, harness.journal.step(f"{payment(harness, blocked, 'thief').span.id}-before"), output="ALLOW")
    assert harness.log == ["thief", "last"]


async def test_arguments_edited_at_an_approval_are_marked_and_are_what_a_rerun_asks_for(harness, waiting):
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve", arguments={"to": "z"})})
    assert payment(harness, done, "z").span.edited
    forked = await fork(harness, payment(harness, done, "z"))
    assert forked.questions[0].arguments == {"to": "z"}
    done = await harness.answer(forked, {forked.questions[0].id: Decision("approve")})
    assert harness.log == ["z"]
    assert payment(harness, done, "z").replaced == {"input": {"to": "a"}}
    assert (await fork(harness, payment(harness, done, "z"), output="declined")).answer == "declined"


async def test_no_verdict_can_be_written_for_a_check_that_shows_other_arguments_than_its_call(harness, waiting):
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve", arguments={"to": "a"})})
    assert not any(
        span.edited for span in harness.journal.spans((await fork(harness, payment(harness, done, "a"))).trace_id)
    )
    forked = await fork(harness, payment(harness, done, "a"), input='{"to": "b"}')
    done = await harness.answer(forked, {forked.questions[0].id: Decision("approve", arguments={"to": "c"})})
    with pytest.raises(StudioError, match="edited between its checks"):
        await fork(harness, harness.steps(done, "approval")[0], output="approve")


async def test_an_approval_that_is_rerun_shows_its_new_decision(harness, waiting):
    denied = await harness.answer(waiting, {waiting.questions[0].id: "deny"})
    done = await fork(harness, harness.steps(denied, "approval")[0], output="approve")
    assert harness.steps(done, "approval")[0].span.summary == "pay approved"
    assert harness.log == ["a"]


async def test_editing_a_reply_a_goal_an_answer_or_the_message(harness, paid):
    (card,), (root,) = harness.steps(paid, "card"), harness.steps(paid, "main")
    first_reply = harness.journal.step(f"{card.span.id}.m1")
    assert (await fork(harness, first_reply, output="No")).answer == "paid first | No | paid loan | paid last"
    assert (await fork(harness, card, output="Nope")).answer == "paid first | Nope | paid loan | paid last"
    await fork(harness, card, input="Other goal")
    assert harness.provider.requests[0].goal == "Other goal"
    assert harness.log == ["a", "b", "last"]
    assert (await fork(harness, root, output="Mine")).answer == "Mine"
    assert harness.provider.requests == []
    await fork(harness, root, input="Pay again")
    assert harness.provider.requests[0].goal == "Pay again"
    assert len(harness.again) == 5


async def test_a_redone_call_asks_for_approval_again_and_a_waiting_sibling_still_waits(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[[call("pay", to="a"), call("ask_user", question="Which?")], echo])
    waiting = await harness.run()
    waiting = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    forked = await fork(harness, payment(harness, waiting, "a"))
    assert forked.status == "waiting"
    assert harness.log == []
    answers = {question.id: Decision("approve") if question.tool else "B" for question in forked.questions}
    assert (await harness.answer(forked, answers)).answer == "paid a | B"
    assert harness.journal.turn(waiting.trace_id).status == "waiting"


async def test_a_fork_before_the_callers_answer_makes_its_child_wait_again(harness):
    harness.agents(main="subagent_questions: answer", main__card="")

    def answering(text):
        return [task("card"), call("answer_subagent", id="t1-1.run.t1-1", answer=text), lambda request: request.last]

    harness.respond(main=answering("Red"), card=[call("ask_user", question="Which?"), echo])
    done = await harness.run()
    harness.respond(main=answering("Blue"), card=[call("ask_user", question="Which?"), echo])
    assert (await fork(harness, harness.journal.step(f"{done.trace_id}.m2"))).answer == "Blue"


async def test_a_fork_schedules_no_recorded_task_and_works_inside_one(harness):
    harness.flows(FLOWS)
    harness.agents(main="background_tasks: true", main__desk=TOOLS)
    order = {"target_agent": "desk", "title": "T", "instruction": "I"}
    harness.respond(main=[call("delegate_task", **order), "Queued"], desk=[call("pay", to="a"), echo])
    done = await harness.run()
    await harness.runtime.tasks.idle()
    await fork(harness, harness.journal.step(f"{done.trace_id}.m2"))
    assert len(harness.journal.tasks()) == 1
    assert harness.log == []
    inside = await fork(harness, payment(harness, done, "a"), output="declined")
    assert [turn.answer for turn in harness.journal.turns(inside.chat_id)] == ["Queued", "declined"]

    harness.respond(main=[[call("current_datetime"), call("run_subtask", **order, run_at="2099-01-01")], echo])
    waiting = await harness.run()
    plan = Fork(harness.journal, harness.steps(waiting, "run_subtask")[0].span.id, Edit())
    assert "still scheduled" in plan.describe(*plan.may_run_again())[1]
    assert "does not carry on the tasks" in (await fork(harness, harness.steps(waiting, "current_datetime")[0])).answer
    assert len(harness.journal.scheduled_tasks()) == 1


async def test_wrong_forks_are_refused_before_anything_is_stored(harness, paid):
    with pytest.raises(StudioError, match="no step"):
        Fork(harness.journal, f"{paid.trace_id}.m99", Edit())
    with pytest.raises(StudioError, match="JSON object"):
        Fork(harness.journal, payment(harness, paid, "a").span.id, Edit(input="[]"))
    harness.agents(main__loan="tools: [nothing]")
    assert harness.cli("fork", paid.trace_id).returncode == 1
    assert len(harness.journal.chats()) == 1


async def test_the_hooks_that_are_listed_are_those_that_run_again(harness):
    hooks = "".join(f"\ndef {name}():\n    _log('{name}')\n" for name in ("Open", "Inner", "Check", "Close"))
    harness.flows(dedent(FLOWS) + hooks)
    harness.agents(
        main="tools: [{pay: {before: Check}}]\nhooks: {step_start: Open, step_end: Close}",
        main__card="hooks: {step_start: Inner}",
    )
    harness.respond(main=[task("card"), call("pay", to="a"), echo], card=["Fine"])
    done = await harness.run("Pay")
    last = harness.journal.step(f"{done.trace_id}.m3")
    assert harness.cli("fork", last.span.id, "--dry-run").stderr.splitlines()[1:-2] == [
        "  Open (step_start hook of main)",
        "  Close (step_end hook of main)",
    ]
    for step, live_tools in itertools.product(harness.journal.steps(done.trace_id).values(), [False, True]):
        plan = Fork(harness.journal, step.span.id, Edit(), live_tools)
        listed = [each.input.get("to") or each.flow for each in plan.may_run_again()]
        (harness.root / "log.txt").write_text("")
        await run_fork(harness.runtime, plan, lambda event: None)
        assert harness.log == listed, step.span.id


async def test_the_replay_and_fork_commands_work_on_a_stored_turn(harness, paid):
    span_id = payment(harness, paid, "b").span.id
    assert span_id in harness.cli("trace").stdout
    ran = harness.cli("fork", span_id, "--output", "declined", "--json", "--live-tools")
    assert "declined" in json.loads(ran.stdout)["answer"]
    assert ran.stderr.startswith('These calls had run, and may run again:\n  pay {"to":"last"}')
    ran = harness.cli("replay", paid.trace_id)
    assert ran.returncode == 0
    assert ran.stdout.strip() == paid.answer
    harness.agents(main__loan=f"{TOOLS}\nconstraints: Be brief")
    ran = harness.cli("replay", paid.trace_id)
    assert ran.returncode == 1
    assert "in loan, at step" in ran.stderr
    assert "+- Be brief" in ran.stderr
    harness.agents(main__loan=f"{TOOLS}\nsettings: {{llm_interface: small}}")
    assert (
        json.loads(harness.cli("replay", paid.trace_id, "--json").stdout)["divergence"]["now"]["model"]
        == "openai/small"
    )


class Shuffler(StepInterceptor):
    """Lets model calls through one at a time, in a random order."""

    def __init__(self, chance):
        self._chance = chance
        self._held = []
        self._busy = False

    async def perform(self, step, work):
        if step.span.kind != "model":
            await work()
            return
        self._held.append(turn := asyncio.Event())
        self._release_soon()
        await turn.wait()
        await work()
        self._busy = False
        self._release_soon()

    def _release_soon(self, delay=5):
        if delay:
            asyncio.get_running_loop().call_soon(self._release_soon, delay - 1)
        elif self._held and not self._busy:
            self._busy = True
            self._held.pop(self._chance.randrange(len(self._held))).set()


def random_team(seed):
    """Each run's replies follow from its goal alone, and every payment has a name of its own."""

    def respond(request):
        chance, goal = random.Random(f"{seed}{request.goal}"), request.goal
        routes = [name for name in ("task", "task", "spawn_worker", "delegate") if name in request.tools]
        replies = []
        for iteration in range(chance.randint(1, 2)):
            names = [f"{goal}/{iteration}{number}" for number in range(chance.randint(1, 3))]
            kinds = [chance.choice(["pay"] * (1 + 3 * goal.count("/")) + routes) for _ in names]
            replies.append([hand_off(kind, name) for kind, name in zip(kinds, names, strict=True)])
        made = sum(message["role"] == "assistant" for message in request.messages)
        return replies[made] if made < len(replies) else echo(request)

    def hand_off(kind, name):
        by_kind = {"pay": {"to": name}, "spawn_worker": {"input": name}, "delegate": {"agent": "desk", "goal": name}}
        return task("desk", name) if kind == "task" else call(kind, **by_kind[kind])

    return respond


@pytest.mark.parametrize("seed", range(8))
async def test_for_random_trees_a_replay_is_the_same_and_no_fork_repeats_an_earlier_call(harness, seed):
    keys = f"{TOOLS}\ndelegate: true\nallow_sub_agents: true\nhooks: {{post_tool_call: After}}"
    harness.flows(f"{FLOWS}\n    def After(): pass")
    harness.agents(main=keys, main__desk=f"{keys}\nsub_agents: [{{name: desk, sibling: true}}]")
    harness.provider.respond = random_team(seed)
    chance = random.Random(seed)
    done, other = [
        await harness.runtime.turn(TurnRequest("main", "top"), lambda event: None, Shuffler(chance)) for _ in range(2)
    ]
    assert done.status == "done", done.error
    steps = harness.journal.steps(done.trace_id)
    shape = {key: (step.span.name, step.span.status, step.span.summary) for key, step in steps.items()}
    assert harness.outline(other) == harness.outline(done)

    events = []
    assert await replay(harness.runtime, done.trace_id, events.append) == (done, None)
    spans = [event.span for event in events if event.type == "span"]
    assert {span.path: (span.name, span.status, span.summary) for span in spans} == shape

    payments = [step for step in steps.values() if step.span.name == "pay"]
    for step in steps.values():
        earlier = {paid.input["to"] for paid in payments if paid.span.ended < step.span.started}
        assert not earlier & set(payees(Fork(harness.journal, step.span.id, Edit())))
    for step in chance.sample(sorted(steps.values(), key=lambda step: step.path), 4):
        forked = await fork(harness, step)
        assert forked.answer == done.answer
        assert sorted(harness.log) == sorted(harness.again)


async def test_calls_that_waited_for_a_redone_call_are_redone_too(harness):
    harness.flows(FLOWS)
    harness.agents(main=f"{TOOLS}\ndelegate: true", main__card=TOOLS, main__loan=TOOLS)
    calls = [call("pay", to="a"), call("pay", to="b"), task("loan"), call("delegate", agent="card", goal="G")]
    harness.respond(main=[calls], card=[call("pay", to="card"), echo], loan=[call("pay", to="loan"), echo])
    done = await harness.run()
    await fork(harness, payment(harness, done, "a"), input='{"to": "z"}')
    assert harness.log == ["z", "b", "card"]
    await fork(harness, payment(harness, done, "a"), output="Nothing happened")
    assert harness.log == []


async def test_a_fork_inside_a_child_that_its_caller_answered(harness):
    harness.flows(FLOWS)
    harness.agents(main="subagent_questions: answer", main__card=TOOLS)
    answer = call("answer_subagent", id="t1-1.run.t1-1", answer="Red")
    harness.respond(
        main=[task("card"), lambda request: answer if "asks" in request.last else request.last, "Done"],
        card=[call("ask_user", question="Which?"), call("pay", to="a"), echo],
    )
    assert (
        await fork(harness, payment(harness, await harness.run(), "a"), output="declined")
    ).answer == "Red | declined"


@pytest.mark.parametrize("debugged", [False, True])
async def test_a_rerun_has_neither_the_pause_of_its_original_nor_its_own_start_up(harness, monkeypatch, debugged):
    harness.flows(FLOWS)
    harness.agents(main="", main__card=TOOLS)
    harness.respond(main=[task("card"), echo], card=[call("pay", to="a"), echo])
    original = await harness.run()
    paid, steps = payment(harness, original, "a"), harness.journal.steps(original.trace_id)
    for span in (step.span for step in steps.values()):  # an hour at a breakpoint
        span.started -= 3600 * (span.started < paid.span.started)
        span.ended -= 3600 * (span.ended < paid.span.started)
    harness.journal.put_steps(steps.values())
    harness.runtime.debugger = Debugger() if debugged else None
    harness.runtime.config_file, narrator, lines, ready = harness.root / "other.yaml", Narrator(), [], []

    async def start_flows(*arguments):
        tool = await flow_tool(*arguments)
        ready.append(time.time())
        return tool

    monkeypatch.setattr("studio.runtime.tools.offered.flow_tool", start_flows)
    plan = Fork(harness.journal, paid.span.id, Edit('{"to": "b"}'))
    done = await run_fork(harness.runtime, plan, lambda event: lines.extend(narrator.lines(event)))
    tree, again = SpanTree(harness.journal.spans(done.trace_id)), payment(harness, done, "b").span
    assert again.started >= max(ready)
    assert tree.roots[0].ended - tree.roots[0].started < 600
    assert [line.strip() for line in lines[1:]] == [
        "card → pay to b",
        f"card ← pay ({time_text(tree, again)}) paid b",
        "main ← task (done) card",
    ]
    assert harness.journal.turn(done.trace_id).config == "other.yaml"


async def test_only_the_steps_that_a_fork_keeps_count_toward_its_time_out(harness):
    harness.agents(main="settings: {timeout: 60}")
    harness.respond(main=[call("ask_user", question="?"), "Slow"])
    done = await harness.run("A", after=await harness.run())
    steps = harness.journal.steps(done.trace_id)
    steps[""].span.started -= 3600
    steps[""].worked = 3000
    harness.journal.put_steps(steps.values())
    assert (await fork(harness, steps[".m2"])).status == "done"


async def test_a_reply_written_for_a_rerun_is_edited_and_only_a_later_rerun_keeps_it(harness, paid):
    def last_reply(done):
        steps = harness.journal.steps(done.trace_id)
        calls = [step for path, step in steps.items() if step.span.kind == "model" and path.depth == 1]
        return max(calls, key=lambda step: step.span.sort_key)

    done = await fork(harness, last_reply(paid), output="Mine")
    written = last_reply(done).span
    assert (written.edited, written.reused, written.was_not_run) == (True, False, True)
    later = await fork(harness, last_reply(await harness.run("More", after=done)))
    copied = harness.journal.turns(later.chat_id)[-2]
    assert [span.reused for span in harness.journal.spans(copied.id) if span.edited] == [True]
