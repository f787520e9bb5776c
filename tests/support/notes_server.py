"""A real MCP server with every kind of result and of trouble. As a script, it serves on its standard streams."""

import base64
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server

INSTRUCTIONS = "Read a note before you change it."


def text(words):
    return types.TextContent(text=words)


def resource(uri, **contents):
    kind = types.TextResourceContents if "text" in contents else types.BlobResourceContents
    return types.EmbeddedResource(resource=kind(uri=uri, **contents))


RESULTS = {
    "empty": ([text("")], None),
    "empty_file": ([resource("file:///a.txt", text="")], None),
    "file": ([resource("file:///a.txt", text="Milk")], None),
    "blob": ([resource("file:///a.csv", blob=base64.b64encode("thé,2".encode()).decode())], None),
    "binary": ([resource("file:///a.pdf", blob="/wAA", mime_type="application/pdf")], None),
    "link": ([types.ResourceLink(uri="file:///b.txt", name="b.txt", description="The list")], None),
    "image": ([types.ImageContent(data="AAAA", mime_type="image/png")], None),
    "summary": ([text("Found 1 note")], {"ids": [7]}),
    "repeated": ([text('{ "ids": [7] }')], {"ids": [7]}),
    "wrapped": ([text("a"), text("b")], {"result": ["a", "b"]}),
    "structured": ([], {"ids": [7]}),
}


def notes_server(folder, tools=("read_result", "read_large", "read_env", "whoami", "pay", "block", "wait", "spawn")):
    """`tools` may be a list that grows. Calls that matter are noted in `calls.txt` in the folder."""

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema={"type": "object"}) for name in tools])

    async def call_tool(context, params):
        arguments = params.arguments or {}
        with Path(folder, "calls.txt").open("a") as calls:
            print(params.name, file=calls)
        release = Path(folder, "release")
        answer = str(os.getpid())
        match params.name:
            case "read_result":
                content, structured = RESULTS[arguments["kind"]]
                is_error = arguments.get("is_error", False)
                return types.CallToolResult(content=content, structured_content=structured, is_error=is_error)
            case "read_large":
                answer = "x" * arguments["size"]
            case "read_env":
                answer = " ".join(sorted(os.environ))
            case "whoami" if context.request:
                answer = context.request.headers.get("authorization", "nobody")
            case "block":  # as a plain function in an async server does
                Path(folder, "blocked").write_text(answer)
                Path(folder, "began").touch()
                while not release.exists():
                    time.sleep(0.01)
                Path(folder, "finished").touch()
            case "wait":
                while not release.exists():
                    await anyio.sleep(0.01)
            case "spawn":
                answer = str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"]).pid)
        return types.CallToolResult(content=[text(answer)])

    return Server("notes", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    from mcp.server.stdio import stdio_server

    server = notes_server(Path.cwd())
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    if "--stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    anyio.run(over_stdio)
    if "--stubborn" in sys.argv:
        time.sleep(120)
