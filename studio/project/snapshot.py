"""A project at one moment, unsaved buffers included. It never changes; the loader makes a new one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import Struct

from studio.errors import StudioError
from studio.project.definitions import AgentDef, FlowDef, ReferenceFile, Team
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.layout import Layout
from studio.project.loading.resolver import Reference, Symbol, SymbolKey
from studio.project.loading.sources import ConfigSource, Source
from studio.project.problems import Problem, UnknownName, UnknownNameError
from studio.util.spelling import nearest, one_of

Cached = TypeVar("Cached")
_MAX_SHOWN = 8  # names in one message


class SkillFile(Struct, frozen=True):
    """A skill that the agents of a Data Product can list."""

    name: str
    path: str
    description: str


class Product(Struct, frozen=True):
    """A Data Product, or SharedObjects."""

    name: str
    path: str  # empty for the project folder
    shared: bool
    agents: tuple[str, ...]  # the ids of its top-level agents
    flows: tuple[FlowDef, ...]
    flow_files: tuple[str, ...]
    skills: tuple[SkillFile, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ProjectSnapshot:
    """A snapshot of a project: its definitions, the files that they came from, and every name in those."""

    root: Path
    team: Team
    products: tuple[Product, ...]  # by name, SharedObjects last
    nodes: Mapping[str, AgentNode]  # by agent id: `.missing` entries, `.place.evals`, `.source`
    sources: Mapping[str, Source]  # by path
    folders: tuple[str, ...]  # a change in one of these may change the project; "" is its own folder
    layout: Layout
    symbols: Mapping[SymbolKey, Symbol]
    non_agent_references: tuple[Reference, ...]  # those of config files and skills
    problems: tuple[Problem, ...]  # with files and folders as a whole; `studio.analysis.diagnostics.check` gives all
    installed: Mapping[str, str]  # the top-level modules of its .venv, each with `package==version` where known
    _memo: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the files that were read. An OpenAPI file is no source, as it may be too large to edit."""
        apis = []
        for api in self.team.config.api_interfaces.values():
            if api.openapi and api.description:
                apis += [api.openapi, *api.description.other_files]
        return (*self.sources, *apis, *(file.path for file in self.reference_files))

    @property
    def reference_files(self) -> list[ReferenceFile]:
        """The references of all agents that are not Markdown. They are no sources."""
        files: list[ReferenceFile] = []
        for home in self.layout.reference_files:
            files += self.symbols["references", home, "files"].value
        return files

    @property
    def config_sources(self) -> list[ConfigSource]:
        return [source for source in self.sources.values() if type(source) is ConfigSource]

    def cached(self, key: object, make: Callable[[], Cached]) -> Cached:
        """Give what `make` returns, made once for this snapshot and key."""
        if key not in self._memo:
            self._memo[key] = make()
        return cast(Cached, self._memo[key])

    def node_at(self, path: str) -> AgentNode | None:
        """Find the agent whose file that is."""
        return self.cached(AgentNode, lambda: {node.place.path: node for node in self.nodes.values()}).get(path)

    def references(self) -> Iterator[Reference]:
        """Give every name in the project, with its target. One in a skill comes once for each agent that has it."""
        yield from self.non_agent_references
        for node in self.nodes.values():
            yield from node.references

    def unresolved(self) -> Iterator[Reference]:
        """Give the references that have no target."""
        yield from (reference for reference in self.non_agent_references if reference.target is None)
        for node in self.nodes.values():
            yield from node.unresolved

    def find_agent(self, address: str) -> AgentDef:
        """Find the agent that `banking`, `customer_bank/banking` or `banking/credit-card` stands for."""
        agents = self.team.agents
        address = address.strip().replace("\\", "/").strip("/")
        if address in agents:
            return agents[address]
        found = [agent for agent in agents.values() if address in (agent.address, f"{agent.product}/{agent.address}")]
        if len(found) == 1:
            return found[0]
        if found:
            raise StudioError(f"`{address}` is ambiguous. Write {one_of([agent.id for agent in found[:_MAX_SHOWN]])}.")
        if not agents:
            cause = f" {self.problems[0].message}" if self.problems else ""
            raise StudioError(f"There is no agent in {self.root}.{cause}")
        suggestions = [agent.address for agent in agents.values() if agent.name.casefold() == address.casefold()]
        if not suggestions:
            suggestions = nearest(address, [_written_like(address, agent) for agent in agents.values()], 3)
        if suggestions:
            unknown = UnknownName(address, tuple(dict.fromkeys(suggestions))[:_MAX_SHOWN])
            raise UnknownNameError(f"There is no agent `{address}`.{unknown.hint}", unknown)
        top_level = list(dict.fromkeys(agent.address for agent in agents.values() if agent.parent_id is None))
        raise StudioError(f"There is no agent `{address}`. Try {one_of(top_level[:_MAX_SHOWN])}.")


def _written_like(address: str, agent: AgentDef) -> str:
    """Name an agent with its Data Product if the address starts with that, and otherwise without."""
    return agent.id if address.startswith(f"{agent.product}/") else agent.address
