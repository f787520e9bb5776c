from studio.agents.listed_tools import ListedTools

TEAM = """
=== team.yaml
mcps:
  box: {command: box}
agents:
  root:
    model: openai/gpt-4o
    instruction: Lead.
    sub_agents: [helper]
    toolsets: [{type: mcp, ref: box, tools: [read]}]
  helper:
    model: openai/gpt-4o
    description: Helps
    instruction: Help.
    toolsets: [{type: mcp, ref: box}]
"""


def test_a_parents_list_of_allowed_tools_does_not_bind_its_sub_agent(run_import):
    new = run_import(TEAM, "team.yaml")
    assert new["root"].mcp_tool_filters == {"box": ("read",)}
    assert new["root/helper"].mcp_tool_filters == {}
    assert any(rule.approve for rule in ListedTools(new["root/helper"]).rules("MCP__box__write"))
