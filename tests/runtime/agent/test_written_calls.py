"""A model that writes a tool call as text."""

import pytest

from studio.runtime.agent.written_calls import written_call
from studio.runtime.debug.replay import replay
from tests.support.provider import call, in_turn
from tests.support.small_model import FETCH

JSON = '{"name": "pay", "arguments": {"amount": 5}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
CALLS = [
    JSON,
    TAGGED,
    f"Sure. {TAGGED}",
    f"{TAGGED}\nI have paid.",
    f"<tool_call>\n{JSON[:25]}",
    f"```json\n{JSON}\n```",
    f"```xml\n{TAGGED}\n```",
    f"[{JSON}]",
    f"{JSON}\n{JSON}",
    f"I'll pay it now.\n\n```json\n{JSON}\n```",
    f"[TOOL_CALLS] [{JSON}]",
    '[TOOL_CALLS]pay[ARGS]{"amount": 5}',
    '<|python_tag|>{"type": "function", "name": "pay", "parameters": {}}',
    '{"type": "function", "function": {"name": "pay", "arguments": "{}"}}',
    "<tool_call>\n<function=pay>\n<parameter=amount>5</parameter>\n</function>\n</tool_call>",
    '<function=pay>{"amount": 5}</function>',
    '<function_calls>\n<invoke name="pay">\n</invoke>\n</function_calls>',
    "pay(amount=5)",
    "[pay(amount=5)]",
    'pay {"amount": 5}',
    f"I would be glad to.\n{TAGGED}",
    f"Here you go:\n{TAGGED}",
    f"I'll pay it now: {TAGGED}",
    f"<tools>\n{JSON}\n</tools>",
    '<|channel|>commentary to=functions.pay <|constrain|>json<|message|>{"amount": 5}',
    'functions.pay({"amount": 5})',
    "```tool_code\nprint(default_api.pay(amount=5))\n```",
]
ANSWERS = [
    "You can pay (by card)",
    "pay(ment is due soon)",
    "pay(s)",
    f"The call is:\n{TAGGED}\nIt pays 5.",
    f"Qwen wraps calls in tags: <tool_call>{JSON}</tool_call>",
    f"The log says\n> <tool_call>{JSON}</tool_call>",
    "I'll write the code for you:\n```python\npay(amount=5)\n```",
    "Use pay(amount=5) to pay.",
    f"A call is written `{JSON}`",
    f"Some models send <tool_call>{JSON}</tool_call> and wait.",
    f"The model sent this:\n```\n{TAGGED}\n```",
    f"For example:\n{TAGGED}",
    f"To pay, a program sends:\n{JSON}",
    f"Let me show you how it is called:\n```json\n{JSON}\n```",
    f"```json\n{JSON}\n```\nThat pays 5.",
    '{"name": "pay", "amount": 5}',
    '{"name": "pay", "description": "Pay.", "parameters": {}}',
    TAGGED.replace("pay", "not_offered"),
    "[" * 100_000 + "]" * 100_000,
]


@pytest.mark.parametrize("text", CALLS)
def test_a_call_in_text_is_recognised(text):
    assert written_call(text, ["pay"]) == "pay"


@pytest.mark.parametrize("text", ANSWERS, ids=lambda text: text[:40])
def test_an_answer_that_quotes_or_explains_a_call_is_not_one(text):
    assert written_call(text, ["pay"]) is None


@pytest.fixture
def payer(harness):
    harness.flows(FETCH)
    harness.agents(main="tools: [pay, fetch]")
    return harness


async def test_a_written_call_is_sent_back_and_does_not_run(payer):
    payer.provider.respond = in_turn(TAGGED, call("pay"), "Paid")
    done = await payer.run()
    assert (done.answer, payer.log) == ("Paid", ["pay"])
    assert "the call of pay as text" in payer.provider.requests[1].last
    assert await replay(payer.runtime, done.trace_id, lambda event: None) == (done, None)


async def test_the_third_written_call_in_a_row_fails_the_run(payer):
    payer.provider.respond = in_turn(TAGGED, TAGGED, call("fetch", size=1), TAGGED)
    done = await payer.run()
    assert (done.status, done.failure.code, done.answer) == ("failed", "invalid_answer", "")
    assert len(payer.provider.requests) == 6


async def test_a_written_call_in_the_last_reply_is_no_answer(payer):
    payer.agents(main="tools: [pay]\nsettings: {max_iterations: 1}")
    payer.provider.respond = in_turn(TAGGED)
    assert (await payer.run()).failure.code == "limit_reached"


async def test_an_answer_that_fits_the_output_schema_stands_though_it_looks_like_a_call(payer):
    payer.agents(main="tools: [pay]\noutput_schema: {type: object, required: [name]}")
    payer.provider.respond = in_turn(JSON)
    assert (await payer.run()).answer == JSON


async def test_written_calls_do_not_use_up_the_tries_at_the_output_schema(payer):
    payer.agents(main="tools: [pay]\noutput_schema: {type: integer}")
    payer.provider.respond = in_turn(TAGGED, TAGGED, "one", "one", "1")
    assert (await payer.run()).answer == "1"
