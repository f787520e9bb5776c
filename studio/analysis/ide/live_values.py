"""A file's latest text, asked key by key. A form that is being typed in cannot wait for the next snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from studio.analysis.edits.yaml import transforms
from studio.analysis.edits.yaml.nodes import plain_value
from studio.analysis.edits.yaml.transforms import read_alone
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.project.problems import Problem
from studio.project.schema.fields import SETTINGS
from studio.project.schema.file_types import record_of
from studio.project.schema.types import Entry, Json, Key, Kind, ObjectType, kind_under, record_in
from studio.project.snapshot import Project
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import Node, is_unset
from studio.util.positions import line_and_column

FieldPath = tuple[str | int, ...]  # a key path, as `studio.analysis.edits.values` takes it


class LiveValues:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text, self.record = path, text, record_of(path)
        self.document = parsed(path, text)
        self._nodes: dict[FieldPath, Node | None] = {}

    def kind(self, at: FieldPath) -> Kind | None:
        top: Kind | None = self.record
        return reduce(kind_under, at, top)

    def key(self, at: FieldPath) -> Key | None:
        holder = self.kind(at[:-1])
        record = holder and isinstance(at[-1], str) and record_in(holder)
        return record.keys.get(str(at[-1])) if record and not isinstance(self.kind(at), ObjectType | Entry) else None

    def node(self, at: FieldPath) -> Node | None:
        """Found as an edit would find it, so that both mean the same by a path."""

        def note(node: Node | None, kind: Kind | None) -> Node | None:
            self._nodes[at] = node
            return node

        if at not in self._nodes:
            self._nodes[at] = None
            with suppress(StudioError):
                transforms.updated(self.document.root, self.record, at, note)
        return self._nodes[at]

    def is_set(self, at: FieldPath) -> bool:
        return not is_unset(self.node(at))

    def written(self, at: FieldPath) -> Any:
        """As text, lists and dicts, whether or not it fits the key. None when it is not set."""
        said = plain_value(self.node(at))
        return self.value(at) if isinstance(said, dict) and isinstance(self.kind(at), Json) else said

    def value(self, at: FieldPath) -> Any:
        """By the key's type. None when it is not set or does not fit."""
        node, kind = self.node(at), self.kind(at)
        return None if node is None or kind is None else read_alone(node, kind)[0]

    def items(self, at: FieldPath) -> list[Node]:
        """Of a list, with those that an omitted key stands for."""
        try:
            return transforms.as_list(self.node(at), self.kind(at)).items
        except StudioError:
            return []

    def names(self, at: FieldPath) -> list[str]:
        """Of a list's entries, in order."""
        kind = self.kind((*at, 0))
        return [str(transforms.entry_name(item, kind) or "") for item in self.items(at)]

    def keys_in(self, at: FieldPath) -> list[str]:
        """Of a map. `true` stands for the entry that an edit would write out."""
        try:
            names = transforms.as_mapping(self.node(at), self.kind(at), "").merged()
        except StudioError:
            return []
        holds_records = isinstance(self.kind((*at, "")), ObjectType)
        return [name for name in names if not (holds_records and name.startswith("x-"))]

    def problems_at(self, at: FieldPath, problems: Sequence[Problem]) -> list[Problem]:
        entry, node = self.document.entry(at), self.node(at)
        if node is None or not node.end:
            return []
        first = line_and_column(self.text, min(entry[0].start, node.start) if entry else node.start)
        last = line_and_column(self.text, node.start + len(self.text[node.start : node.end].rstrip()))
        return [problem for problem in problems if first <= (problem.line, problem.column) <= last]


def setter_above(project: Project, agent_id: str, setting: str) -> AgentDef | None:
    """The nearest agent above that hands the setting down."""
    node = project.nodes.get(agent_id) if SETTINGS.keys[setting].inherited else None
    while node and (node := project.nodes.get(node.place.parent_id or "")):
        if setting in node.source.values.get("settings", ()):
            return node.definition
    return None
