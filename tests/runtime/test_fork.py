import asyncio
import itertools
import json
import random
import time
from textwrap import dedent

import pytest

from studio.errors import StudioError
from studio.journal import places
from studio.journal.debugging import Edit
from studio.journal.forking import Fork
from studio.journal.outline import time_text
from studio.journal.records import Decision
from studio.journal.results import Narrator
from studio.journal.tree import SpanTree
from studio.runtime.debugger import Debugger
from studio.runtime.fork import run_fork
from studio.runtime.gate import Director
from studio.runtime.orders import Order
from studio.runtime.replay import replay
from tests.support.lab import echo, task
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


async def fork(lab, step, **edit):
    """Checks that the original is untouched, and that the fork replays."""
    before = lab.journal.steps(step.span.trace_id)
    plan = Fork(lab.journal, step.span.id, Edit(**edit), live_tools=True)
    lab.again = payees(plan)
    (lab.root / "log.txt").write_text("")
    lab.provider.requests.clear()
    done = await run_fork(lab.runtime, plan, lambda event: None)
    assert "The runtime failed" not in (done.error or ""), lab.journal.step(done.trace_id).detail.traceback
    assert lab.journal.steps(step.span.trace_id) == before
    assert lab.journal.chat(done.chat_id).forked_from == step.span.id
    if not plan.task:
        again, divergence = await replay(lab.runtime, done.trace_id, lambda event: None)
        assert (again.answer, divergence) == (done.answer, None)
    return done


@pytest.fixture
async def paid(lab):
    lab.flows(FLOWS)
    lab.agents(main=TOOLS, main__card="tools: [{pay: {before: Guard}}]", main__loan=TOOLS)
    first = await lab.run("Earlier")
    lab.respond(
        main=[call("pay", to="first"), [task("card"), task("loan")], call("pay", to="last"), echo],
        card=[call("pay", to="a"), call("pay", to="b"), echo],
        loan=[call("pay", to="loan"), echo],
    )
    return await lab.run("Pay", after=first)


@pytest.fixture
async def waiting(lab):
    """A turn that waits for the approval of a payment."""
    lab.flows(FLOWS)
    lab.agents(main="tools: [{pay: {approve: true}}]")
    lab.respond(main=[call("pay", to="a"), echo])
    return await lab.run()


def payment(lab, done, to):
    return next(step for step in lab.steps(done, "pay") if step.input["to"] == to)


async def test_a_fork_inside_one_parallel_child_keeps_what_came_before_and_its_sibling(lab, paid):
    done = await fork(lab, payment(lab, paid, "a"), output="declined")
    assert done.answer == "paid first | declined | paid b | paid loan | paid last"
    assert lab.log == lab.again == ["b", "last"]
    assert [request.system.split()[0] for request in lab.provider.requests] == ["card", "card", "main", "main"]
    assert lab.provider.requests[-1].messages[1]["content"] == "Earlier"
    assert [step.span.kept for step in lab.steps(done, "pay")] == [True, True, False, True, False]
    assert (await lab.run("More", after=done)).status == "done"
    assert len(lab.journal.turns(paid.chat_id)) == 2


async def test_a_step_is_redone_with_todays_files(lab, paid):
    lab.flows(FLOWS.replace("paid {to}", "sent {to}"))
    done = await fork(lab, payment(lab, paid, "b"))
    assert (done.answer, lab.again) == ("paid first | paid a | sent b | paid loan | sent last", ["b", "last"])


@pytest.mark.parametrize(("to", "told"), [("z", "paid z"), ("thief", "Blocked")])
async def test_edited_arguments_pass_the_guards(lab, paid, to, told):
    done = await fork(lab, payment(lab, paid, "b"), input=json.dumps({"to": to}))
    assert done.answer.split(" | ")[2].startswith(told)


async def test_a_step_that_was_edited_runs_again_with_what_it_shows(lab, paid):
    edited = await fork(lab, payment(lab, paid, "b"), input='{"to": "z"}')
    again = await fork(lab, payment(lab, edited, "z"))
    assert (lab.log, payment(lab, again, "z").detail.replaced) == (["z", "last"], {"input": {"to": "b"}})
    await fork(lab, lab.journal.step(f"{payment(lab, edited, 'z').span.id}-before"))
    assert lab.log == ["z", "last"]
    edited = await fork(lab, lab.steps(paid, "card")[0], input="Other goal")
    await fork(lab, lab.steps(edited, "card")[0])
    assert lab.provider.requests[0].goal == "Other goal"


async def test_a_verdict_that_is_written_for_a_guard_is_on_the_edited_arguments(lab, paid):
    blocked = await fork(lab, payment(lab, paid, "b"), input='{"to": "thief"}')
    await fork(lab, lab.journal.step(f"{payment(lab, blocked, 'thief').span.id}-before"), output="ALLOW")
    assert lab.log == ["thief", "last"]


async def test_arguments_edited_at_an_approval_are_marked_and_are_what_a_rerun_asks_for(lab, waiting):
    done = await lab.answer(waiting, {waiting.questions[0].id: Decision("approve", arguments={"to": "z"})})
    assert payment(lab, done, "z").span.edited
    forked = await fork(lab, payment(lab, done, "z"))
    assert forked.questions[0].arguments == {"to": "z"}
    done = await lab.answer(forked, {forked.questions[0].id: Decision("approve")})
    assert (lab.log, payment(lab, done, "z").detail.replaced) == (["z"], {"input": {"to": "a"}})
    assert (await fork(lab, payment(lab, done, "z"), output="declined")).answer == "declined"


async def test_no_verdict_can_be_written_for_a_check_that_shows_other_arguments_than_its_call(lab, waiting):
    done = await lab.answer(waiting, {waiting.questions[0].id: Decision("approve", arguments={"to": "a"})})
    assert not any(span.edited for span in lab.journal.spans((await fork(lab, payment(lab, done, "a"))).trace_id))
    forked = await fork(lab, payment(lab, done, "a"), input='{"to": "b"}')
    done = await lab.answer(forked, {forked.questions[0].id: Decision("approve", arguments={"to": "c"})})
    with pytest.raises(StudioError, match="edited between its checks"):
        await fork(lab, lab.steps(done, "approval")[0], output="approve")


async def test_an_approval_that_is_rerun_shows_its_new_decision(lab, waiting):
    denied = await lab.answer(waiting, {waiting.questions[0].id: "deny"})
    done = await fork(lab, lab.steps(denied, "approval")[0], output="approve")
    assert (lab.steps(done, "approval")[0].span.summary, lab.log) == ("pay approved", ["a"])


async def test_editing_a_reply_a_goal_an_answer_or_the_message(lab, paid):
    (card,), (root,) = lab.steps(paid, "card"), lab.steps(paid, "main")
    first_reply = lab.journal.step(f"{card.span.id}.m1")
    assert (await fork(lab, first_reply, output="No")).answer == "paid first | No | paid loan | paid last"
    assert (await fork(lab, card, output="Nope")).answer == "paid first | Nope | paid loan | paid last"
    await fork(lab, card, input="Other goal")
    assert (lab.provider.requests[0].goal, lab.log) == ("Other goal", ["a", "b", "last"])
    assert ((await fork(lab, root, output="Mine")).answer, lab.provider.requests) == ("Mine", [])
    await fork(lab, root, input="Pay again")
    assert (lab.provider.requests[0].goal, len(lab.again)) == ("Pay again", 5)


async def test_a_redone_call_asks_for_approval_again_and_a_waiting_sibling_still_waits(lab):
    lab.flows(FLOWS)
    lab.agents(main="tools: [{pay: {approve: true}}]")
    lab.respond(main=[[call("pay", to="a"), call("ask_user", question="Which?")], echo])
    waiting = await lab.run()
    waiting = await lab.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    forked = await fork(lab, payment(lab, waiting, "a"))
    assert (forked.status, lab.log) == ("waiting", [])
    answers = {question.id: Decision("approve") if question.tool else "B" for question in forked.questions}
    assert (await lab.answer(forked, answers)).answer == "paid a | B"
    assert lab.journal.turn(waiting.trace_id).status == "waiting"


async def test_a_fork_before_the_callers_answer_makes_its_child_wait_again(lab):
    lab.agents(main="subagent_questions: answer", main__card="")

    def answering(text):
        return [task("card"), call("answer_subagent", id="t1-1.run.t1-1", answer=text), lambda request: request.last]

    lab.respond(main=answering("Red"), card=[call("ask_user", question="Which?"), echo])
    done = await lab.run()
    lab.respond(main=answering("Blue"), card=[call("ask_user", question="Which?"), echo])
    assert (await fork(lab, lab.journal.step(f"{done.trace_id}.m2"))).answer == "Blue"


async def test_a_fork_schedules_no_recorded_task_and_works_inside_one(lab):
    lab.flows(FLOWS)
    lab.agents(main="background_tasks: true", main__desk=TOOLS)
    order = {"target_agent": "desk", "title": "T", "instruction": "I"}
    lab.respond(main=[call("delegate_task", **order), "Queued"], desk=[call("pay", to="a"), echo])
    done = await lab.run()
    await lab.runtime.tasks.idle()
    await fork(lab, lab.journal.step(f"{done.trace_id}.m2"))
    assert (len(lab.journal.tasks()), lab.log) == (1, [])
    inside = await fork(lab, payment(lab, done, "a"), output="declined")
    assert [turn.answer for turn in lab.journal.turns(inside.chat_id)] == ["Queued", "declined"]

    lab.respond(main=[[call("current_datetime"), call("run_subtask", **order, run_at="2099-01-01")], echo])
    waiting = await lab.run()
    plan = Fork(lab.journal, lab.steps(waiting, "run_subtask")[0].span.id, Edit())
    assert "still scheduled" in plan.describe(*plan.may_run_again())[1]
    assert "does not carry on the tasks" in (await fork(lab, lab.steps(waiting, "current_datetime")[0])).answer
    assert len(lab.journal.scheduled_tasks()) == 1


async def test_wrong_forks_are_refused_before_anything_is_stored(lab, paid):
    with pytest.raises(StudioError, match="no step"):
        Fork(lab.journal, f"{paid.trace_id}.m99", Edit())
    with pytest.raises(StudioError, match="JSON object"):
        Fork(lab.journal, payment(lab, paid, "a").span.id, Edit(input="[]"))
    lab.agents(main__loan="tools: [nothing]")
    assert lab.cli("fork", paid.trace_id).returncode == 1
    assert len(lab.journal.chats()) == 1


async def test_the_hooks_that_are_listed_are_those_that_run_again(lab):
    hooks = "".join(f"\ndef {name}():\n    _log('{name}')\n" for name in ("Open", "Inner", "Check", "Close"))
    lab.flows(dedent(FLOWS) + hooks)
    lab.agents(
        main="tools: [{pay: {before: Check}}]\nhooks: {step_start: Open, step_end: Close}",
        main__card="hooks: {step_start: Inner}",
    )
    lab.respond(main=[task("card"), call("pay", to="a"), echo], card=["Fine"])
    done = await lab.run("Pay")
    last = lab.journal.step(f"{done.trace_id}.m3")
    assert lab.cli("fork", last.span.id, "--dry-run").stderr.splitlines()[1:-2] == [
        "  Open (step_start hook of main)",
        "  Close (step_end hook of main)",
    ]
    for step, live_tools in itertools.product(lab.journal.steps(done.trace_id).values(), [False, True]):
        plan = Fork(lab.journal, step.span.id, Edit(), live_tools)
        listed = [each.input.get("to") or each.detail.flow for each in plan.may_run_again()]
        (lab.root / "log.txt").write_text("")
        await run_fork(lab.runtime, plan, lambda event: None)
        assert lab.log == listed, step.span.id


async def test_the_commands(lab, paid):
    span_id = payment(lab, paid, "b").span.id
    assert span_id in lab.cli("trace").stdout
    ran = lab.cli("fork", span_id, "--output", "declined", "--json", "--live-tools")
    assert "declined" in json.loads(ran.stdout)["answer"]
    assert ran.stderr.startswith('These calls had run, and may run again:\n  pay {"to":"last"}')
    ran = lab.cli("replay", paid.trace_id)
    assert (ran.returncode, ran.stdout.strip()) == (0, paid.answer)
    lab.agents(main__loan=f"{TOOLS}\nconstraints: Be brief")
    ran = lab.cli("replay", paid.trace_id)
    assert (ran.returncode, "in loan, at step" in ran.stderr, "+- Be brief" in ran.stderr) == (1, True, True)
    lab.agents(main__loan=f"{TOOLS}\nsettings: {{llm_interface: small}}")
    assert json.loads(lab.cli("replay", paid.trace_id, "--json").stdout)["divergence"]["now"]["model"] == "openai/small"


class Shuffler(Director):
    """Lets model calls through one at a time, in a random order."""

    def __init__(self, chance):
        self._chance = chance
        self._held = []
        self._busy = False

    async def perform(self, step, work):
        if step.span.kind != "model":
            await work(step)
            return
        self._held.append(turn := asyncio.Event())
        self._release_soon()
        await turn.wait()
        await work(step)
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
async def test_for_random_trees_a_replay_is_the_same_and_no_fork_repeats_an_earlier_call(lab, seed):
    keys = f"{TOOLS}\ndelegate: true\nallow_sub_agents: true\nhooks: {{post_tool_call: After}}"
    lab.flows(f"{FLOWS}\n    def After(): pass")
    lab.agents(main=keys, main__desk=f"{keys}\nsub_agents: [{{name: desk, sibling: true}}]")
    lab.provider.respond = random_team(seed)
    chance = random.Random(seed)
    done, other = [await lab.runtime.turn(Order("main", "top"), lambda event: None, Shuffler(chance)) for _ in range(2)]
    assert done.status == "done", done.error
    steps = lab.journal.steps(done.trace_id)
    shape = {key: (step.span.name, step.span.status, step.span.summary) for key, step in steps.items()}
    assert lab.outline(other) == lab.outline(done)

    events = []
    assert await replay(lab.runtime, done.trace_id, events.append) == (done, None)
    spans = [event.span for event in events if event.type == "span"]
    assert {places.key_of(span.id): (span.name, span.status, span.summary) for span in spans} == shape

    payments = [step for step in steps.values() if step.span.name == "pay"]
    for step in steps.values():
        earlier = {paid.input["to"] for paid in payments if paid.span.ended < step.span.started}
        assert not earlier & set(payees(Fork(lab.journal, step.span.id, Edit())))
    for step in chance.sample(sorted(steps.values(), key=lambda step: places.key_of(step.span.id)), 4):
        forked = await fork(lab, step)
        assert (forked.answer, sorted(lab.log)) == (done.answer, sorted(lab.again))


async def test_calls_that_waited_for_a_redone_call_are_redone_too(lab):
    lab.flows(FLOWS)
    lab.agents(main=f"{TOOLS}\ndelegate: true", main__card=TOOLS, main__loan=TOOLS)
    calls = [call("pay", to="a"), call("pay", to="b"), task("loan"), call("delegate", agent="card", goal="G")]
    lab.respond(main=[calls], card=[call("pay", to="card"), echo], loan=[call("pay", to="loan"), echo])
    done = await lab.run()
    await fork(lab, payment(lab, done, "a"), input='{"to": "z"}')
    assert lab.log == ["z", "b", "card"]
    await fork(lab, payment(lab, done, "a"), output="Nothing happened")
    assert lab.log == []


async def test_a_fork_inside_a_child_that_its_caller_answered(lab):
    lab.flows(FLOWS)
    lab.agents(main="subagent_questions: answer", main__card=TOOLS)
    answer = call("answer_subagent", id="t1-1.run.t1-1", answer="Red")
    lab.respond(
        main=[task("card"), lambda request: answer if "asks" in request.last else request.last, "Done"],
        card=[call("ask_user", question="Which?"), call("pay", to="a"), echo],
    )
    assert (await fork(lab, payment(lab, await lab.run(), "a"), output="declined")).answer == "Red | declined"


@pytest.mark.parametrize("debugged", [False, True])
async def test_a_rerun_has_neither_the_pause_of_its_original_nor_its_own_start_up(lab, monkeypatch, debugged):
    lab.flows(FLOWS)
    lab.agents(main="", main__card=TOOLS)
    lab.respond(main=[task("card"), echo], card=[call("pay", to="a"), echo])
    original = await lab.run()
    paid, steps = payment(lab, original, "a"), lab.journal.steps(original.trace_id)
    for span in (step.span for step in steps.values()):  # an hour at a breakpoint
        span.started -= 3600 * (span.started < paid.span.started)
        span.ended -= 3600 * (span.ended < paid.span.started)
    lab.journal.put_steps(steps.values())
    lab.runtime.debugger = Debugger() if debugged else None
    lab.runtime.config_file, narrator, lines, ready = lab.root / "other.yaml", Narrator(), [], []

    async def start_servers(run, rules):
        ready.append(time.time())
        return []

    monkeypatch.setattr("studio.runtime.toolbox.mcp_tools", start_servers)
    plan = Fork(lab.journal, paid.span.id, Edit('{"to": "b"}'))
    done = await run_fork(lab.runtime, plan, lambda event: lines.extend(narrator.lines(event)))
    tree, again = SpanTree(lab.journal.spans(done.trace_id)), payment(lab, done, "b").span
    assert again.started >= max(ready)
    assert tree.roots[0].ended - tree.roots[0].started < 600
    assert [line.strip() for line in lines[1:]] == [
        "card → pay to b",
        f"card ← pay ({time_text(tree, again)}) paid b",
        "main ← task (done) card",
    ]
    assert lab.journal.turn(done.trace_id).config == "other.yaml"


async def test_only_the_steps_that_a_fork_keeps_count_toward_its_time_out(lab):
    lab.agents(main="settings: {timeout: 60}")
    lab.respond(main=[call("ask_user", question="?"), "Slow"])
    done = await lab.run("A", after=await lab.run())
    steps = lab.journal.steps(done.trace_id)
    steps[""].span.started -= 3600
    steps[""].detail.worked = 3000
    lab.journal.put_steps(steps.values())
    assert (await fork(lab, steps[".m2"])).status == "done"
