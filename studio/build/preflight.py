"""What must hold before a project is served: no errors, every key set, and all that its agents use at hand."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from studio.analysis.diagnostics import check
from studio.errors import StudioError
from studio.models.client import warm_up
from studio.models.options import key_variable
from studio.project.definitions import AgentDef, FlowDef, Team
from studio.project.loading.disk import join
from studio.project.snapshot import Project
from studio.project.uses import agents_reached, flows_of, interfaces_of, variables_of
from studio.runtime.flows.failures import place_of, summary_of
from studio.runtime.flows.library import Edition
from studio.runtime.flows.threads import Job
from studio.runtime.flows.workplace import workplace
from studio.runtime.mcp.tools import list_tools, misnamed_tools
from studio.runtime.turn.engine import Runtime

IMPORT_SECONDS = 120


class NotReady(StudioError):
    """The project cannot be built or served as it is."""

    def __init__(self, headline: str, reasons: list[str]) -> None:
        super().__init__("\n  ".join([headline, *(reason.replace("\n", "\n    ") for reason in reasons)]))
        self.reasons = reasons


def errors_of(project: Project, skipped: tuple[str, ...] = ()) -> list[str]:
    problems = (problem for problem in check(project) if not problem.path.startswith(skipped))
    return [str(problem) for problem in problems if problem.severity == "error"]


def folders_of_tests(project: Project) -> tuple[str, ...]:
    return tuple(f"{node.place.folder}/Evals/" for node in project.nodes.values())


async def make_ready(runtime: Runtime, project: Project) -> None:
    """Raises NotReady with every reason. Afterwards, no first turn waits for an import."""
    reasons = errors_of(project, folders_of_tests(project))
    if not (reasons or project.team.agents):
        reasons = ["It has no agents."]
    team = project.team
    # Flows come first, since importing one may make a database.
    reasons = reasons or [*_unset_keys(runtime, team), *await failed_imports(runtime, team), *missing_databases(team)]
    if not reasons:
        failures, misnamed = await try_servers(runtime, team, local_servers(team))
        reasons = [*failures, *misnamed]
    if reasons:
        raise NotReady("The project cannot be served:", list(map(runtime.services.secrets.mask, reasons)))
    await asyncio.to_thread(warm_up, project.team)
    with runtime.journal.transaction():  # a history that cannot be written is reported now
        pass


def needed_keys(team: Team) -> Iterator[tuple[str, str]]:
    """Each variable that must be set, and what needs it."""
    for interface in interfaces_of(team.config, team.agents.values()):
        variable, required = key_variable(interface)
        if variable and required:
            yield variable, f"the model `{interface.name}`"
    for name in sorted({name for agent in team.agents.values() for name in agent.mcp_interfaces}):
        for variable in variables_of(team.config.mcp_interfaces[name]):
            yield variable, f"the MCP server `{name}`"


def _unset_keys(runtime: Runtime, team: Team) -> Iterator[str]:
    for variable, user in needed_keys(team):
        if runtime.services.secrets.get(variable) is None:
            yield f"{variable} is not set, and {user} needs it. Set it in the environment or in {team.root / '.env'}."


def missing_databases(team: Team) -> Iterator[str]:
    for agent in _agents_served(team):
        if (name := agent.settings.database) and not (team.root / agent.product_path / name).is_file():
            yield f"{join(agent.product_path, name)} is missing, and it is the `database` of {agent.address}."


def local_servers(team: Team) -> dict[str, float]:
    """Each MCP server in use that has a command, with the longest that an agent waits for it.

    One at a URL is never tried out: its outage would pass, and must not keep every agent down meanwhile.
    """
    agents = sorted(_agents_served(team), key=lambda agent: agent.settings.tool_timeout)
    in_use = {name: agent.settings.tool_timeout for agent in agents for name in agent.mcp_interfaces}
    return {name: seconds for name, seconds in in_use.items() if not team.config.mcp_interfaces[name].url}


def _agents_served(team: Team) -> list[AgentDef]:
    tops = (agent for agent in team.agents.values() if agent.parent_id is None)
    return list({agent.id: agent for top in tops for agent in agents_reached(team, top.id)}.values())


async def try_servers(runtime: Runtime, team: Team, servers: dict[str, float]) -> tuple[list[str], list[str]]:
    """Why any of them does not start, and the tools that agents list and the others lack."""
    failures: dict[str, str] = {}
    listings: dict[str, list[dict[str, Any]]] = {}

    async def start(name: str) -> None:
        try:
            listings[name] = await list_tools(runtime.services, team, name, servers[name])
        except StudioError as error:
            failures[name] = str(error)

    await asyncio.gather(*map(start, servers))
    misnamed = [
        f"{agent.path}: {fault}"
        for agent in _agents_served(team)
        for name in agent.mcp_interfaces
        if name in listings
        for fault in misnamed_tools(agent, name, listings[name])
    ]
    return [failures[name] for name in sorted(failures)], misnamed


def scripted_models(team: Team) -> Iterator[tuple[str, str]]:
    """Each one that a caller could get an answer from, with a sentence that says so."""
    for interface in interfaces_of(team.config, _agents_served(team)):
        if not interface.model:
            yield interface.name, f"The model `{interface.name}` is not a real one: {interface.script} has its replies."


async def failed_imports(runtime: Runtime, team: Team) -> list[str]:
    flows = {flow for agent in team.agents.values() for flow in flows_of(agent)}
    edition = runtime.services.library.edition({flow.folder for flow in flows})
    failures: dict[str, str] = {}
    stay = await workplace.enter(team.root, runtime.services.secrets.dotenv)
    try:
        for flow in sorted(flows, key=lambda flow: (flow.path, flow.line)):
            if flow.path not in failures and (cause := await _import_failure(edition, flow, team.root)):
                failures[flow.path] = f"{flow.path} cannot be imported. {cause}"
    finally:
        workplace.leave(stay)
    return list(failures.values())


async def _import_failure(edition: Edition, flow: FlowDef, root: Path) -> str | None:
    def attempt() -> str | None:
        try:
            edition.load(flow)
        except BaseException as error:  # also sys.exit() at the top of a file
            return place_of(error, root) + summary_of(error)
        return None

    try:
        async with asyncio.timeout(IMPORT_SECONDS):
            return await Job(attempt).on(edition.home.submit)
    except TimeoutError:
        return f"It did not finish in {IMPORT_SECONDS} seconds."
