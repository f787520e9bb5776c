import itertools

import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from tests.support.harness import BOTH_TRANSPORTS, echo, task, until
from tests.support.provider import call, hang

FLOWS = '''
    def Start(query):
        _log(f"start {query}")
        return {"additional_context": f"context {len(open('log.txt').readlines())}"}

    def work(name: str) -> str:
        """Work."""
        _log(f"work {name}")
        return name
'''


def ask(question, **more):
    return call("ask_user", question=question, **more)


def team(harness):
    harness.flows(FLOWS)
    keys = "tools: [work]"
    harness.agents(
        main=keys, main__card=keys, main__card__disputes=f"{keys}\nhooks: {{step_start: Start}}", main__loan=keys
    )
    harness.respond(
        main=[[call("work", name="main"), task("card"), task("loan")], echo],
        card=[call("work", name="card"), task("disputes", "Dispute"), echo],
        disputes=[[call("work", name="disputes"), ask("Which?", options=["A", "B"])], echo],
        loan=[call("work", name="loan"), echo],
    )


@BOTH_TRANSPORTS
async def test_a_question_at_depth_two_is_answered_after_a_restart_and_nothing_runs_twice(harness):
    team(harness)
    waiting = await harness.run()
    (question,) = waiting.questions
    assert waiting.status == "waiting"
    assert question.agent == "disputes"
    assert question.question == "Which?"
    assert question.options == ("A", "B")
    assert [event.question for event in harness.events if event.type == "question"] == [question]
    assert "    loan" in harness.outline(waiting)
    asked = len(harness.provider.requests)

    harness.restart()
    done = await harness.answer(waiting, {question.id: "B"})
    assert done.answer == "main | card | disputes | B | loan"
    assert done.trace_id == waiting.trace_id
    assert sorted(harness.log) == [
        "start Dispute",
        "start Dispute",
        "work card",
        "work disputes",
        "work loan",
        "work main",
    ]
    assert [request.system.split()[0] for request in harness.provider.requests[asked:]] == ["disputes", "card", "main"]
    before, after = harness.requests("disputes")
    assert after.messages[:2] == before.messages
    assert done.usage.tokens == 15 * len(harness.provider.requests)


async def test_finished_steps_are_reused_though_the_files_have_changed(harness):
    team(harness)
    waiting = await harness.run()
    harness.agents(main="tools: []\nsettings: {max_iterations: 1}", main__card__disputes="tools: []")
    (harness.root / "AI/Agents/main/Subagents/loan.yaml").unlink()
    harness.provider.respond = lambda request: " | ".join(m["content"] for m in request.messages if m["role"] == "tool")
    assert (await harness.run("A", after=waiting)).answer == "main | card | disputes | A | loan"


async def test_a_child_that_no_longer_exists_fails_its_call(harness):
    team(harness)
    waiting = await harness.run()
    (harness.root / "AI/Agents/main/Subagents/card/Subagents/disputes.yaml").unlink()
    done = await harness.run("A", after=waiting)
    assert "Error: The sub-agent “disputes” no longer exists" in done.answer
    assert '- work({"name":"disputes"}) finished' in done.answer
    assert "        disputes stopped" in harness.outline(done)


async def test_a_problem_leaves_a_waiting_turn_waiting(harness):
    team(harness)
    waiting = await harness.run()
    harness.agents(main__loan="tools: [nothing]")
    refused = await harness.run("A", after=waiting)
    assert refused.status == "failed"
    assert "loan.yaml:3:9" in refused.error
    harness.agents(main__loan="")
    assert (await harness.run("A", after=waiting)).status == "done"


@pytest.mark.parametrize("order", list(itertools.permutations("abc"))[::2])
@BOTH_TRANSPORTS
async def test_three_questions_may_be_answered_in_any_order(harness, order):
    harness.flows(FLOWS)
    harness.agents(main="", main__desk="tools: [work]")
    harness.respond(
        main=[[task("desk", name) for name in "abc"], echo],
        desk=[lambda request: [call("work", name=request.goal), ask(request.goal)], lambda request: request.last],
    )
    done = await harness.run()
    for name in order:
        assert done.status == "waiting"
        harness.restart()
        done = await harness.answer(done, {next(q.id for q in done.questions if q.question == name): name.upper()})
    assert done.answer == "A | B | C"
    assert sorted(harness.log) == ["work a", "work b", "work c"]


async def test_a_plain_message_answers_the_oldest_question(harness):
    harness.agents(main="")
    harness.respond(main=[[ask("First?"), ask("Second?", options=["x", "y"], multi_select=True)], echo])
    waiting = await harness.run("1", after=await harness.run())
    assert [question.question for question in waiting.questions] == ["Second?"]
    assert (await harness.answer(waiting, {waiting.questions[0].id: ["x", "y"]})).answer == '1 | ["x","y"]'


async def test_wrong_answers_are_refused_and_lose_nothing(harness):
    harness.agents(main="")
    harness.respond(main=[ask("Which?"), echo])
    waiting = await harness.run()
    with pytest.raises(StudioError, match=f"no open question “nope”. Open: {waiting.questions[0].id}"):
        await harness.answer(waiting, {"nope": "A"})
    with pytest.raises(StudioError, match="not an approval"):
        await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    done = await harness.answer(waiting, {waiting.questions[0].id: "A"})
    assert done.answer == "A"
    with pytest.raises(StudioError, match="no open question"):
        await harness.answer(done, {waiting.questions[0].id: "A"})


async def test_a_chat_takes_one_turn_at_a_time_across_runtimes(harness):
    harness.agents(main="")
    first = await harness.run()
    harness.respond(main=hang("Wait"))
    turn, chat_id = await harness.start(after=first)
    runtime = harness.runtime
    await until(lambda: len(harness.provider.requests) == 2)
    refused = harness.cli("run", "main", "Hi", "--chat", chat_id)
    assert refused.returncode == 2
    assert "middle of a turn" in refused.stderr
    with pytest.raises(StudioError, match="middle of a turn"):
        await harness.run(after=first)
    await runtime.stop(chat_id)
    assert (await turn).status == "stopped"


async def test_waiting_counts_toward_no_time_out(harness):
    harness.agents(main="settings: {timeout: 60}")
    harness.respond(main=[ask("Which?"), echo])
    waiting = await harness.run()
    steps = harness.journal.steps(waiting.trace_id).values()
    for step in steps:
        step.span.started -= 3600
    harness.journal.put_steps(steps)
    assert (await harness.run("A", after=waiting)).answer == "A"


def answer_it(request):
    if "answer_subagent" not in request.last:
        return request.last
    return call("answer_subagent", id=request.last.split('"')[-2], answer=f"answer {len(request.results)}")


async def test_a_caller_may_answer_its_child_three_times(harness):
    harness.flows(FLOWS)
    harness.agents(main="subagent_questions: answer", main__card="hooks: {step_start: Start}")
    harness.respond(main=[task("card"), answer_it], card=[*[ask("Which?")] * 4, echo])
    done = await harness.run()
    assert done.answer.startswith("answer 1 | answer 2 | answer 3 | Limit reached")
    assert harness.outline(done)[:4] == ["main", "  task", "    card", "      ask_user"]
    assert harness.log == ["start Go"]
    assert not [event for event in harness.events if event.type == "question"]


async def test_the_caller_may_ask_the_user_first_and_answer_after_a_restart(harness):
    harness.agents(main="subagent_questions: answer", main__card="")

    def relay(request):
        return call("answer_subagent", id=request.results[0].split('"')[-2], answer=request.last)

    harness.respond(main=[task("card"), ask("Well?"), relay, lambda request: request.last], card=[ask("Which?"), echo])
    waiting = await harness.run()
    assert [question.agent for question in waiting.questions] == ["main"]
    harness.restart()
    assert (await harness.run("Blue", after=waiting)).answer == "Blue"


async def test_an_unanswered_child_is_closed_with_its_caller(harness):
    harness.agents(main="subagent_questions: answer", main__card="")
    harness.respond(
        main=[task("card"), call("answer_subagent", id="x", answer="A"), lambda asked: asked.last], card=ask("Which?")
    )
    done = await harness.run()
    assert done.answer == "Error: No such question is open. Open ones: t1-1.run.t1-1."
    assert harness.outline(done)[2:4] == ["    card stopped", "      ask_user stopped"]


async def test_with_none_task_children_cannot_ask_but_a_delegate_can(harness):
    harness.agents(main="subagent_questions: none\ndelegate: true", main__card="", main__card__deep="", main__loan="")
    harness.respond(
        main=[task("card"), call("delegate", agent="loan", goal="G")], card=[task("deep"), "C"], deep="D", loan="L"
    )
    await harness.run()
    assert ["ask_user" in harness.requests(name)[0].tools for name in ("card", "deep", "loan")] == [False, False, True]


@pytest.mark.parametrize(("text", "paid"), [("approve", ["paid"]), (" Approve", ["paid"]), ("deny", []), ("later", [])])
async def test_text_for_an_approval_decides_it_only_when_it_is_plain(harness, text, paid):
    harness.flows("def pay():\n    _log('paid')")
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay"), echo])
    waiting = await harness.run()
    with pytest.raises(StudioError, match="is not a decision"):
        await harness.answer(waiting, {waiting.questions[0].id: "Yes!"})
    assert (await harness.answer(waiting, {waiting.questions[0].id: text})).status == "done"
    assert harness.log == paid
