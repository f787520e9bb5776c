"""The tools of an agent's MCP servers."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from studio.errors import StudioError
from studio.journal.summaries import one_line
from studio.project.arguments import ArgumentError
from studio.project.definitions import AgentDef, McpInterface, Team, ToolDef
from studio.project.environment import REQUIREMENTS, project_python
from studio.project.problems import nearest
from studio.project.wire import inline_refs
from studio.runtime.execution import Services
from studio.runtime.flows.values import recordable
from studio.runtime.run import Run
from studio.runtime.schemas import misfit
from studio.runtime.signals import RunEnded, StepFailed
from studio.runtime.tools.mcp_servers import McpError
from studio.runtime.tools.tool import Call, Tool

_IN_VENV = f"It runs in .venv, without Studio's packages. Add its own to {REQUIREMENTS}, and install them there."


async def mcp_tools(run: Run, rules: Callable[[str], tuple[ToolDef, ...] | None]) -> list[Tool]:
    tools = []
    for name in run.agent.mcp_interfaces:
        interface = run.execution.team.config.mcp_interfaces[name]
        listing = await _tool_list(run, name)
        for fault in misnamed_tools(run.agent, name, listing):
            raise RunEnded("failed", fault)
        offered = {f"MCP__{name}__{listed['name']}": listed for listed in listing}
        for full_name, listed in offered.items():
            if (guards := rules(full_name)) is not None:
                schema = {"properties": {}, **inline_refs(listed["schema"]), "type": "object"}
                check, work = partial(_check, listed["schema"]), partial(_call, interface, listed["name"])
                tools.append(Tool(full_name, listed["description"], schema, check, work, "flow", guards))
    return tools


def misnamed_tools(agent: AgentDef, server: str, listing: list[dict[str, Any]]) -> Iterator[str]:
    """A mistyped entry would leave the real tool unguarded. Only the server can tell, so no Problem does."""
    prefix, names = f"MCP__{server}__", [listed["name"] for listed in listing]
    for entry in agent.listed_tools:
        name = entry.name.removeprefix(prefix)
        if name == entry.name or "*" in name or name in names:
            continue
        close = nearest(name, names, cutoff=0.8)
        # Turning off a tool that is not there is harmless, unless a real one was meant.
        if entry.enabled or close:
            offered = one_line(", ".join(prefix + other for other in names), 600)
            advice = f"Did you mean {prefix}{close[0]}?" if close else f"It has: {offered}."
            yield f"{agent.name} lists {entry.name}, which that MCP server does not have. {advice}"


async def list_tools(services: Services, team: Team, server: str, seconds: float) -> list[dict[str, Any]]:
    """Starts the server if need be. Raises StudioError."""
    interface = team.config.mcp_interfaces[server]
    try:
        async with asyncio.timeout(seconds):
            return await services.mcp.tools(interface)
    except McpError as error:
        in_venv = interface.command[:1] in (("python",), ("python3",)) and project_python(team.root).exists()
        raise StudioError(
            f"{error}\n{_IN_VENV}" if in_venv and "No module named" in str(error) else str(error)
        ) from None
    except TimeoutError:
        raise StudioError(f"The MCP server {server} did not list its tools in time.") from None


async def _tool_list(run: Run, server: str) -> Any:
    """Asked once for each drive, and recorded on its top run."""
    *_, top = run.lineage()
    execution = run.execution
    name, known = f"tools of {server}", execution.mcp_tool_lists
    async with top.lock(name):
        if name not in known:
            ask = partial(list_tools, execution.services, execution.team, server, run.agent.settings.tool_timeout)
            try:
                known[name] = await top.fact(name, ask, [])
            except StudioError as error:
                raise RunEnded("failed", str(error)) from None
    return known[name]


def _check(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    if reason := misfit(arguments, schema):
        raise ArgumentError(reason)
    return arguments


async def _call(interface: McpInterface, name: str, call: Call) -> Any:
    execution, seconds = call.run.execution, call.run.agent.settings.tool_timeout
    call.refuse_masks()
    execution.gate.commit_before_effect(call.step)
    try:
        async with asyncio.timeout(seconds):
            result = await execution.services.mcp.call(interface, name, call.arguments)
    except McpError as error:
        raise StepFailed("interrupted" if error.cut_off else "failed", str(error)) from None
    except TimeoutError:
        raise StepFailed("timed_out", f"No result came in {seconds:g} s. It may still take effect.") from None
    return recordable(result, execution.services.secrets)
