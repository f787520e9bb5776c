"""A real MCP server whose tools take a customer, and answer with the arguments that they got."""

import json

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


def taking(customer, kind):
    properties = {customer: {"type": kind}, "limit": {"type": "integer", "default": 10}}
    return {"type": "object", "properties": properties, "required": [customer]}


SCHEMAS = {"orders": taking("customerId", "string"), "invoices": taking("account", "integer")}


async def list_tools(context, params):
    tools = [types.Tool(name=name, description=name, input_schema=schema) for name, schema in SCHEMAS.items()]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(params.arguments, sort_keys=True))])


async def serve():
    server = Server("orders", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve)
