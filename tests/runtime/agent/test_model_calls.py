"""What a run sends to its provider, and what its events and its trace say of that."""

import pytest

from studio.traces.outline import trace_json
from tests.support.harness import until
from tests.support.provider import Thought, call, chunks, delta, in_turn
from tests.support.small_model import FETCH

SCHEMA = "{type: object, properties: {count: {type: integer}}, required: [count]}"


def adjustments(harness, done):
    """What the trace says of each model call's request."""
    trace = trace_json(harness.journal, harness.journal.turn(done.trace_id))
    calls = [step for step in trace["children"] if step["kind"] == "model"]
    return [" ".join(step["input"].get("adjusted_before_sending", ())) for step in calls]


def use_model(harness, model):
    (harness.root / "studio.yaml").write_text(f"llm_interfaces:\n  default: {{model: {model}}}\n")


@pytest.fixture
def hosted(harness, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", harness.provider.url)
    monkeypatch.setenv("ANTHROPIC_API_BASE", harness.provider.url.removesuffix("/v1"))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-for-the-fake-provider")
    harness.shared = True  # the requests are not in the chat format
    return harness


async def test_the_provider_is_sent_the_agents_output_schema(hosted):
    use_model(hosted, "openai/gpt-4.1")
    hosted.agents(main=f"output_schema: {SCHEMA}")
    hosted.provider.respond = in_turn('{"count": 1}')
    assert (await hosted.run()).output == {"count": 1}
    sent = hosted.provider.requests[0].body["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]["properties"]) == (True, {"count": {"type": "integer"}})


async def test_a_forced_tool_choice_holds_until_the_first_result_of_each_turn(harness):
    harness.configure(default=", params: {tool_choice: required}")
    harness.flows(FETCH)
    harness.agents(main="tools: [pay]")
    harness.provider.respond = lambda request: call("pay") if "tool_choice" in request.body else "Paid"
    done = await harness.run(after=await harness.run())
    assert (done.answer, harness.log, len(harness.provider.requests)) == ("Paid", ["pay", "pay"], 4)


async def test_a_failed_attempts_reasoning_is_withdrawn(harness):
    harness.agents(main="settings: {max_retries: 1}")
    broken = chunks(delta(reasoning_content="Wrong"), delta("abort"))
    harness.provider.respond = in_turn(broken, [Thought("Right"), "Yes"])
    (step,) = harness.steps(await harness.run(), "model")
    thinking = [event for event in harness.events if event.type.startswith("thinking")]
    assert [event.type for event in thinking[:2]] == ["thinking_delta", "thinking_withdrawn"]
    assert {event.span_id for event in thinking} == {step.span.id}
    assert "".join(event.text for event in thinking[2:]) == step.reasoning == "Right"


async def test_a_failed_call_keeps_its_reasoning(harness):
    harness.agents(main="settings: {max_retries: 0}")
    harness.provider.respond = in_turn(chunks(delta(reasoning_content="Hm"), delta("abort")))
    assert harness.steps(await harness.run(), "model")[0].reasoning == "Hm"


async def test_a_stopped_call_keeps_its_reasoning(harness):
    harness.agents(main="")
    harness.provider.respond = in_turn(chunks(delta(reasoning_content="Hm"), then="hang"))
    turn, chat_id = await harness.start()
    await until(lambda: any(event.type == "thinking_delta" for event in harness.events))
    harness.runtime.ask_to_stop(chat_id)
    assert harness.steps(await turn, "model")[0].reasoning == "Hm"


async def test_the_trace_says_that_a_turn_was_filled_in(harness):
    harness.agents(main="tools: [current_datetime]\nsettings: {max_iterations: 1}")
    harness.provider.respond = in_turn(call("current_datetime"), "Yes")
    first, last = adjustments(harness, await harness.run())
    assert "(No answer yet.)" in [message["content"] for message in harness.provider.requests[1].messages]
    assert (first, "was filled in" in last) == ("", True)


async def test_the_trace_says_that_stale_thinking_was_left_out(hosted):
    use_model(hosted, "anthropic/claude-sonnet-5-5")
    hosted.agents(main="")
    hosted.provider.respond = in_turn([Thought("Hm"), "Yes"])
    unchanged = await hosted.run(after=await hosted.run())
    hosted.agents(main="constraints: [Be brief.]")
    edited = await hosted.run(after=unchanged)
    assert adjustments(hosted, unchanged) == [""]
    assert "was left out" in adjustments(hosted, edited)[0]


async def test_letters_that_could_begin_a_key_are_not_held_until_after_the_answer(hosted):
    use_model(hosted, "openai/gpt-4.1")
    hosted.agents(main="")
    hosted.provider.respond = in_turn([Thought("It fits"), "Fine"])
    await hosted.run()
    deltas = [event.text for event in hosted.events if event.type.endswith("_delta")]
    assert "".join(deltas) == "It fitsFine"
