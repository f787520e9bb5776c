"""`mcp_interfaces: [{notes: {tools: […]}}]`"""

from tests.runtime.mcp.helpers import calls_in, result_of, use_server


def allow(harness, http, patterns):
    use_server(harness, url=http.url)
    harness.agents(main=f"mcp_interfaces: [{{notes: {{tools: {patterns}}}}}]")


def offered(harness):
    return [name.removeprefix("MCP__notes__") for name in harness.provider.requests[-1].tools if "MCP__" in name]


async def test_a_servers_new_tool_is_offered_only_if_the_list_allows_it(harness, http):
    allow(harness, http, "[read_*, whoami]")
    await harness.run()
    http.tools += ["delete_all", "read_more"]
    await harness.run()
    assert offered(harness) == ["read_result", "read_large", "whoami", "read_more"]


async def test_a_tool_outside_the_list_cannot_be_called(harness, http):
    allow(harness, http, "[read_*]")
    assert (await result_of(harness, "pay")).startswith("Error")
    assert calls_in(http.folder) == []


async def test_an_empty_list_offers_nothing(harness, http):
    allow(harness, http, "[]")
    await harness.run()
    assert offered(harness) == []


async def test_a_typo_in_the_list_fails_the_run(harness, http):
    allow(harness, http, "[whomai]")
    assert (await harness.run()).error.endswith("Did you mean whoami?")


async def test_a_listed_tool_that_the_server_has_dropped_is_let_pass(harness, http):
    allow(harness, http, "[whoami, archive]")
    await harness.run()
    assert offered(harness) == ["whoami"]


async def test_a_list_whose_lines_are_commented_out_does_not_offer_every_tool(harness, http):
    use_server(harness, url=http.url)
    harness.agents(main="mcp_interfaces:\n  - notes:\n      tools:\n      #  - whoami")
    assert "`tools` needs a list" in (await harness.run()).error
    assert harness.provider.requests == []


async def test_a_name_with_the_prefix_fails_the_run(harness, http):
    allow(harness, http, "[MCP__notes__read_*]")
    assert (await harness.run()).error.endswith("Write read_*.")
