"""A project as the Explorer shows it. No Qt here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from studio.project.problems import Problem

if TYPE_CHECKING:
    from studio.project.definitions import SubAgentDef
    from studio.project.snapshot import Product, Project

_TEXT_ENDINGS = (".yaml", ".yml", ".md", ".txt", ".py", ".json", ".toml", ".sql", ".csv")


class Subject(NamedTuple):
    """Something to rename, move or delete."""

    kind: Literal["agent", "skill", "product", "file"]
    key: str  # an agent's id, a Data Product's name, or a path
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
    tip: str = ""
    errors: int = 0
    warnings: int = 0
    agent_id: str = ""
    product: str = ""
    points_elsewhere: bool = False  # a linked or missing agent: its file has a row of its own

    @property
    def subject(self) -> Subject | None:
        if self.points_elsewhere:
            return None
        if self.agent_id:
            return Subject("agent", self.agent_id, self.agent_id.rpartition("/")[2])
        if self.product:
            return Subject("product", self.product, self.product)
        return (
            Subject("skill" if self.icon == "skill" else "file", self.path, self.title)
            if self.key == self.path
            else None
        )


def outline(project: "Project", problems: Sequence[Problem]) -> list[Node]:
    return _Outliner(project, problems).roots()


class _Outliner:
    def __init__(self, project: "Project", problems: Sequence[Problem]) -> None:
        self.project = project
        self.problems = problems
        self.counts = Counter((problem.path, problem.severity) for problem in problems)
        self.listed: set[str] = set()

    def roots(self) -> list[Node]:
        products = [self.product(product) for product in self.project.products]
        others = {*self.project.files, *(problem.path for problem in self.problems), *_top_files(self.project.root)}
        paths = sorted(
            others - self.listed - {"."}, key=lambda path: (path != "studio.yaml", "/" in path, path.lower())
        )
        beside = {place.path: place.id for place in self.project.layout.beside.values()}
        files = [self.file(path) for path in paths]
        for node in files:
            if beside.get(node.path) in self.project.nodes:
                node.icon, node.color, node.agent_id = "agent", "agent", beside[node.path]
        top = [node for node in files if "/" not in node.path]
        return [*products, *top, *_group("", "Other files", [node for node in files if "/" in node.path])]

    def product(self, product: "Product") -> Node:
        key = f"product {product.name}"
        skills = [self.file(skill.path, skill.name, "skill", "warning", skill.description) for skill in product.skills]
        children = [
            *map(self.agent, product.agents),
            *_group(key, "Skills", skills),
            *_group(key, "Flows", [self.flow_file(path, product) for path in product.flow_files]),
        ]
        return _sum_up(Node(key, product.name, "product", children=children, starts_open=True, product=product.name))

    def flow_file(self, path: str, product: "Product") -> Node:
        node = self.file(path)
        node.starts_open = True
        node.children = [
            Node(f"{path} {flow.name}", flow.name, "tool", "tool", path, flow.line, tip=flow.docstring)
            for flow in product.flows
            if flow.path == path
        ]
        return node

    def agent(self, id: str) -> Node:
        agent, built, layout = self.project.team.agents[id], self.project.nodes[id], self.project.layout
        place = built.place
        node = self.file(agent.path, agent.name, "agent", "agent", agent.description)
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
        node.children, node.agent_id, node.starts_open = children, id, True
        return _sum_up(node) if children else node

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
        node = Node(path, title or path.rpartition("/")[2], icon, color, path, tip=f"{about[:300]}\n{path}".strip())
        if self.counts:
            node.errors, node.warnings = self.counts.get((path, "error"), 0), self.counts.get((path, "warning"), 0)
        return node


def _group(owner: str, title: str, children: list[Node]) -> list[Node]:
    return [_sum_up(Node(f"{owner} {title}", title, "folder", children=children))] if children else []


def _sum_up(node: Node) -> Node:
    node.errors += sum(child.errors for child in node.children)
    node.warnings += sum(child.warnings for child in node.children)
    return node


def _top_files(root: Path) -> Iterable[str]:
    """README.md, requirements.txt and the like, which no agent names."""
    with suppress(OSError):
        for file in root.iterdir():
            if file.name.endswith(_TEXT_ENDINGS) and not file.name.startswith(".") and file.is_file():
                yield file.name
