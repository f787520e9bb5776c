"""Where a turn's definitions come from."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from studio.analysis.diagnostics import blocking
from studio.core.records import CODE_PREFIX
from studio.errors import StudioError
from studio.project.definitions import AgentDef, Team
from studio.project.loading.loader import ProjectLoader
from studio.project.snapshot import Project
from studio.project.uses import agents_reached, flows_of
from studio.runtime.turn.spellings import Spellings, spellings_of

_SHOWN_PROBLEMS = 5


class ResolvedAgent(Struct, frozen=True):
    """All that a turn reads, taken at one moment."""

    team: Team
    agent: AgentDef
    flow_folders: frozenset[str] = frozenset()
    blocking_error: str | None = None  # the errors that keep it from running
    spellings: Spellings = {}


class TeamSource(Protocol):
    def team(self) -> Team: ...

    def resolve(self, agent: str) -> ResolvedAgent:
        """By id or address. Raises StudioError when there is no such agent."""

    def owns(self, agent_id: str) -> bool:
        """Whether a stored task of that agent is this runtime's to start."""


class ProjectFiles:
    def __init__(self, root: Path, config_file: Path | None) -> None:
        self._loader = ProjectLoader(root, config_file)
        self._known: tuple[Project | None, dict[str, ResolvedAgent]] = (None, {})

    def project(self) -> Project:
        return self._loader.load()

    def team(self) -> Team:
        return self.project().team

    def resolve(self, agent: str) -> ResolvedAgent:
        if not self.owns(agent):
            raise StudioError("That agent is defined in code, so only its own program can run it.")
        project = self.project()
        known_project, starts = self._known
        if known_project is not project:
            starts = {}
            self._known = (project, starts)
        if agent not in starts:
            found = project.team.agents.get(agent) or project.find_agent(agent)
            reached = list(agents_reached(project.team, found.id))
            folders = frozenset(flow.folder for each in reached for flow in flows_of(each))
            starts[agent] = ResolvedAgent(
                project.team, found, folders, _blocking_error(project, found), spellings_of(reached)
            )
        return starts[agent]

    def owns(self, agent_id: str) -> bool:
        return not agent_id.startswith(CODE_PREFIX)


def _blocking_error(project: Project, agent: AgentDef) -> str | None:
    problems = blocking(project, agent.id)
    lines = [f"{problem.path}:{problem.line}:{problem.column}: {problem.message}" for problem in problems]
    if len(lines) > _SHOWN_PROBLEMS:
        lines[_SHOWN_PROBLEMS:] = [f"…and {len(lines) - _SHOWN_PROBLEMS} more."]
    return "\n".join([f"{agent.name} cannot run until these Problems are mended:", *lines]) if lines else None
