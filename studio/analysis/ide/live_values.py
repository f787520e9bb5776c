"""A file's latest text, asked key by key. A form that is being typed in cannot wait for the next snapshot."""

import logging
from collections.abc import Sequence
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
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import Node, is_unset
from studio.util.positions import line_and_column

log = logging.getLogger(__name__)

FieldPath = tuple[str | int, ...]  # a key path, as `studio.analysis.edits.values` takes it


class LiveValues:
    """Reads the values of one file's text by key path."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.record = record_of(path)
        self.document = parsed(path, text)
        self._nodes: dict[FieldPath, Node | None] = {}

    def kind(self, at: FieldPath) -> Kind | None:
        """The type that the key table gives this path."""
        kind: Kind | None = self.record
        for step in at:
            kind = kind_under(kind, step)
        return kind

    def key(self, at: FieldPath) -> Key | None:
        """The key table's entry for this path. None for a list item, and for a value that has keys of its own."""
        parent = self.kind(at[:-1])
        name = at[-1]
        if parent is None or not isinstance(name, str) or isinstance(self.kind(at), ObjectType | Entry):
            return None
        record = record_in(parent)
        return record.keys.get(name) if record else None

    def node(self, at: FieldPath) -> Node | None:
        """The node at this path. It is found as an edit would find it, so that both mean the same by a path."""
        if at not in self._nodes:
            try:
                self._nodes[at], _ = transforms.find(self.document.root, self.record, at)
            except StudioError:
                log.debug("%s has another shape than the path %s expects", self.path, at)
                self._nodes[at] = None
        return self._nodes[at]

    def is_set(self, at: FieldPath) -> bool:
        return not is_unset(self.node(at))

    def written(self, at: FieldPath) -> Any:
        """The value as text, lists and dicts, whether or not it fits the key. None when it is not set."""
        plain = plain_value(self.node(at))
        return self.value(at) if isinstance(plain, dict) and isinstance(self.kind(at), Json) else plain

    def value(self, at: FieldPath) -> Any:
        """The value, read by the key's type. None when it is not set or does not fit."""
        node = self.node(at)
        kind = self.kind(at)
        if node is None or kind is None:
            return None
        value, _ = read_alone(node, kind)
        return value

    def items(self, at: FieldPath) -> list[Node]:
        """The items of a list, with those that an omitted key stands for."""
        try:
            return transforms.as_list(self.node(at), self.kind(at)).items
        except StudioError:
            log.debug("%s has no list at %s", self.path, at)
            return []

    def names(self, at: FieldPath) -> list[str]:
        """The names of a list's entries, in order."""
        kind = self.kind((*at, 0))
        return [str(transforms.entry_name(item, kind) or "") for item in self.items(at)]

    def keys_in(self, at: FieldPath) -> list[str]:
        """The keys of a map. `true` stands for the entry that an edit would write out."""
        try:
            names = transforms.as_mapping(self.node(at), self.kind(at), "").merged()
        except StudioError:
            log.debug("%s has no mapping at %s", self.path, at)
            return []
        holds_records = isinstance(self.kind((*at, "")), ObjectType)
        return [name for name in names if not (holds_records and name.startswith("x-"))]

    def problems_at(self, at: FieldPath, problems: Sequence[Problem]) -> list[Problem]:
        """Those of the Problems that start in this key or its value."""
        node = self.node(at)
        if node is None or not node.end:
            return []
        start = node.start
        if entry := self.document.entry(at):
            key, _ = entry
            start = min(key.start, start)
        end = node.start + len(self.text[node.start : node.end].rstrip())
        first, last = line_and_column(self.text, start), line_and_column(self.text, end)
        return [problem for problem in problems if first <= (problem.line, problem.column) <= last]


def setter_above(project: ProjectSnapshot, agent_id: str, setting: str) -> AgentDef | None:
    """The nearest agent above that hands the setting down."""
    if not SETTINGS.keys[setting].inherited:
        return None
    node = project.nodes.get(agent_id)
    while node and node.place.parent_id:
        node = project.nodes.get(node.place.parent_id)
        if node and setting in node.source.values.get("settings", ()):
            return node.definition
    return None
