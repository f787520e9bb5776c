"""A real MCP server that lists one tool a page. With `--http` it prints its port."""

import os
import socket
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server

NUMBERS = {
    "type": "object",
    "properties": {"a": {"$ref": "#/$defs/number"}, "b": {"$ref": "#/$defs/number"}},
    "required": ["a", "b"],
    "$defs": {"number": {"type": "integer"}},
}
SCHEMAS = {"math.add": NUMBERS} | {name: {"type": "object"} for name in ("about", "refuse", "die", "stall")}


async def list_tools(context, params):
    page = int(params.cursor) if params and params.cursor else 0
    name = list(SCHEMAS)[page]
    tool = types.Tool(name=name, description=f"About {name}", input_schema=SCHEMAS[name])
    return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page + 1 < len(SCHEMAS) else None)


async def call_tool(context, params):
    if params.name == "die":
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)
    if params.name == "stall":
        await anyio.sleep_forever()
    text = "Refused"
    if params.name == "math.add":
        text = str(params.arguments["a"] + params.arguments["b"])
    if params.name == "about":
        header = context.request.headers["x-branch"] if context.request else os.environ.get("GREETING")
        text = f"{os.getpid()} {Path.cwd().name} {os.environ.get('BRANCH')} {header}"
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "refuse")


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def over_http():
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])


if __name__ == "__main__":
    over_http() if "--http" in sys.argv else anyio.run(over_stdio)
