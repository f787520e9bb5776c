import pytest

from studio.errors import StudioError
from tests.support.harness import echo, task
from tests.support.provider import call

DESK = """
=== root_agent.yaml
name: desk
model: gemini-2.5-flash
description: Front desk
instruction: |
  desk greets {customer}.
    Then: route # all of it
generate_content_config:
  temperature: 0.2
  maxOutputTokens: 500
  thinking_config: {thinking_level: HIGH}
sub_agents:
  - config_path: ./parts/till.yaml
  - code: shop.agents.porter
tools:
  - name: AgentTool
    args: {agent: {config_path: parts/clerk.yaml}}
  - name: shop.tools.weigh
colour: green
=== parts/till.yaml
name: till
description: Adds up
instruction: till adds.
tools:
  - name: McpToolset
    args:
      tool_name_prefix: box
      stdio_connection_params:
        server_params: {command: PYTHON, args: [SERVER]}
      tool_filter: [math.add]
=== parts/clerk.yaml
name: clerk
description: Counts
model: {name: google.adk.models.lite_llm.LiteLlm, args: {model: openai/small, api_base: "http://127.0.0.1:1/v1"}}
instruction: clerk counts.
output_schema: {type: OBJECT, properties: {type: {type: STRING, nullable: true}}}
"""


@pytest.mark.parametrize("given", ["", "root_agent.yaml"])
def test_the_tree_models_and_schemas_are_carried_over(run_import, given):
    new = run_import(DESK, given)
    assert new.report.formats == ("Google ADK",)
    assert new.report.agents == ("desk", "desk/till", "desk/clerk")
    assert new["desk"].system_prompt == "desk greets {customer}.\n  Then: route # all of it\n"
    assert new.routes("desk") == {"clerk": "task", "till": "delegate"}
    assert new.model("desk").params == {"temperature": 0.2, "max_tokens": 500}
    assert new.model("desk/till").model == "gemini/gemini-2.5-flash"
    assert new.model("desk/till").params == {}
    assert new.model("desk/clerk").api_base == "http://127.0.0.1:1/v1"
    assert new["desk"].settings.thinking == "high"
    assert new["desk/till"].settings.thinking == "off"
    assert new["desk/clerk"].output_schema == {"type": "object", "properties": {"type": {"type": ["string", "null"]}}}
    assert new.noted("{customer}") == ["root_agent.yaml:4 approximated"]
    assert new.noted("shop.agents.porter") == ["root_agent.yaml:13 left out"]
    assert new.noted("shop.tools.weigh") == ["root_agent.yaml:17 left out"]
    assert new.noted("not a key") == new.noted("`colour`") == ["root_agent.yaml:18 left out"]


async def test_an_imported_agent_runs_within_its_tool_filter(import_into_harness, harness):
    import_into_harness(DESK)

    def add_and_die(request):
        return [call(next(name for name in request.tools if "math" in name), a=2, b=3), call("MCP__box__die")]

    desk = [[call("clerk", input="Count")], [call("delegate", agent="till", goal="Add")]]
    harness.respond(desk=desk, clerk='{"type": null}', till=[add_and_die, echo])
    done = await harness.run(agent="desk")
    assert done.answer.startswith("5 | Error: There is no tool")
    assert not list(harness.root.rglob("tool_guards.py"))
    assert sorted(harness.requests("desk")[0].tools) == ["ask_user", "clerk", "delegate", "task"]


async def test_workflow_agents_become_coordinators_that_are_reported(import_into_harness, harness):
    new = import_into_harness("""
        === root_agent.yaml
        name: rounds
        agent_class: LoopAgent
        max_iterations: 3
        sub_agents: [{config_path: z.yaml}, {config_path: a.yaml}]
        === z.yaml
        {name: write, model: gemini-2.5-pro, instruction: write, output_key: draft}
        === a.yaml
        {name: check, model: gemini-2.5-pro, instruction: "check {{draft}}"}
    """)
    assert "1. `write`, whose answer the others know as {draft}\n2. `check`" in new["rounds"].system_prompt
    assert new["rounds"].settings.max_iterations == 7
    assert new["rounds/write"].settings.max_iterations == 20
    assert new.noted("may stray") == ["root_agent.yaml:2 approximated"]
    assert new.noted("`{draft}`") == ["a.yaml:1 approximated"]
    harness.respond(Call=[[task("write")], [task("check")], echo], write="Text", check="Fine")
    assert (await harness.run(agent="rounds")).answer == "Text | Fine"


def test_a_tool_callback_becomes_an_approval(run_import):
    new = run_import("""
        === a.yaml
        name: a
        instruction: a
        before_tool_callbacks: [{name: shop.veto}]
        tools: [{name: MCPToolset, args: {streamable_http_connection_params: {url: "https://mcp.shop.example/"}}}]
    """)
    assert [(tool.name, tool.approve) for tool in new["a"].tools] == [("MCP__shop__*", True)]
    assert new.noted("needs your approval") == ["a.yaml:3 approximated"]


def test_an_agent_that_is_only_code_is_left_out(run_import):
    with pytest.raises(StudioError, match=r"a\.yaml:2: left out: `a` is a `shop.Custom`"):
        run_import("=== a.yaml\nname: a\nagent_class: shop.Custom\n")
    new = run_import("""
        === a.yaml
        {name: a, agent_class: Workflow, edges: [[START, .code.step, {yes: b.yaml}]]}
        === b.yaml
        {name: b, instruction: b}
    """, "a.yaml")  # fmt: skip
    assert new.report.agents == ("b",)


def test_a_coordinator_takes_the_model_of_its_nearest_step(run_import):
    new = run_import("""
        === a.yaml
        {name: a, agent_class: SequentialAgent, sub_agents: [{config_path: b.yaml}]}
        === b.yaml
        {name: b, agent_class: ParallelAgent, sub_agents: [{config_path: a.yaml}, {config_path: c.yaml}]}
        === c.yaml
        {name: c, model: openai/small, instruction: c}
    """)
    assert [model.model for model in new.config.llm_interfaces.values()] == ["openai/small"]
