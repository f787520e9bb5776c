"""Reasoning: how it is told from the answer, shown, and sent back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.core.events import ThinkingDelta
from studio.models.think_tags import ThinkTags
from tests.models.asking import result, user, with_results
from tests.support.provider import call, chunks, delta, ending, fail, in_turn
from tests.support.provider_formats import Thought

SPLITS = {
    "\n<think>a < b </thin</think>\n\nYes <think>": ("a < b </thin", "Yes <think>"),
    "<think>Never closed </th": ("Never closed </th", ""),
    "Write <think>x</think>": ("", "Write <think>x</think>"),
    " <thing>": ("", " <thing>"),
    "<thi": ("", "<thi"),
}


@given(st.sampled_from(list(SPLITS)), st.integers(1, 50))
def test_think_tags_are_found_however_the_text_is_split(text, size):
    tags = ThinkTags()
    splits = [*(tags.add(text[start : start + size]) for start in range(0, len(text), size)), tags.finish()]
    assert tuple("".join(side) for side in zip(*splits, strict=True)) == SPLITS[text]


async def test_tagged_reasoning_is_streamed_masked_and_is_not_the_answer(harness, monkeypatch):
    key = "sk-planted-0123456789"
    monkeypatch.setenv("SOME_TOKEN", key)
    harness.agents(main="output_schema: {type: object, properties: {n: {type: integer}}}")
    text = f'<think>Use {key} now</think>\n{{"n": 3}}'
    harness.provider.respond = lambda request: chunks(*(delta(content=letter) for letter in text), *ending())
    done = await harness.run()
    [step] = harness.steps(done, "model")
    thoughts = [event for event in harness.events if isinstance(event, ThinkingDelta)]
    assert done.output == {"n": 3}
    assert "".join(event.text for event in thoughts) == step.reasoning == "Use [hidden] now"
    assert {event.span_id for event in thoughts} == {step.span.id}


def thinking_sent(request):
    blocks = [block for message in request.messages for block in message["content"]]
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


@pytest.mark.parametrize("transport", ["native", "litellm"])
@pytest.mark.parametrize("change", ["system", "tools", "message"])
async def test_claude_is_sent_no_thinking_that_has_gone_stale(hosted, provider, transport, change):
    provider.respond = lambda request: [Thought(f"Step {len(provider.requests)}"), call("ping")]
    hosted.define(transport=transport)
    history = [user("Hello")]
    for _ in range(2):
        history += with_results(await hosted(*history))
    edits = {"system": {"system": "Edited"}, "tools": {"tools": ("ping",)}}.get(change, {})
    if change == "message":
        history[2] = result(history[1].tool_calls[0].id, "cut")
    for _ in range(2):
        history += with_results(await hosted(*history, **edits))
    kept = ["Step 1"] if change == "message" else []
    assert [thinking_sent(request) for request in provider.requests] == [[], ["Step 1"], kept, [*kept, "Step 3"]]


async def test_an_older_claude_keeps_its_thinking_after_an_edit(hosted, provider):
    provider.respond = lambda request: [Thought("Hm"), call("ping")]
    hosted.define(model="anthropic/claude-haiku-4-5")
    await hosted(user("Hello"), *with_results(await hosted(thinking="low")), thinking="low", system="Edited")
    assert thinking_sent(provider.requests[1]) == ["Hm"]


async def test_thinking_that_claude_refuses_all_the_same_is_left_out(hosted, provider):
    refusal = fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    provider.respond = in_turn([Thought("Hm"), call("ping")], refusal, "Done")
    assert (await hosted(user("Hello"), *with_results(await hosted()))).message.text == "Done"
    assert [thinking_sent(request) for request in provider.requests] == [[], ["Hm"], []]


async def test_thinking_goes_back_in_later_turns_of_a_chat(harness, hosted, provider):
    harness.write("=== studio.yaml\nllm_interfaces: {default: {model: anthropic/claude-sonnet-5-5}}\n")
    harness.agents(main="")
    provider.respond = lambda request: [Thought("Hm"), "Yes"]
    first = await harness.run()
    harness.restart()
    await harness.run(after=first)
    assert thinking_sent(provider.requests[1]) == ["Hm"]
