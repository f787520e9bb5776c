"""The worker's part of the workbench: trying tools and searches, testing connections, signing in and debugging."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import assert_never

from msgspec.structs import replace

from studio.errors import StudioError
from studio.models.client import Models
from studio.project.definitions import ApiInterface
from studio.project.openapi.files import read_openapi
from studio.protocol import messages
from studio.protocol.connections import Connection, FoundTool
from studio.runtime.debug.trial import describe_tools, try_tool
from studio.runtime.mcp import setup
from studio.runtime.tools.references import ReferenceSearch
from studio.runtime.turn.engine import Runtime
from studio.secrets.keys import Secrets
from studio.util.wording import counted, one_line


async def do_workbench(runtime: Runtime, command: messages.Workbench, open_url: Callable[[str], object]) -> object:
    """Do what the command asks, and give the value of its reply. `open_url` has the window open an address."""

    async def open_in_browser(url: str) -> None:
        open_url(url)

    match command:
        case messages.DescribeTools(agent, inputs):
            return await describe_tools(runtime, agent, inputs)
        case messages.TryTool(agent, tool, arguments, inputs, approve):
            return await try_tool(runtime, agent, tool, arguments, inputs, approve=approve)
        case messages.TrySearch(agent, query):
            resolved = await asyncio.to_thread(runtime.source.resolve, agent)
            models = Models(resolved.team, runtime.services.secrets)
            return await ReferenceSearch(resolved.team, resolved.agent, models).find(query)
        case messages.CheckMcp():
            return await _check_mcp(runtime.root, command)
        case messages.CheckApi():
            return await _check_api(runtime.root, command)
        case messages.SignIn(interface):
            await setup.sign_in(runtime.root, interface, open_in_browser)
        case messages.SignOut(interface):
            await setup.sign_out(runtime.root, interface)
        case messages.ListenForDebugger(port):
            return await runtime.services.flows.listen_for_debugger(port)
        case messages.FindDebugger():
            return runtime.services.flows.debugger_port
        case messages.CloseDebugger():
            worker = runtime.services.flows.close_debugger()
            while worker and not worker.has_exited.is_set():
                await asyncio.sleep(0.05)
        case _:
            assert_never(command)
    return None


async def _check_mcp(root: Path, command: messages.CheckMcp) -> Connection:
    interface = command.interface
    typed = command.typed_keys
    interface = replace(interface, env=_filled(interface.env, typed), headers=_filled(interface.headers, typed))
    try:
        listing = await setup.check_server(root, interface, command.inputs)
    except StudioError as error:
        raise StudioError(_secrets_with(root, typed).mask(str(error)), code=error.code) from None
    tools = [FoundTool(tool["name"], one_line(tool["description"], 200)) for tool in listing.tools]
    message = f"Connected. It has {counted(len(tools), 'tool')}."
    return Connection(tools, message, is_signed_in=await setup.is_signed_in(root, interface))


async def _check_api(root: Path, command: messages.CheckApi) -> Connection:
    from studio.runtime.apis.connection import check_connection  # aiohttp would slow the start of every job

    description = await asyncio.to_thread(read_openapi, root / command.openapi, root)
    if description.error:
        raise StudioError(description.error)
    tools = [
        FoundTool(name, one_line(operation.summary or operation.path, 200), operation.method)
        for name, operation in description.operations.items()
    ]
    found = f"The file has {counted(len(tools), 'operation')}."
    if command.has_stubs:
        return Connection(tools, f"{found} Its `stubs` answer in place of a server.")
    api = ApiInterface(command.name, command.openapi, command.base_url, command.headers, description)
    try:
        answer = await check_connection(api, _secrets_with(root, command.typed_keys))
    except StudioError as error:
        return Connection(tools, f"{found} {error}", has_failed=True)
    return Connection(tools, f"{found} {answer}")


def _filled(templates: Mapping[str, str], typed_keys: Mapping[str, str]) -> dict[str, str]:
    """Put the keys that are not stored yet in the place of their `${NAME}`."""
    filled = dict(templates)
    for variable, key in typed_keys.items():
        filled = {name: text.replace(f"${{{variable}}}", key) for name, text in filled.items()}
    return filled


def _secrets_with(root: Path, typed_keys: Mapping[str, str]) -> Secrets:
    """Give secrets that also have, and mask, the keys that are not stored yet."""
    secrets = Secrets(root)
    for variable, key in typed_keys.items():
        secrets.override(variable, key)
        secrets.get(variable)
    return secrets
