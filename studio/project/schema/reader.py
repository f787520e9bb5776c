"""Reads a tree by its keys' types. What does not fit is left out and reported."""

import math
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from studio.project.problems import Problem, has_error
from studio.project.schema.entries import read_entry
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Flag,
    Json,
    Kind,
    ListOf,
    MapOf,
    Name,
    Number,
    ObjectType,
    SpannedStr,
    Text,
    describe,
    home_of,
    our_word,
    split_at_commas,
)
from studio.project.yaml.tree import (
    Alias,
    Document,
    Mapping,
    Node,
    Scalar,
    Sequence,
    Value,
    follow,
    is_merge,
    is_unset,
    merge_sources,
)
from studio.util.lazy import lazy_pattern
from studio.util.spelling import did_you_mean, nearest, one_of

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Thousands may be grouped, but only in threes and never after a lone 0, so that `0,500` is not misread.
NUMBER = lazy_pattern(r"[-+]?((\d[\d_]{0,30}|[1-9]\d{0,2}(,\d{3}){1,9})(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_JSON_NUMBER = lazy_pattern(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d{1,2})?|-?\.\d+", re.ASCII)
_NO_BREAK = " It holds a no-break space. Type an ordinary one."
_MAX_PROBLEMS = 200  # in one file; hints are slow, and nobody reads further


def read_document(document: Document, record: ObjectType) -> tuple[dict[str, Any], list[Problem]]:
    """Read the values that are set, and list the Problems.

    A syntax error is the only Problem that is listed, as all others may follow from it.
    """
    reader = _Reader(document)
    root = document.root
    if root is None or is_unset(root):
        root = Mapping(0, 0, [])
    values = reader.read(root, record, "") or {}
    problems = [document.error] if document.error else reader.problems
    return values, problems


class _Reader:
    """Has one method for each kind. It gives the value, None after a Problem of its own, or `_WRONG_TYPE`."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.problems: list[Problem] = []
        self.records: list[ObjectType] = []  # those being read, outermost first

    @property
    def reporting(self) -> bool:
        return len(self.problems) < _MAX_PROBLEMS and not self.document.error

    def report(self, node: Node, code: str, message: str) -> None:
        # Infos stop well before errors do, so that they can never crowd an error out.
        if self.reporting and (code != "no-effect" or len(self.problems) < _MAX_PROBLEMS // 2):
            self.problems.append(self.document.problem(node, code, message))

    def read(self, node: Node, kind: Kind, key: str) -> Any:
        """Read a node as a value of this kind. One that is unset or invalid gives None."""
        value = node.target if type(node) is Alias else node
        if type(value) is Scalar and value.unset:
            return None
        result = _READERS[type(kind)](self, value, kind, key)
        if result is _WRONG_TYPE:
            self.report_wrong_type(node, kind, key)
            return None
        return result

    def report_wrong_type(self, node: Node, kind: Kind, key: str) -> None:
        value = follow(node)
        subject = f"`{key}` takes" if key else "The file must hold"
        found = {Scalar: "a single value", Sequence: "a list", Mapping: "a mapping"}[type(value)]
        advice = ""
        if isinstance(value, Scalar):
            if not isinstance(kind, ListOf | MapOf | ObjectType | Json):
                self.report(node, "wrong-type", f"{subject} {describe(kind)}.")
                return
            if "\xa0" in value.value:
                advice = _NO_BREAK
            elif isinstance(kind, ListOf):
                advice = " Put it in `[ ]`, or on its own line after `- `."
            else:
                advice = " Write `key: value` lines."
        elif isinstance(kind, Text) or (isinstance(kind, Either) and isinstance(kind.scalar, Text)):
            advice = " If this is text, put it in quotes."
        self.report(node, "wrong-type", f"{subject} {describe(kind)}, not {found}.{advice}")

    def text(self, node: Value, kind: Text, key: str) -> Any:
        if not isinstance(node, Scalar):
            return _WRONG_TYPE
        if not kind.pattern:
            return node.value
        if node.value and not re.fullmatch(kind.pattern, node.value):
            return self.report(node, "invalid-value", f"`{key}` takes {kind.expected}.")
        return node.value or None

    def name(self, node: Value, kind: Name, key: str) -> Any:
        if not isinstance(node, Scalar):
            return _WRONG_TYPE
        text = node.value.strip()
        return SpannedStr(text, node.start, node.end) if text else None

    def flag(self, node: Value, kind: Flag, key: str) -> Any:
        return FLAGS.get(node.value.strip().lower(), _WRONG_TYPE) if isinstance(node, Scalar) else _WRONG_TYPE

    def number(self, node: Value, kind: Number, key: str) -> Any:
        text = node.value.strip() if isinstance(node, Scalar) else ""
        if not NUMBER.fullmatch(text):
            return _WRONG_TYPE
        # 1,500 dollars and 100.000 tokens each mean something else in half the world.
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}" if kind.whole else r"\d+,\d{3}", text):
            message = f"`{text}` can be read in two ways. Write it without a separator, or with a point for decimals."
            return self.report(node, "invalid-value", message)
        number = float(text.replace(",", "").replace("_", ""))
        if not math.isfinite(number) or (kind.whole and not number.is_integer()):
            return _WRONG_TYPE
        if number < kind.least or (kind.positive and not number) or (kind.most is not None and number > kind.most):
            return self.report(node, "invalid-value", f"`{key}` takes {describe(kind)}.")
        return int(number) if kind.whole else number

    def choice(self, node: Value, kind: Choice, key: str) -> Any:
        if not isinstance(node, Scalar):
            return _WRONG_TYPE
        word = node.value.strip().lower()
        if word in kind.words:
            return word
        advice = did_you_mean(our_word(kind, word) or word, kind.words)
        return self.report(node, "invalid-value", f"`{key}` takes {describe(kind)}.{advice}")

    def either(self, node: Value, kind: Either, key: str) -> Any:
        chosen = kind.scalar if isinstance(node, Scalar) else kind.other
        if isinstance(chosen, Choice) and isinstance(node, Scalar) and node.value.strip().lower() not in chosen.words:
            return _WRONG_TYPE
        return _READERS[type(chosen)](self, node, chosen, key)

    def list_of(self, node: Value, kind: ListOf, key: str) -> Any:
        if kind.commas and isinstance(node, Scalar):
            return split_at_commas(node.value)
        if kind.command_line and isinstance(node, Scalar):
            return [node.value] if node.value.strip() else []
        if not isinstance(node, Sequence):
            return _WRONG_TYPE
        values = [self.read(item, kind.item, key) for item in node.items]
        return [value for value in values if value is not None]

    def map_of(self, node: Value, kind: MapOf, key: str) -> Any:
        if not isinstance(node, Mapping):
            return _WRONG_TYPE
        values = {}
        holds_records = isinstance(kind.value, ObjectType)
        for name, (name_node, value) in self.entries(node).items():
            if holds_records and name.startswith("x-"):
                continue
            if holds_records and isinstance(value, Scalar) and value.unset:
                value = Mapping(name_node.start, name_node.end, [])
            if kind.needs_values and _is_blank(value):
                self.report(name_node, "missing-key", f"`{name[:80]}` in `{key}` needs a value. Add it after a colon.")
                continue
            read = self.read(value, kind.value, name)
            if read is not None:
                values[name] = read
            elif holds_records:
                values[name] = {}  # a broken entry keeps its name, so that its users are not blamed
        return values

    def json(self, node: Value, kind: Json, key: str) -> Any:
        return _WRONG_TYPE if kind.mapping and not isinstance(node, Mapping) else self.data(node)

    def data(self, written: Node) -> Any:
        """Read free-form data, with plain scalars typed as in JSON."""
        node = follow(written)
        if isinstance(node, Mapping):
            return {name: self.data(value) for name, (_, value) in self.entries(node).items()}
        if isinstance(node, Sequence):
            return [self.data(item) for item in node.items]
        if node.style:
            return node.value
        if node.unset:
            return None
        if _JSON_NUMBER.fullmatch(node.value):
            return int(node.value) if node.value.lstrip("-").isdigit() else float(node.value)
        return {"true": True, "false": False}.get(node.value.lower(), node.value)

    def entry(self, node: Value, kind: Entry, key: str) -> Any:
        if isinstance(node, Scalar):  # most entries are bare names, which need no splitting
            text = node.value.strip()
            return {"name": SpannedStr(text, node.start, node.end)} if text else None
        entry = read_entry(node, kind.record)
        if entry is None:
            return _WRONG_TYPE
        if entry.options is None:
            message = f"Write an entry of `{key}` as `- name`, or with options: `- name: {{option: value}}`."
            return self.report(node, "wrong-type", message)
        values = self.record(entry.options, kind.record, key)
        return values if "name" in values else None

    def record(self, node: Value, kind: ObjectType, key: str) -> Any:
        if not isinstance(node, Mapping):
            return _WRONG_TYPE
        values = {}
        before = len(self.problems)
        entries = self.entries(node)
        self.records.append(kind)
        for name, (name_node, value) in entries.items():
            known = kind.keys.get(name)
            if known is None:
                self.report_unknown_key(name_node, value, kind)
            elif type(known.kind) is ListOf and known.kind.needs_value and _is_blank(value):
                self.report(
                    name_node, "missing-key", f"`{name}` needs a list. Write `[]` for none, or remove it for all."
                )
            elif (read := self.read(value, known.kind, name)) is not None:
                values[name] = read
        self.records.pop()
        for one, other in kind.exclusive:
            if one in values and other in values:
                other_key, _ = entries[other]
                self.report(other_key, "conflicting-keys", f"`{one}` and `{other}` exclude each other. Remove one.")
        # A misspelt or mistyped key has been reported already; calling it missing too would be noise.
        if len(self.problems) == before or not has_error(self.problems[before:]):
            for names in kind.required:
                self.require_one_of(names, values, node, kind)
        return values

    def require_one_of(self, names: tuple[str, ...], values: dict[str, Any], node: Node, record: ObjectType) -> None:
        for name in names:
            if values.get(name) not in (None, "", []):
                return
        title = record.title[0].upper() + record.title[1:]
        self.report(node, "missing-key", f"{title} needs {one_of(names)}. Add it.")

    def report_unknown_key(self, key: Scalar, value: Node, record: ObjectType) -> None:
        name = key.value
        if name.startswith("x-") or not self.reporting:
            return
        if record.allows_others and not nearest(name, record.keys, cutoff=0.8):
            return
        is_switched_off = name in record.ignored_when_off and self.is_off(value)
        if is_switched_off or any(fnmatchcase(name, pattern) for pattern in record.ignored):
            if name == "observability" and self.flag(follow(value), Flag(), name) is False:
                self.report(key, "always-recorded", "Every run is recorded, whatever `observability` says. Remove it.")
            else:
                self.report(key, "no-effect", f"`{name}` has no effect here. You can remove it.")
            return
        home = home_of(name, record)
        if "\xa0" in name:
            advice = _NO_BREAK
        elif name in record.ignored_when_off:
            advice = " Studio does not have that feature. Remove it, or set its `enabled` to `false`."
        elif any(name in outer.keys for outer in self.records[:-1]):
            advice = " It belongs further out: indent it less."
        elif home and home.name == name:
            advice = f" Move it under `{home.under}`."
        elif home:
            where = f", under `{home.under}`" if home.under else ""
            advice = f" Here it is called `{home.name}`{where}."
        else:
            advice = did_you_mean(name, record.keys) or " Remove it, or start it with `x-` to keep it as your own."
        self.report(key, "unknown-key", f"`{name[:80]}` is not a key of {record.title}.{advice}")

    def is_off(self, written: Node) -> bool:
        """Whether the value is `false`, empty, or a mapping with `enabled: false`."""
        node = follow(written)
        if isinstance(node, Mapping) and "enabled" in node.merged():
            return self.flag(follow(node.merged()["enabled"][1]), Flag(), "enabled") is False
        return is_unset(node) or self.flag(node, Flag(), "") is False

    def entries(self, node: Mapping) -> dict[str, tuple[Scalar, Node]]:
        """Give a mapping's keys and values by name, merged ones too, and report keys that are repeated or no text."""
        entries: dict[str, tuple[Scalar, Node]] = {}
        merges = False
        items = iter(node.items)
        for written, value in zip(items, items, strict=False):
            key = written.target if type(written) is Alias else written
            if type(key) is not Scalar:
                self.report(written, "wrong-type", "A key must be a plain name. If this is text, put it in quotes.")
            elif key.value in entries:
                message = f"`{key.value[:80]}` is set twice in this mapping. Remove one, or join them."
                self.report(written, "duplicate-key", message)
            elif key.value == "<<" and is_merge(key):
                merges = True
                for base in merge_sources(value):
                    if isinstance(base, Mapping):
                        self.entries(base)
                    else:
                        self.report(value, "wrong-type", "`<<` takes an alias of a mapping, or a list of them.")
            else:
                entries[key.value] = key, value
        return node.merged() if merges else entries


def _is_blank(node: Node) -> bool:
    value = follow(node)
    return isinstance(value, Scalar) and (value.unset or not value.value.strip())


_WRONG_TYPE = object()  # what a reader gives for a node of the wrong shape
_READERS: dict[type, Callable[[_Reader, Any, Any, str], Any]] = {
    Text: _Reader.text,
    Name: _Reader.name,
    Flag: _Reader.flag,
    Number: _Reader.number,
    Choice: _Reader.choice,
    Either: _Reader.either,
    ListOf: _Reader.list_of,
    MapOf: _Reader.map_of,
    Json: _Reader.json,
    Entry: _Reader.entry,
    ObjectType: _Reader.record,
}
