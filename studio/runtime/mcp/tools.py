"""The tools of an agent's MCP servers."""

import asyncio
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from studio.core.failures import Failure
from studio.errors import StudioError
from studio.project.definitions import AgentDef, McpInterface, Team, ToolDef
from studio.project.python.environment import REQUIREMENTS, means_project_python, project_python
from studio.project.python.flow_code import digest_of
from studio.project.python.program_code import script_digest
from studio.runtime.flows.values import recordable
from studio.runtime.mcp.servers import McpError
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.binding import bindings_of
from studio.runtime.tools.schema_parameters import SchemaParameters
from studio.runtime.tools.tool import Call, Tool
from studio.runtime.turn.services import Services
from studio.runtime.turn.state import Run
from studio.util.spelling import did_you_mean, nearest
from studio.util.wording import one_line

_IN_VENV = f"It runs in .venv, without Studio's packages. Add its own to {REQUIREMENTS}, and install them there."


async def mcp_tools(run: Run, rules: Callable[[str], tuple[ToolDef, ...] | None]) -> list[Tool]:
    """Make the tools of the agent's MCP servers.

    `rules` gives the entries that guard a tool of that name, or None if the tool is turned off.
    """
    tools = []
    for name in run.agent.mcp_interfaces:
        interface = run.context.team.config.mcp_interfaces[name]
        listing = await _tool_list(run, name)
        for message in misnamed_tools(run.agent, name, listing):
            raise RunEnded("failed", Failure("mcp_failed", message))
        offered = {f"MCP__{name}__{listed['name']}": listed for listed in listing}
        for full_name, listed in offered.items():
            tool_rules = rules(full_name)
            if tool_rules is not None:
                tools.append(_tool(run, interface, full_name, listed, tool_rules))
    return tools


def misnamed_tools(agent: AgentDef, server: str, listing: list[dict[str, Any]]) -> Iterator[str]:
    """Describe each of the agent's entries that names a tool or a parameter which the server lacks.

    A mistyped entry would leave the real tool unguarded. Only the server can tell, so no Problem does.
    """
    prefix = f"MCP__{server}__"
    names = [listed["name"] for listed in listing]
    for entry in agent.guarding_tools:
        yield from _misnamed_parameters(agent, entry, prefix, listing)
        name = entry.name.removeprefix(prefix)
        if name == entry.name or "*" in name or name in names:
            continue
        close = nearest(name, names, cutoff=0.8)
        # Turning off a tool that is not there is harmless, unless a real one was meant.
        if entry.enabled or close:
            offered = one_line(", ".join(prefix + other for other in names), 600)
            advice = f"Did you mean {prefix}{close[0]}?" if close else f"It has: {offered}."
            yield f"{agent.name} lists {entry.name}, which that MCP server does not have. {advice}"


def _misnamed_parameters(agent: AgentDef, entry: ToolDef, prefix: str, listing: list[dict[str, Any]]) -> Iterator[str]:
    """Describe each `bind` of a parameter that the tool lacks. It would leave the real one to the model."""
    if not (entry.bind and entry.enabled and entry.name.startswith(prefix)):
        return
    matched = [listed for listed in listing if fnmatchcase(prefix + listed["name"], entry.name)]
    known: set[str] = set()
    for listed in matched:
        known.update(SchemaParameters(listed["schema"]).properties)
    for binding in entry.bind:
        if matched and binding.parameter not in known:
            advice = did_you_mean(binding.parameter, known)
            yield f"{agent.name} binds “{binding.parameter}”, which {entry.name} does not take.{advice}"


async def list_tools(services: Services, team: Team, server: str, seconds: float) -> list[dict[str, Any]]:
    """List a server's tools, and start it if need be. Raises StudioError."""
    interface = team.config.mcp_interfaces[server]
    try:
        async with asyncio.timeout(seconds):
            return await services.mcp.tools(interface)
    except McpError as error:
        message = str(error)
        runs_project_python = bool(interface.command) and means_project_python(interface.command[0])
        # The words are Python's, from the server's standard error.
        if runs_project_python and project_python(team.root).exists() and "No module named" in message:
            message += f"\n{_IN_VENV}"
        raise StudioError(message) from None
    except TimeoutError:
        raise StudioError(f"The MCP server {server} did not list its tools in time.") from None


async def _tool_list(run: Run, server: str) -> list[dict[str, Any]]:
    """Give the server's tools. It is asked once for each drive, and its answer is recorded on the top run."""
    *_, top_run = run.lineage()
    context = run.context
    known = context.mcp_tool_lists
    async with top_run.lock(f"tools of {server}"):
        if server in known:
            return known[server]
        if replayed := top_run.replayed_context:
            tools = replayed.mcp_tools.get(server, [])
        else:
            try:
                tools = await list_tools(context.services, context.team, server, run.agent.settings.tool_timeout)
            except StudioError as error:
                failure = Failure("mcp_failed", f"The MCP server {server} could not be used.", str(error))
                raise RunEnded("failed", failure) from None
        known[server] = top_run.step.recorded_context.mcp_tools[server] = tools
        context.executor.store(top_run.step)
        return tools


def _tool(run: Run, interface: McpInterface, name: str, listed: dict[str, Any], rules: tuple[ToolDef, ...]) -> Tool:
    inputs = run.spec.inputs
    parameters = SchemaParameters(listed["schema"])
    bindings = bindings_of(name, parameters.properties, rules, inputs)
    return Tool(
        name=name,
        description=listed["description"],
        schema=parameters.schema_without(bindings),
        check=partial(parameters.check, bindings, inputs.declared),
        work=partial(_call, interface, listed["name"], parameters),
        kind="flow",
        rules=rules,
        bindings=bindings,
        defaults=parameters.defaults_without(bindings),
        code=partial(_digest, run.context.services, interface, listed["description"]),
    )


def _digest(services: Services, interface: McpInterface, description: str) -> str:
    """Give a digest of the tool's description and the server's scripts. A remote server has no scripts."""
    return digest_of([description, *map(script_digest, services.mcp.scripts(interface))])


async def _call(interface: McpInterface, name: str, parameters: SchemaParameters, call: Call) -> Any:
    """Fill the bound parameters from the inputs, put the call on record, and send it to the server."""
    context = call.run.context
    seconds = call.run.agent.settings.tool_timeout
    call.prepare_effect()
    arguments = parameters.with_inputs(call)
    active = await context.start_call(call.step, seconds)
    try:
        async with asyncio.timeout(seconds):
            result = await context.services.mcp.call(interface, name, arguments)
    except McpError as error:
        failure = Failure("mcp_failed", error.reason, error.cause)
        raise StepFailed("interrupted" if error.is_disconnected else "failed", failure) from None
    except TimeoutError:
        message = f"No result came in {seconds:g} s. It may still take effect."
        failure = Failure("timed_out", message, data={"limit": "tool_timeout", "seconds": seconds})
        raise StepFailed("timed_out", failure) from None
    finally:
        context.services.active_calls.remove(active)
    return recordable(result, context.services.secrets)
