"""Where a turn's definitions come from."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from studio.analysis.diagnostics import blocking
from studio.core.records import CODE_PREFIX
from studio.errors import StudioError
from studio.project.definitions import AgentDef, Team
from studio.project.loading.loader import ProjectLoader
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached, flows_of
from studio.runtime.turn.spellings import Spellings, spellings_of

_SHOWN_PROBLEMS = 5


class ResolvedAgent(Struct, frozen=True):
    """An agent with all that its turn reads, taken at one moment."""

    team: Team
    agent: AgentDef
    flow_folders: frozenset[str] = frozenset()
    blocking_error: str | None = None  # the errors that keep it from running
    spellings: Spellings = {}


class TeamSource(Protocol):
    """Gives a runtime its agents, from a project's files or from Python code."""

    def team(self) -> Team: ...

    def resolve(self, agent: str) -> ResolvedAgent:
        """Find an agent by id or address. Raises StudioError when there is no such agent."""

    def owns(self, agent_id: str) -> bool:
        """Whether a stored task of that agent is this runtime's to start."""


class ProjectFiles:
    """The agents of a project's files, as they are at each call."""

    def __init__(self, root: Path, config_file: Path | None) -> None:
        self._loader = ProjectLoader(root, config_file)
        # One attribute, so that threads always see a snapshot with its own agents.
        self._cache: tuple[ProjectSnapshot | None, dict[str, ResolvedAgent]] = (None, {})

    def project(self) -> ProjectSnapshot:
        return self._loader.load()

    def team(self) -> Team:
        return self.project().team

    def resolve(self, agent: str) -> ResolvedAgent:
        if not self.owns(agent):
            raise StudioError("That agent is defined in code, so only its own program can run it.")
        project = self.project()
        cached_project, resolved = self._cache
        if cached_project is not project:
            resolved = {}
            self._cache = (project, resolved)
        if agent not in resolved:
            resolved[agent] = _resolve(project, agent)
        return resolved[agent]

    def owns(self, agent_id: str) -> bool:
        return not agent_id.startswith(CODE_PREFIX)


def _resolve(project: ProjectSnapshot, id_or_address: str) -> ResolvedAgent:
    agent = project.team.agents.get(id_or_address) or project.find_agent(id_or_address)
    reached = list(agents_reached(project.team, agent.id))
    folders: set[str] = set()
    for member in reached:
        folders.update(flow.folder for flow in flows_of(member))
    return ResolvedAgent(
        team=project.team,
        agent=agent,
        flow_folders=frozenset(folders),
        blocking_error=_blocking_error(project, agent),
        spellings=spellings_of(reached),
    )


def _blocking_error(project: ProjectSnapshot, agent: AgentDef) -> str | None:
    """Describe the Problems that keep the agent from running, if there are any."""
    problems = blocking(project, agent.id)
    if not problems:
        return None
    lines = [f"{problem.path}:{problem.line}:{problem.column}: {problem.message}" for problem in problems]
    if len(lines) > _SHOWN_PROBLEMS:
        lines[_SHOWN_PROBLEMS:] = [f"…and {len(lines) - _SHOWN_PROBLEMS} more."]
    return "\n".join([f"{agent.name} cannot run until these Problems are mended:", *lines])
