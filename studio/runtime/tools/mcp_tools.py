"""The tools of an agent's MCP servers."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from studio.journal.summaries import one_line
from studio.project.arguments import ArgumentError
from studio.project.definitions import AgentDef, McpInterface, ToolDef
from studio.project.problems import nearest
from studio.project.wire import inline_refs
from studio.runtime.flows.values import recordable
from studio.runtime.run import Run
from studio.runtime.schemas import misfit
from studio.runtime.signals import RunEnded, StepFailed
from studio.runtime.tools.mcp_servers import McpError
from studio.runtime.tools.tool import Call, Tool


async def mcp_tools(run: Run, rules: Callable[[str], tuple[ToolDef, ...] | None]) -> list[Tool]:
    tools = []
    for name in run.agent.mcp_interfaces:
        interface = run.execution.team.config.mcp_interfaces[name]
        offered = {f"MCP__{name}__{listed['name']}": listed for listed in await _tool_list(run, interface)}
        _check_entries(run.agent, f"MCP__{name}__", list(offered))
        for full_name, listed in offered.items():
            if (guards := rules(full_name)) is not None:
                schema = {"properties": {}, **inline_refs(listed["schema"]), "type": "object"}
                check, work = partial(_check, listed["schema"]), partial(_call, interface, listed["name"])
                tools.append(Tool(full_name, listed["description"], schema, check, work, "flow", guards))
    return tools


def _check_entries(agent: AgentDef, prefix: str, names: list[str]) -> None:
    """A mistyped entry would leave the real tool unguarded. Only the server can tell, so no Problem does."""
    for entry in agent.listed_tools:
        if not entry.name.startswith(prefix) or "*" in entry.name or entry.name in names:
            continue
        close = nearest(entry.name.removeprefix(prefix), [name.removeprefix(prefix) for name in names], cutoff=0.8)
        # Turning off a tool that is not there is harmless, unless a real one was meant.
        if entry.enabled or close:
            advice = f"Did you mean {prefix}{close[0]}?" if close else f"It has: {one_line(', '.join(names), 600)}."
            raise RunEnded("failed", f"{agent.name} lists {entry.name}, which that MCP server does not have. {advice}")


async def _tool_list(run: Run, interface: McpInterface) -> Any:
    """Asked once for each drive, and recorded on its top run."""
    *_, top = run.lineage()
    name, known = f"tools of {interface.name}", run.execution.mcp_tool_lists
    async with top.lock(name):
        if name not in known:
            try:
                async with asyncio.timeout(run.agent.settings.tool_timeout):
                    known[name] = await top.fact(name, partial(run.execution.services.mcp.tools, interface), [])
            except McpError as error:
                raise RunEnded("failed", str(error)) from None
            except TimeoutError:
                raise RunEnded("failed", f"The MCP server {interface.name} did not list its tools in time.") from None
    return known[name]


def _check(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    if reason := misfit(arguments, schema):
        raise ArgumentError(reason)
    return arguments


async def _call(interface: McpInterface, name: str, call: Call) -> Any:
    execution, seconds = call.run.execution, call.run.agent.settings.tool_timeout
    execution.gate.commit_before_effect(call.step)
    try:
        async with asyncio.timeout(seconds):
            result = await execution.services.mcp.call(interface, name, call.arguments)
    except McpError as error:
        raise StepFailed("interrupted" if error.cut_off else "failed", str(error)) from None
    except TimeoutError:
        raise StepFailed("timed_out", f"No result came in {seconds:g} s. It may still take effect.") from None
    return recordable(result, execution.services.secrets)
