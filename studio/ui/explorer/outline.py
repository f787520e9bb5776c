"""A project as the Explorer shows it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from studio.project.problems import Problem

if TYPE_CHECKING:
    from studio.project.definitions import FlowDef, SubAgentDef
    from studio.project.snapshot import Product, Project


# What can be done to each kind of thing.
VERBS = {
    "agent": ("rename", "move", "duplicate", "delete"),
    "skill": ("rename", "move", "delete"),
    "product": ("rename", "move"),
    "file": ("rename", "delete"),
    "flow": ("rename",),
    "model": ("rename",),
    "mcp": ("rename",),
}


class Subject(NamedTuple):
    """Something to rename, move or delete."""

    kind: Literal["agent", "skill", "product", "file", "flow", "model", "mcp"]
    key: str  # an agent's id, a Data Product's name, or the path of the file that is or defines it
    name: str


class Node(Struct, gc=False):
    key: str
    title: str
    icon: str = "file"
    color: str = "muted"
    path: str = ""  # what a click opens; a group has none
    line: int = 0
    children: Sequence["Node"] = ()
    starts_open: bool = False
    tone: str = "text"
    chip: str = ""
    detail: str = ""
    tip: str = ""
    agent_id: str = ""
    product: str = ""
    folder: str = ""  # of that Data Product
    points_elsewhere: bool = False  # a linked or missing agent: its file has a row of its own

    @property
    def subject(self) -> Subject | None:
        if self.points_elsewhere:
            return None
        if self.agent_id:
            return Subject("agent", self.agent_id, self.agent_id.rpartition("/")[2])
        if self.product:
            return Subject("product", self.product, self.product)
        if self.icon == "tool":
            return Subject("flow", self.path, self.title)
        return (
            Subject("skill" if self.icon == "skill" else "file", self.path, self.title)
            if self.key == self.path
            else None
        )


class _Team(NamedTuple):
    source: object  # all that its rows show
    node: Node
    paths: set[str]  # the files that have a row in it


def _team_sources(project: "Project") -> dict[str, list[object]]:
    layout, nodes, teams = project.layout, project.nodes, dict[str, list[object]]()
    by_home: dict[str, list[object]] = {}
    for node in nodes.values():
        place, entries = node.place, node.definition.sub_agents
        if place.parent_id is None:
            documents = layout.skills.get(f"{place.home}/Skills"), layout.references.get(place.home)
            teams[place.id] = by_home[place.home] = [documents]
        links = entries and [nodes[entry.agent_id].place.path for entry in entries if entry.lu]
        by_home[place.home].append((place, entries, links, node.missing))
    return teams


class ProjectOutline:
    """Most keystrokes change no row, so the rows are made again only when what they show has changed."""

    def __init__(self) -> None:
        self.roots: list[Node] = []
        self._made_from: object = None
        self._teams: dict[str, _Team] = {}  # by top-level agent
        self._chains: dict[str, tuple[Node, ...]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._descriptions: list[str] = []

    def follow(self, project: "Project", problems: Sequence[Problem], files: Iterable[str]) -> bool:
        """Whether any row, count or tip has changed."""
        before = self.roots, self._counts, self._descriptions
        paths = {*project.sources, *(problem.path for problem in problems), *files} - {"."}
        sources = _team_sources(project)
        if (made_from := (project.products, paths, sources, project.layout.beside)) != self._made_from:
            kept = {top: team for top, team in self._teams.items() if team.source == sources.get(top)}
            outliner = _Outliner(project)
            self._teams = {top: kept.get(top) or outliner.team(top, source) for top, source in sources.items()}
            self._made_from, self.roots, self._chains = made_from, outliner.roots(self._teams, paths), {}
            self._index(self.roots, ())
        self._counts = Counter((node.key, one.severity) for one in problems for node in self.chain_to(one.path))
        self._descriptions = [agent.description for agent in project.team.agents.values()]
        return self.roots is not before[0] or (self._counts, self._descriptions) != before[1:]

    def chain_to(self, path: str) -> tuple[Node, ...]:
        """The row of a file, or of a Data Product's folder, after those above it."""
        return self._chains.get(path, ())

    def count(self, node: Node, severity: str) -> int:
        """Of the Problems in it and below it."""
        return self._counts.get((node.key, severity), 0)

    def _index(self, nodes: Sequence[Node], above: tuple[Node, ...]) -> None:
        for node in nodes:
            chain = (*above, node)
            if (node.path or node.product) and not node.points_elsewhere:
                self._chains.setdefault(node.path or node.folder, chain)
            if node.children:
                self._index(node.children, chain)


def all_nodes(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.children:
            yield from all_nodes(node.children)


def tip_of(node: Node, project: "Project") -> str:
    """An agent's description is not in its row, or each key in it would make all rows again."""
    if node.agent_id and not node.tip:
        return _tip(project.team.agents[node.agent_id].description, node.path)
    return node.tip or node.path


def _tip(about: str, path: str) -> str:
    return f"{about[:300]}\n{path}".strip()


class _Outliner:
    def __init__(self, project: "Project") -> None:
        self.project = project
        self.listed: set[str] = set()

    def team(self, top: str, source: object) -> _Team:
        self.listed = set()
        return _Team(source, self.agent(top), self.listed)

    def roots(self, teams: dict[str, _Team], known: set[str]) -> list[Node]:
        self.listed = set().union(*(team.paths for team in teams.values()))
        products = [self.product(product, teams) for product in self.project.products]
        paths = sorted(known - self.listed, key=lambda path: (path != "studio.yaml", "/" in path, path.lower()))
        beside = {place.path: place.id for place in self.project.layout.beside.values()}
        files = [self.file(path) for path in paths]
        for node in files:
            node.detail = node.path.rpartition("/")[0]
            if beside.get(node.path) in self.project.nodes:
                node.icon, node.color, node.agent_id = "agent", "agent", beside[node.path]
        top = [node for node in files if "/" not in node.path]
        return [*products, *top, *_group("", "Other files", [node for node in files if "/" in node.path])]

    def product(self, product: "Product", teams: dict[str, _Team]) -> Node:
        key = f"product {product.name}"
        skills = [self.file(skill.path, skill.name, "skill", "warning", skill.description) for skill in product.skills]
        flows = {path: list(its) for path, its in groupby(product.flows, attrgetter("path"))}
        children = [
            *(teams[top].node for top in product.agents),
            *_group(key, "Skills", skills),
            *_group(key, "Flows", [self.flow_file(path, flows.get(path, ())) for path in product.flow_files]),
        ]
        self.listed.add(product.path)
        return Node(
            key, product.name, "product", children=children, starts_open=True, product=product.name, folder=product.path
        )

    def flow_file(self, path: str, flows: Sequence["FlowDef"]) -> Node:
        node = self.file(path)
        node.starts_open = True
        node.children = [
            Node(f"{path} {flow.name}", flow.name, "tool", "tool", path, flow.line, tip=flow.docstring)
            for flow in flows
        ]
        return node

    def agent(self, id: str) -> Node:
        built, layout = self.project.nodes[id], self.project.layout
        agent, place = built.definition, built.place
        node = self.file(agent.path, agent.name, "agent", "agent")
        node.agent_id, node.starts_open = id, True
        if agent.parent_id and not (agent.sub_agents or place.children or built.missing or place.evals):
            return node
        children = [self.sub_agent(node.key, id, entry) for entry in agent.sub_agents]
        shown = {entry.agent_id for entry in agent.sub_agents}
        children += [self.agent(child) for name in place.children if (child := f"{id}/{name}") not in shown]
        for missing in built.missing:
            absent = Node(f"{id} lacks {missing}", missing.name, "agent", "error", agent.path, missing.line)
            absent.tone, absent.chip, absent.points_elsewhere = "error", "missing", True
            children.append(absent)
        if agent.parent_id is None:
            skills = layout.skills.get(f"{place.home}/Skills", {})
            references = layout.references.get(place.home, ())
            children += _group(
                id, "Skills", [self.file(path, name, "skill", "warning") for name, path in skills.items()]
            )
            children += _group(id, "References", [self.file(path, icon="reference") for path in references])
        if place.evals:
            children += _group(id, "Tests", [self.file(path) for path in place.evals])
        node.children = children
        return node

    def sub_agent(self, parent_key: str, parent_id: str, entry: "SubAgentDef") -> Node:
        agent = self.project.team.agents[entry.agent_id]
        chips = []
        if entry.lu is None and entry.agent_id == f"{parent_id}/{agent.name}":
            node = self.agent(entry.agent_id)
        else:  # not unfolded here, because links may form a cycle
            node = Node(f"{parent_key} link {agent.id}", entry.name, "agent", "agent", agent.path, agent_id=agent.id)
            node.points_elsewhere, node.tip = True, agent.id
            chips.append("linked")
        if not entry.enabled:
            node.tone = node.color = "muted"
            chips.append("off")
        elif entry.invoke != "both":
            chips.append(entry.invoke)
        node.chip = " · ".join(chips)
        return node

    def file(self, path: str, title: str = "", icon: str = "file", color: str = "muted", about: str = "") -> Node:
        self.listed.add(path)
        return Node(path, title or path.rpartition("/")[2], icon, color, path, tip=about and _tip(about, path))


def _group(owner: str, title: str, children: list[Node]) -> list[Node]:
    return [Node(f"{owner} {title}", title, "folder", children=children)] if children else []


def root_of(project: "Project", agent_id: str) -> str:
    """The id of the top-level agent above an agent, or its own."""
    agents = project.team.agents
    while (above := agents[agent_id].parent_id) in agents:
        agent_id = str(above)
    return agent_id
