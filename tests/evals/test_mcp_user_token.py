"""Recording a chat whose MCP server takes the user's token."""

from tests.runtime.mcp.helpers import tool, use_server
from tests.support.harness import echo
from tests.support.mcp_http import HttpServer

TOKEN = "alice-4f9a81c2"


async def test_a_saved_chat_holds_no_token_and_replays_without_the_server(suite, tmp_path):
    with HttpServer(tmp_path) as http:
        use_server(suite.harness, url=http.url, headers={"Authorization": "Bearer ${input.token}"})
        suite.harness.respond(main=[tool("whoami"), echo])
        await suite.save(await suite.harness.run(inputs={"token": TOKEN}))
    await suite.replays()
    assert [path.name for path in suite.folder.iterdir() if TOKEN in path.read_text("utf-8")] == []
