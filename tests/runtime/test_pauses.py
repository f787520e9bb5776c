import itertools

import pytest

from studio.errors import StudioError
from studio.journal.records import Decision
from tests.support.lab import BOTH_TRANSPORTS, echo, task, until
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


def team(lab):
    lab.flows(FLOWS)
    keys = "tools: [work]"
    lab.agents(
        main=keys, main__card=keys, main__card__disputes=f"{keys}\nhooks: {{step_start: Start}}", main__loan=keys
    )
    lab.respond(
        main=[[call("work", name="main"), task("card"), task("loan")], echo],
        card=[call("work", name="card"), task("disputes", "Dispute"), echo],
        disputes=[[call("work", name="disputes"), ask("Which?", options=["A", "B"])], echo],
        loan=[call("work", name="loan"), echo],
    )


@BOTH_TRANSPORTS
async def test_a_question_at_depth_two_is_answered_after_a_restart_and_nothing_runs_twice(lab):
    team(lab)
    waiting = await lab.run()
    (question,) = waiting.questions
    assert (waiting.status, question.agent, question.question, question.options) == (
        "waiting",
        "disputes",
        "Which?",
        ("A", "B"),
    )
    assert [event.question for event in lab.events if event.type == "question"] == [question]
    assert "    loan" in lab.outline(waiting)
    asked = len(lab.provider.requests)

    lab.restart()
    done = await lab.answer(waiting, {question.id: "B"})
    assert (done.answer, done.trace_id) == ("main | card | disputes | B | loan", waiting.trace_id)
    assert sorted(lab.log) == ["start Dispute", "start Dispute", "work card", "work disputes", "work loan", "work main"]
    assert [request.system.split()[0] for request in lab.provider.requests[asked:]] == ["disputes", "card", "main"]
    before, after = lab.requests("disputes")
    assert after.messages[:2] == before.messages
    assert done.usage.tokens == 15 * len(lab.provider.requests)


async def test_finished_steps_stand_though_the_files_have_changed(lab):
    team(lab)
    waiting = await lab.run()
    lab.agents(main="tools: []\nsettings: {max_iterations: 1}", main__card__disputes="tools: []")
    (lab.root / "AI/Agents/main/Subagents/loan.yaml").unlink()
    lab.provider.respond = lambda request: " | ".join(m["content"] for m in request.messages if m["role"] == "tool")
    assert (await lab.run("A", after=waiting)).answer == "main | card | disputes | A | loan"


async def test_a_child_that_no_longer_exists_fails_its_call(lab):
    team(lab)
    waiting = await lab.run()
    (lab.root / "AI/Agents/main/Subagents/card/Subagents/disputes.yaml").unlink()
    done = await lab.run("A", after=waiting)
    assert "Error: The sub-agent “disputes” no longer exists" in done.answer
    assert '- work({"name":"disputes"}) finished' in done.answer
    assert "        disputes stopped" in lab.outline(done)


async def test_a_problem_leaves_a_waiting_turn_waiting(lab):
    team(lab)
    waiting = await lab.run()
    lab.agents(main__loan="tools: [nothing]")
    refused = await lab.run("A", after=waiting)
    assert refused.status == "failed"
    assert "loan.yaml:3:9" in refused.error
    lab.agents(main__loan="")
    assert (await lab.run("A", after=waiting)).status == "done"


@pytest.mark.parametrize("order", list(itertools.permutations("abc"))[::2])
@BOTH_TRANSPORTS
async def test_three_questions_may_be_answered_in_any_order(lab, order):
    lab.flows(FLOWS)
    lab.agents(main="", main__desk="tools: [work]")
    lab.respond(
        main=[[task("desk", name) for name in "abc"], echo],
        desk=[lambda request: [call("work", name=request.goal), ask(request.goal)], lambda request: request.last],
    )
    done = await lab.run()
    for name in order:
        assert done.status == "waiting"
        lab.restart()
        done = await lab.answer(done, {next(q.id for q in done.questions if q.question == name): name.upper()})
    assert (done.answer, sorted(lab.log)) == ("A | B | C", ["work a", "work b", "work c"])


async def test_a_plain_message_answers_the_oldest_question(lab):
    lab.agents(main="")
    lab.respond(main=[[ask("First?"), ask("Second?", options=["x", "y"], multi_select=True)], echo])
    waiting = await lab.run("1", after=await lab.run())
    assert [question.question for question in waiting.questions] == ["Second?"]
    assert (await lab.answer(waiting, {waiting.questions[0].id: ["x", "y"]})).answer == '1 | ["x","y"]'


async def test_wrong_answers_are_refused_and_lose_nothing(lab):
    lab.agents(main="")
    lab.respond(main=[ask("Which?"), echo])
    waiting = await lab.run()
    with pytest.raises(StudioError, match=f"no open question “nope”. Open: {waiting.questions[0].id}"):
        await lab.answer(waiting, {"nope": "A"})
    with pytest.raises(StudioError, match="not an approval"):
        await lab.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    done = await lab.answer(waiting, {waiting.questions[0].id: "A"})
    assert done.answer == "A"
    with pytest.raises(StudioError, match="no open question"):
        await lab.answer(done, {waiting.questions[0].id: "A"})


async def test_a_chat_takes_one_turn_at_a_time_across_runtimes(lab):
    lab.agents(main="")
    first = await lab.run()
    lab.respond(main=hang("Wait"))
    turn, chat_id = await lab.start(after=first)
    runtime = lab.runtime
    await until(lambda: len(lab.provider.requests) == 2)
    refused = lab.cli("run", "main", "Hi", "--chat", chat_id)
    assert (refused.returncode, "middle of a turn" in refused.stderr) == (2, True)
    with pytest.raises(StudioError, match="middle of a turn"):
        await lab.run(after=first)
    await runtime.stop(chat_id)
    assert (await turn).status == "stopped"


async def test_waiting_counts_toward_no_time_out(lab):
    lab.agents(main="settings: {timeout: 60}")
    lab.respond(main=[ask("Which?"), echo])
    waiting = await lab.run()
    steps = lab.journal.steps(waiting.trace_id).values()
    for step in steps:
        step.span.started -= 3600
    lab.journal.put_steps(steps)
    assert (await lab.run("A", after=waiting)).answer == "A"


def answer_it(request):
    if "answer_subagent" not in request.last:
        return request.last
    return call("answer_subagent", id=request.last.split('"')[-2], answer=f"answer {len(request.results)}")


async def test_a_caller_may_answer_its_child_three_times(lab):
    lab.flows(FLOWS)
    lab.agents(main="subagent_questions: answer", main__card="hooks: {step_start: Start}")
    lab.respond(main=[task("card"), answer_it], card=[*[ask("Which?")] * 4, echo])
    done = await lab.run()
    assert done.answer.startswith("answer 1 | answer 2 | answer 3 | Limit reached")
    assert lab.outline(done)[:4] == ["main", "  task", "    card", "      ask_user"]
    assert lab.log == ["start Go"]
    assert not [event for event in lab.events if event.type == "question"]


async def test_the_caller_may_ask_the_user_first_and_answer_after_a_restart(lab):
    lab.agents(main="subagent_questions: answer", main__card="")

    def relay(request):
        return call("answer_subagent", id=request.results[0].split('"')[-2], answer=request.last)

    lab.respond(main=[task("card"), ask("Well?"), relay, lambda request: request.last], card=[ask("Which?"), echo])
    waiting = await lab.run()
    assert [question.agent for question in waiting.questions] == ["main"]
    lab.restart()
    assert (await lab.run("Blue", after=waiting)).answer == "Blue"


async def test_an_unanswered_child_is_closed_with_its_caller(lab):
    lab.agents(main="subagent_questions: answer", main__card="")
    lab.respond(
        main=[task("card"), call("answer_subagent", id="x", answer="A"), lambda asked: asked.last], card=ask("Which?")
    )
    done = await lab.run()
    assert done.answer == "Error: No such question is open. Open ones: t1-1.run.t1-1."
    assert lab.outline(done)[2:4] == ["    card stopped", "      ask_user stopped"]


async def test_with_none_task_children_cannot_ask_but_a_delegate_can(lab):
    lab.agents(main="subagent_questions: none\ndelegate: true", main__card="", main__card__deep="", main__loan="")
    lab.respond(
        main=[task("card"), call("delegate", agent="loan", goal="G")], card=[task("deep"), "C"], deep="D", loan="L"
    )
    await lab.run()
    assert ["ask_user" in lab.requests(name)[0].tools for name in ("card", "deep", "loan")] == [False, False, True]


@pytest.mark.parametrize(("text", "paid"), [("approve", ["paid"]), (" Approve", ["paid"]), ("deny", []), ("later", [])])
async def test_text_for_an_approval_decides_it_only_when_it_is_plain(lab, text, paid):
    lab.flows("def pay():\n    _log('paid')")
    lab.agents(main="tools: [{pay: {approve: true}}]")
    lab.respond(main=[call("pay"), echo])
    waiting = await lab.run()
    with pytest.raises(StudioError, match="is not a decision"):
        await lab.answer(waiting, {waiting.questions[0].id: "Yes!"})
    assert (await lab.answer(waiting, {waiting.questions[0].id: text})).status == "done"
    assert lab.log == paid
