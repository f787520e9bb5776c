"""What must hold before a project is served: no errors, every key set, and all that its agents use at hand."""

import asyncio
from collections.abc import Iterator
from typing import Any, NamedTuple

from studio.analysis.diagnostics import check
from studio.errors import StudioError
from studio.models.client import warm_up
from studio.models.options import key_variable
from studio.project.definitions import AgentDef, FlowDef, Team
from studio.project.eval_cases import cases_of
from studio.project.loading.disk import join
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached, flows_of, interfaces_of, variables_of
from studio.runtime.flows.standalone import FlowError, import_standalone
from studio.runtime.mcp.tools import list_tools, misnamed_tools
from studio.runtime.turn.engine import Runtime

IMPORT_SECONDS = 120


class NotReady(StudioError):
    """The project cannot be built or served as it is. With the code `project_errors`, the reasons are Problems."""

    code = "not_ready"

    def __init__(self, headline: str, reasons: list[str], *, code: str | None = None) -> None:
        indented = [reason.replace("\n", "\n    ") for reason in reasons]
        super().__init__("\n  ".join([headline, *indented]), code=code)
        self.headline = headline
        self.reasons = reasons


class ServerErrors(NamedTuple):
    """What starting the MCP servers showed."""

    failures: list[str]  # why a server does not start
    unknown_tools: list[str]  # tools that an agent lists and its server lacks


class ScriptedModel(NamedTuple):
    """A model that gives replies from a file."""

    name: str
    warning: str


def errors_of(project: ProjectSnapshot, skipped: tuple[str, ...] = ()) -> list[str]:
    """List the project's errors as text, except those in the `skipped` files and folders."""
    folders = tuple(path for path in skipped if path.endswith("/"))

    def is_skipped(path: str) -> bool:
        return path in skipped or path.startswith(folders)

    problems = (problem for problem in check(project) if not is_skipped(problem.path))
    return [str(problem) for problem in problems if problem.severity == "error"]


def files_of_skipped_tests(project: ProjectSnapshot) -> tuple[str, ...]:
    """Give the files that only tests with `skip` use."""
    skipped: set[str | None] = set()
    used: set[str | None] = {None}
    for case in cases_of(project):
        (used if case.skip_reason is None else skipped).update((case.path, case.data_path, case.recording_path))
    return tuple(filter(None, skipped - used))


def folders_of_tests(project: ProjectSnapshot) -> tuple[str, ...]:
    """Give each agent's Evals/ folder, with a slash at the end."""
    return tuple(f"{node.place.folder}/Evals/" for node in project.nodes.values())


async def make_ready(runtime: Runtime, project: ProjectSnapshot) -> None:
    """Check that the project can be served, and import all that a first turn would wait for.

    Raises NotReady with every reason.
    """
    reasons = errors_of(project, folders_of_tests(project))
    team = project.team
    if not reasons and not team.agents:
        reasons = ["It has no agents."]
    if not reasons:
        reasons += _unset_keys(runtime, team)
        reasons += await failed_imports(runtime, team)
        reasons += missing_databases(team)  # after the imports, since one may make a database
    if not reasons:
        servers = await try_servers(runtime, team, local_servers(team))
        reasons = servers.failures + servers.unknown_tools
    if reasons:
        raise NotReady("The project cannot be served:", list(map(runtime.services.secrets.mask, reasons)))
    await asyncio.to_thread(warm_up, project.team)
    await runtime.store.check_writable()


def needed_keys(team: Team) -> Iterator[tuple[str, str]]:
    """Give each variable that must be set, and what needs it."""
    for interface in interfaces_of(team.config, team.agents.values()):
        variable, required = key_variable(interface)
        if variable and required:
            yield variable, f"the model `{interface.name}`"
    servers = set[str]().union(*(agent.mcp_interfaces for agent in team.agents.values()))
    for name in sorted(servers):
        for variable in variables_of(team.config.mcp_interfaces[name]):
            yield variable, f"the MCP server `{name}`"
    apis = set[str]().union(*(agent.api_interfaces for agent in team.agents.values()))
    for name in sorted(apis):
        for variable in variables_of(team.config.api_interfaces[name]):
            yield variable, f"the API `{name}`"


def _unset_keys(runtime: Runtime, team: Team) -> Iterator[str]:
    for variable, user in needed_keys(team):
        if runtime.services.secrets.get(variable) is None:
            yield f"{variable} is not set, and {user} needs it. Set it in the environment or in {team.root / '.env'}."


def missing_databases(team: Team) -> Iterator[str]:
    """Give a sentence for each served agent whose `database` file does not exist."""
    for agent in _agents_served(team):
        name = agent.settings.database
        if name and not (team.root / agent.product_path / name).is_file():
            yield f"{join(agent.product_path, name)} is missing, and it is the `database` of {agent.address}."


def local_servers(team: Team) -> dict[str, float]:
    """Map each MCP server in use that has a command to the longest that an agent waits for it.

    A server at a URL is left out: its outage would pass, and must not keep every agent down meanwhile.
    """
    timeouts: dict[str, float] = {}
    for agent in sorted(_agents_served(team), key=lambda agent: agent.settings.tool_timeout):
        for name in agent.mcp_interfaces:
            if not team.config.mcp_interfaces[name].url:
                timeouts[name] = agent.settings.tool_timeout
    return timeouts


def _agents_served(team: Team) -> list[AgentDef]:
    """List the agents that a caller can reach: the top-level ones and their enabled sub-agents."""
    served: dict[str, AgentDef] = {}
    for top in team.agents.values():
        if top.parent_id is None:
            served.update({agent.id: agent for agent in agents_reached(team, top.id)})
    return list(served.values())


async def try_servers(runtime: Runtime, team: Team, servers: dict[str, float]) -> ServerErrors:
    """Start the servers, each with its time limit, and compare their tools with those that agents list."""
    failures: dict[str, str] = {}
    listings: dict[str, list[dict[str, Any]]] = {}

    async def start(name: str) -> None:
        try:
            listings[name] = await list_tools(runtime.services, team, name, servers[name])
        except StudioError as error:
            failures[name] = str(error)

    await asyncio.gather(*map(start, servers))
    unknown_tools = []
    for agent in _agents_served(team):
        for name in agent.mcp_interfaces:
            if name in listings:
                unknown_tools += [f"{agent.path}: {error}" for error in misnamed_tools(agent, name, listings[name])]
    return ServerErrors([failures[name] for name in sorted(failures)], unknown_tools)


def scripted_models(team: Team) -> Iterator[ScriptedModel]:
    """Find the scripted models that a caller could get an answer from."""
    for interface in interfaces_of(team.config, _agents_served(team)):
        if not interface.model:
            warning = f"The model `{interface.name}` is not a real one: {interface.script} has its replies."
            yield ScriptedModel(interface.name, warning)


def stubbed_apis(team: Team) -> Iterator[str]:
    """Give a warning for each API whose stubs a caller could get an answer from."""
    for name in sorted({name for agent in _agents_served(team) for name in agent.api_interfaces}):
        if team.config.api_interfaces[name].stubs is not None:
            yield f"The API `{name}` is not a real one: its `stubs` answer. To call a real one, give --config."


async def failed_imports(runtime: Runtime, team: Team) -> list[str]:
    """Import every flow in use under the project's own Python, and give a sentence for each file that fails."""
    flows = set[FlowDef]().union(*map(flows_of, team.agents.values()))
    edition = runtime.services.flows.edition({flow.folder for flow in flows})
    failures: dict[str, str] = {}
    for flow in sorted(flows, key=lambda flow: (flow.path, flow.line)):
        if flow.path in failures:
            continue
        try:
            await import_standalone(runtime.services, edition, flow, IMPORT_SECONDS)
        except FlowError as error:
            failures[flow.path] = str(error)
    return list(dict.fromkeys(failures.values()))
