import json

import pytest

from tests.runtime.mcp.test_mcp import SERVER


@pytest.mark.parametrize("owner", ["main", "main__idle"])
async def test_a_mistyped_mcp_tool_never_passes(suite, owner):
    suite.harness.configure(f"mcp_interfaces: {json.dumps({'box': {'command': ['python', SERVER]}})}")
    suite.harness.agents(**{owner: "mcp_interfaces: [box]"})
    case = "message: Hi\nexpect:\n  never_called: {}"
    await suite.record(case.format("MCP__box__*"))
    if owner != "main":  # it never ran, so nothing has listed its tools
        assert (await suite.run(case.format("MCP__box__refuse"))).status == "stale"
        await suite.record()
    await suite.passes(case.format("MCP__box__math.*"))
    for live in (False, True):
        result = await suite.run(case.format("MCP__box__refsue"), live=live)
        assert result.status == "error"
        assert result.line == 3
        assert "MCP__box__refuse" in result.failures[0]
