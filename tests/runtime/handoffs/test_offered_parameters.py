"""A hand-off lists only the parameters that a model can use, and ignores the others."""

import pytest

from tests.support.provider import call


async def parameters(harness, tool, **inputs):
    await harness.run(inputs=inputs)
    offered = {each["function"]["name"]: each["function"] for each in harness.provider.requests[-1].body["tools"]}
    return list(offered[tool]["parameters"]["properties"])


@pytest.mark.parametrize("tool", ["task", "delegate"])
async def test_a_plain_router_is_offered_only_the_agent_and_the_goal(harness, tool):
    harness.agents(main="delegate: true", main__loan="")
    assert await parameters(harness, tool) == ["agent", "goal"]


async def test_args_is_offered_for_an_input_further_down_unless_the_caller_gave_it(harness):
    harness.agents(main="delegate: true", main__loan="", main__loan__rates="inputs: [region]")
    assert "args" in await parameters(harness, "delegate")
    assert "args" not in await parameters(harness, "delegate", region="EU")


async def test_args_is_offered_for_an_input_that_may_be_overridden(harness):
    harness.agents(main="inputs: [region]\nsettings: {overridable_inputs: [region]}")
    assert "args" in await parameters(harness, "task", region="EU")


async def test_a_worker_of_an_agent_without_tools_is_offered_no_tool_list(harness):
    harness.agents(main="tools: []\nallow_sub_agents: true\nsettings: {secondary_model: small}")
    assert await parameters(harness, "spawn_worker") == ["input"]


@pytest.mark.parametrize("made_up", [{"lu": "loans"}, {"lu": {}}, {"args": "none"}, {"args": {"why": 1}, "lu": "x"}])
async def test_a_made_up_value_that_cannot_matter_does_not_stop_the_hand_off(harness, made_up):
    harness.agents(main="delegate: true", main__loan="")
    harness.respond(main=call("delegate", agent="loan", goal="Go", **made_up), loan="Granted")
    assert (await harness.run()).answer == "Granted"


async def test_task_makes_the_model_choose_an_agent_and_null_means_a_copy(harness):
    harness.agents(main="", main__loan="")
    harness.respond(main=lambda r: call("task", agent=None, goal="Copy") if r.last == "Hello" else "Done", loan="No")
    done = await harness.run()
    [task] = [tool["function"] for tool in harness.provider.requests[0].body["tools"] if "task" in str(tool)]
    assert task["parameters"]["required"] == ["agent", "goal"]
    assert harness.outline(done) == ["main", "  task", "    main"]
