"""What a server says about using its tools."""

from studio.runtime.debug.replay import replay
from tests.runtime.mcp.helpers import use_server
from tests.support.harness import echo, task
from tests.support.notes_server import INSTRUCTIONS


async def test_instructions_reach_only_the_agent_that_has_the_server(harness, http):
    use_server(harness, url=http.url)
    harness.agents(main="tools: []", main__clerk="mcp_interfaces: [notes]")
    harness.respond(main=[task("clerk"), echo], clerk="Done")
    await harness.run()
    assert f"### notes\n{INSTRUCTIONS}" in harness.requests("clerk")[0].system
    assert INSTRUCTIONS not in harness.requests("main")[-1].system


async def test_an_agent_that_is_allowed_no_tool_gets_no_instructions(harness, http):
    use_server(harness, url=http.url)
    harness.agents(main="mcp_interfaces: [{notes: {tools: []}}]")
    await harness.run()
    assert INSTRUCTIONS not in harness.provider.requests[0].system


async def test_a_replay_has_the_same_prompt_without_the_server(harness, http):
    use_server(harness, url=http.url)
    done = await harness.run()
    http.stop()
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)
