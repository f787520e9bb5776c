import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from studio.core.records import Decision
from studio.errors import StudioError
from tests.support.harness import echo, task
from tests.support.provider import call, fail

PAY = '''
    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {amount}")
        return f"paid {amount}"
'''


async def test_step_start_rewrites_the_message_and_remembers_its_context(harness):
    harness.flows("""
        def Start(query, previous_additional_context):
            return {"result": query.upper(), "additional_context": previous_additional_context + "x"}
    """)
    harness.agents(main="hooks: {step_start: Start}")
    await harness.run("two", after=await harness.run("one"))
    request = harness.provider.requests[-1]
    assert [message["content"] for message in request.messages[1:]] == ["ONE", "OK", "TWO"]
    assert request.system.endswith("## Additional Context\nxx")


async def test_step_end_sends_the_agent_back_a_limited_number_of_times(harness):
    harness.flows('def End(query, final_answer):\n    return f"Improve {final_answer} for {query}"')
    harness.agents(main="hooks: {step_end: End}\nsettings: {max_step_continuations: 2}")
    harness.provider.respond = lambda request: f"v{len(request.messages) // 2}"
    assert (await harness.run("Q")).answer == "v3"
    assert harness.provider.requests[-1].last == "Improve v2 for Q"


async def test_step_end_checks_a_delegates_reply(harness):
    harness.flows('def End(final_answer):\n    return "Be polite" if final_answer == "No" else None')
    harness.agents(main="delegate: true\nhooks: {step_end: End}", main__card="")
    harness.respond(
        main=lambda asked: "Sorry, no" if asked.goal == "Be polite" else call("delegate", agent="card", goal="G"),
        card="No",
    )
    assert (await harness.run()).answer == "Sorry, no"
    assert harness.provider.requests[-1].messages[-2] == {"role": "assistant", "content": "No"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return None", "paid 5"),
        ('return "ALLOW"', "paid 5"),
        ('return {"decision": "ALLOW"}', "paid 5"),
        ('arguments["amount"] = 9', "paid 5"),
        ('return "BLOCK" if arguments["amount"] > 4 else None', "Blocked: A guard does not allow this call."),
        ('return {"decision": "BLOCK", "reason": "Too much"}', "Blocked: Too much"),
        ("return True", "Blocked: The guard Guard returned True, which is not ALLOW, BLOCK or ASK."),
        ('return "allow"', "Blocked: The guard Guard returned allow, which is not ALLOW, BLOCK or ASK."),
        ("return {}", "Blocked: The guard Guard returned None, which is not ALLOW, BLOCK or ASK."),
        ("1 / 0", "Blocked: The guard Guard failed: ZeroDivisionError: division by zero"),
    ],
)
async def test_what_a_guard_may_return(harness, body, expected):
    harness.flows(f"{PAY}\n    def Guard(arguments):\n        {body}")
    harness.agents(main="tools: [{pay: {before: Guard}}]")
    harness.respond(main=[call("pay", amount="5"), echo])
    assert (await harness.run()).answer == expected
    assert harness.log == (["paid 5"] if expected == "paid 5" else [])


async def test_hooks_stand_around_their_call_in_order(harness):
    harness.flows(f"""{PAY}
    def Pre(tool_name, iteration, tool_call_id, context):
        _log(f"pre {{tool_name}} {{iteration}} {{tool_call_id == context.tool_call_id}}")
    def Before(): _log("before")
    def After(result, duration_ms): _log(f"after {{result}} {{duration_ms >= 0}}")
    def Post(arguments): _log(f"post {{arguments}}")
    """)
    harness.agents(
        main="tools: [{pay: {before: Before, after: After}}]\nhooks: {pre_tool_call: Pre, post_tool_call: Post}"
    )
    harness.respond(main=[call("pay", amount=5), echo])
    done = await harness.run()
    assert harness.log == ["pre pay 1 True", "before", "paid 5", "after paid 5 True", "post {'amount': 5}"]
    assert harness.outline(done, ("hook", "tool")) == [
        "  pre_tool_call",
        "  before",
        "  pay",
        "  after",
        "  post_tool_call",
    ]


async def test_a_post_hook_ends_the_run_and_later_calls_never_start(harness):
    harness.flows(f'{PAY}\n    def Post(result):\n        return {{"stop": True, "result": f"Enough: {{result}}"}}')
    harness.agents(main="tools: [pay]\nhooks: {post_tool_call: Post}")
    harness.respond(main=[[call("pay", amount=1), call("pay", amount=2)]])
    done = await harness.run()
    assert done.answer == "Enough: paid 1"
    assert harness.log == ["paid 1"]
    harness.respond(main="Next")
    await harness.run(after=done)
    assert harness.provider.requests[-1].messages[-3]["content"].startswith("Not started")


@pytest.mark.parametrize("point", ["step_start", "step_end", "post_tool_call"])
async def test_a_failing_hook_fails_its_run(harness, point):
    harness.flows("def Boom():\n    raise KeyError('gone')")
    harness.agents(main=f"hooks: {{{point}: Boom}}")
    harness.respond(main=[call("current_datetime"), "Fine"])
    done = await harness.run()
    assert (done.status, done.answer, done.error) == ("failed", "", f"The {point} hook Boom failed: KeyError: 'gone'")
    assert "flows.py" in harness.steps(done, point)[0].traceback


@pytest.mark.parametrize(
    ("body", "expected"), [('return f"Sorry ({len(error) > 0})"', "Sorry (True)"), ("1 / 0", DEFAULT_ERROR_MESSAGE)]
)
async def test_on_error_gives_the_message_for_a_failure(harness, body, expected):
    harness.flows(f"def Sorry(error, default_error_message):\n    {body}")
    harness.agents(main="hooks: {on_error: Sorry}")
    harness.respond(main=fail(400, "Bad request"))
    done = await harness.run()
    assert (done.status, done.answer) == ("failed", expected)
    assert "Bad request" in done.error


async def test_only_a_decision_approves_and_a_message_denies(harness):
    harness.flows(PAY)
    harness.agents(main="", main__card="tools: [{pay: {approve: true}}]")
    harness.respond(main=[task("card"), echo], card=[call("pay", amount=5), echo])
    waiting = await harness.run()
    (question,) = waiting.questions
    assert (question.kind, question.agent, question.tool, question.arguments) == (
        "approval",
        "card",
        "pay",
        {"amount": 5},
    )
    denied = await harness.run("yes, approve", after=waiting)
    assert denied.answer == "Denied: The user did not approve this, so it did not go ahead. They said: yes, approve"
    assert harness.log == []
    waiting = await harness.run(after=denied)
    harness.restart()
    assert (await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})).answer == "paid 5"


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ({"amount": "20"}, 'paid 20\n[The user changed the arguments to {"amount":"20"}]'),
        ({"amount": 500}, "Blocked: A guard does not allow this call."),
    ],
)
async def test_edited_arguments_pass_the_schema_and_the_guards_again(harness, edited, expected):
    harness.flows(f'{PAY}\n    def Guard(arguments):\n        return "BLOCK" if arguments["amount"] > 100 else "ASK"')
    harness.agents(main="tools: [{pay: {before: Guard}}]")
    harness.respond(main=[call("pay", amount=50), echo])
    waiting = await harness.run()
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve", arguments=edited)})
    assert done.answer.startswith(expected)
    assert harness.log == (["paid 20"] if expected.startswith("paid") else [])


async def test_edited_arguments_that_do_not_fit_leave_the_approval_open(harness):
    harness.flows(PAY)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay", amount=50), echo])
    waiting = await harness.run()
    (question,) = waiting.questions
    still = await harness.answer(waiting, {question.id: Decision("approve", arguments={"amont": 30})})
    assert still.questions == [question]
    assert "there is no parameter “amont”" in still.error
    assert harness.log == []
    with pytest.raises(StudioError, match="has the form"):
        await harness.answer(still, {question.id: '{"decision": "approve", "args": {"amount": 30}}'})
    await harness.answer(still, {question.id: '{"decision": "approve", "arguments": {"amount": 30}}'})
    assert harness.log == ["paid 30"]


async def test_a_guard_that_is_new_to_a_waiting_call_judges_it(harness):
    harness.flows(f'{PAY}\n    def Cap():\n        _log("cap")\n\n    def Freeze():\n        return "BLOCK"')
    harness.agents(main="tools: [{pay: {before: Cap, approve: true}}]")
    harness.respond(main=[call("pay", amount=5), echo])
    waiting = await harness.run()
    harness.agents(main="tools: [{pay: {before: Freeze, approve: true}}]")
    done = await harness.answer(waiting, {waiting.questions[0].id: "approve"})
    assert done.answer == "Blocked: A guard does not allow this call."
    assert harness.log == ["cap"]


async def test_a_denial_holds_even_if_the_approval_has_left_the_file(harness):
    harness.flows(PAY)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay", amount=5), echo])
    waiting = await harness.run()
    harness.agents(main="tools: [pay]")
    assert (await harness.answer(waiting, {waiting.questions[0].id: Decision("deny")})).answer.startswith("Denied")


async def test_with_nobody_to_ask_approvals_are_denied(harness):
    harness.flows(PAY)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay", amount=5), echo])
    assert (await harness.run(unattended=True)).answer.startswith("Denied")
    assert "ask_user" not in harness.provider.requests[0].tools


async def test_a_hook_that_stops_after_a_failed_call_fails_the_run(harness):
    harness.flows('def pay():\n    """Pay."""\n    1 / 0\ndef Post():\n    return {"stop": True}')
    harness.agents(main="tools: [pay]\nhooks: {post_tool_call: Post}")
    harness.respond(main=call("pay"))
    done = await harness.run()
    assert done.status == "failed"
    assert done.answer == ""
    assert "ZeroDivisionError" in done.error


async def test_nobody_can_be_asked_by_the_background_task_of_an_unattended_chat(harness):
    harness.flows(PAY)
    harness.agents(main="background_tasks: true", main__desk="tools: [{pay: {approve: true}}]")
    order = call("delegate_task", target_agent="desk", title="T", instruction="I")
    harness.respond(main=[order, "Queued"], desk=[call("pay", amount=5), echo])
    await harness.run(unattended=True)
    await harness.runtime.tasks.idle()
    assert harness.journal.tasks()[0].result.startswith("Denied")
