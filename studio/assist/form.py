"""An agent, studio.yaml or a skill, described for a generated form.

To change a field, pass its `key_path` to `studio.edits.typed.set_typed` or to a function of `studio.edits.values`.
"""

from typing import Any

from msgspec import Struct

from studio.assist.options import Option, node_at, options_for
from studio.edits.plain import plain_value, read_alone
from studio.edits.trees import short_name
from studio.errors import StudioError
from studio.project.file_keys import record_of
from studio.project.kinds import Either, Entry, Key, Kind, ListOf, MapOf, Record
from studio.project.problems import Problem, line_and_column
from studio.project.snapshot import Project
from studio.project.sources import YamlSource
from studio.project.yaml_tree import Mapping, Node, Scalar, Sequence, follow


class Inherited(Struct, frozen=True):
    """What applies while the key is unset, and the agent above that sets it."""

    value: Any
    agent_id: str
    path: str
    line: int


class FormField(Struct, frozen=True):
    name: str  # the key; for a list's entry, its name
    key_path: tuple[str | int, ...]
    key: Key  # its `kind`, `help`, `default`, `default_text` and `common`
    value: Any  # plain data, with entries as `{"name": …, …}`; None when unset or unreadable
    written: str | None  # a single value as it stands in the file, even one that does not fit
    line: int | None
    problem: Problem | None  # why what is written does not fit
    inherited: Inherited | None
    options: list[Option]  # for a picker; for a list, what an item may be
    children: tuple["FormField", ...]  # a mapping's keys, or the entries of a list or of named interfaces


class Form(Struct, frozen=True):
    path: str
    fields: tuple[FormField, ...]  # in the key table's order
    error: Problem | None  # while there is one, the values are incomplete and no edit can be made


def form_of(project: Project, path: str) -> Form:
    source = project.sources.get(path)
    if not isinstance(source, YamlSource):
        raise StudioError(f"{path} is not an agent, a skill or a config file of this project.")
    unread = (problem for problem in source.problems if problem.code in ("unreadable-file", "limit-exceeded"))
    fields = _Describer(project, source).keys(record_of(path), (), source.document.root, plain_value(source.values))
    return Form(path, fields, source.document.error or next(unread, None))


class _Describer:
    def __init__(self, project: Project, source: YamlSource) -> None:
        self.project, self.source = project, source
        self.node = node_at(project, source.path)

    def keys(self, record: Record, at: tuple[str | int, ...], node: Node | None, values: Any) -> tuple[FormField, ...]:
        values, entries = values if isinstance(values, dict) else {}, _entries(node)
        return tuple(
            self.field(name, (*at, name), key, entries.get(name), values.get(name), values)
            for name, key in record.keys.items()
        )

    def field(
        self, name: str, at: tuple[str | int, ...], key: Key, entry: tuple[Node, Node] | None, value: Any, beside: Any
    ) -> FormField:
        node = follow(entry[1]) if entry else None
        text = self.source.text
        place = line_and_column(text, entry[1].start) if entry and value is None else None
        return FormField(
            name,
            at,
            key,
            value,
            node.value if isinstance(node, Scalar) and not node.unset else None,
            line_and_column(text, entry[0].start)[0] if entry else None,
            next((problem for problem in self.source.problems if (problem.line, problem.column) == place), None),
            self.inherited(name) if key.inherited else None,
            options_for(self.project, self.source.path, key.kind, beside),
            self.children(key.kind, at, node, value),
        )

    def children(self, kind: Kind, at: tuple[str | int, ...], node: Node | None, value: Any) -> tuple[FormField, ...]:
        match kind:
            case Either():
                return self.children(kind.other, at, node, value)
            case Record():
                return self.keys(kind, at, node, value)
            case Entry():
                short = short_name(node, kind.record) if node else None
                options = node.items[1] if short and isinstance(node, Mapping) and len(node.items) == 2 else node
                return self.keys(kind.record, at, options, value)
            case MapOf() if isinstance(value, dict):
                entries, key = _entries(node), Key(kind.value, "")
                return tuple(
                    self.field(name, (*at, name), key, entries[name], item, {}) for name, item in value.items()
                )
            case ListOf(item=Entry()) if isinstance(node, Sequence):
                key = Key(kind.item, "")
                items = ((index, item, read_alone(item, kind.item)[0]) for index, item in enumerate(node.items))
                return tuple(
                    self.field(read["name"], (*at, index), key, (item, item), read, read)
                    for index, item, read in items
                    if read
                )
        return ()

    def inherited(self, name: str) -> Inherited | None:
        above = self.node
        while above and (above := self.project.nodes.get(above.place.parent_id or "")):
            entry = above.source.document.entry(["settings", name])
            if entry and name in above.source.values.get("settings", ()):
                line = line_and_column(above.source.text, entry[0].start)[0]
                return Inherited(above.bequest[name], above.place.id, above.place.path, line)
        return None


def _entries(node: Node | None) -> dict[str, tuple[Scalar, Node]]:
    value = follow(node) if node else None
    return value.merged() if isinstance(value, Mapping) else {}
