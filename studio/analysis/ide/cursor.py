"""What the place of the cursor means, in a text that may be half typed."""

import re
from collections.abc import Iterator

from msgspec import Struct

from studio.analysis.edits.yaml.nodes import plain_value, walk
from studio.analysis.edits.yaml.transforms import entry_name, short_name
from studio.project.dynamic_refs import script_paths
from studio.project.loading.sources import front_matter
from studio.project.model_script import SCRIPT
from studio.project.schema.file_types import is_markdown, record_of
from studio.project.schema.types import Either, Entry, Key, Kind, ListOf, MapOf, ObjectType, kind_under
from studio.project.snapshot import Project
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence

_MARK = "\ue000here"  # stands in for the word at the cursor
_WORD = re.compile(r"[\w./*@+-]*")
_TOP_LEVEL = re.compile(r"^[^\s#-].*", re.MULTILINE)
_BRACKETS = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*)|[\[\]{}]""")


class CursorContext(Struct):
    """Both `record` and `key` are set where either a key or a value may stand, as after `- `."""

    start: int
    end: int
    word: str
    steps: tuple[str, ...] = ()  # the keys that lead here
    record: ObjectType | None = None  # whose keys may stand here
    key: Key | None = None  # whose value may stand here
    kind: Kind | None = None  # of that value; for a list, of its items
    siblings: dict[str, object] = {}  # the nearest mapping's other values
    listed: list[object] = []  # the list's other items
    flow: bool = False
    entry: str = ""  # the name of the list entry whose options hold the cursor
    map_key: bool = False  # a key of the author's choice may stand here


def keys_of(project: Project, path: str) -> ObjectType | None:
    """None for a file without keys, such as a flow or a prompt."""
    if path in script_paths(project):
        return SCRIPT
    if is_markdown(path):
        return record_of(path) if "/Skills/" in path or "/References/" in path else None
    is_yaml = path.lower().endswith((".yaml", ".yml"))
    return record_of(path) if is_yaml and (path in project.sources or "AI/Agents/" in path) else None


def word_at(text: str, offset: int) -> tuple[int, int]:
    before, after = _WORD.match(text[max(offset - 300, 0) : offset][::-1]), _WORD.match(text, offset)
    return offset - (before.end() if before else 0), after.end() if after else offset


def context_at(project: Project, path: str, text: str, offset: int) -> CursorContext | None:
    """None in a comment, in prose, or where the keys are not known."""
    record = keys_of(project, path)
    if is_markdown(path):
        opening, closing = front_matter(text)
        if not opening or offset <= opening.end() or (closing and offset >= closing.start()):
            return None
        text = text[: closing.start() if closing else None]
    start, end = word_at(text, offset)
    if record is None or text[start : start + 1] == "*":
        return None
    for attempt in _repairs(text, start, end):
        document = parsed(path, attempt)
        if not document.error:
            spot = CursorContext(start, end, text[start:end])
            lead = text[text.rfind("\n", 0, start) + 1 : start]
            found = document.root and _Finder(spot, not lead.strip(" -")).find(document.root, record, None)
            if found and not spot.steps:
                spot.siblings = dict.fromkeys(
                    line.partition(":")[0] for line in _TOP_LEVEL.findall(text[:start] + text[end:])
                )
            return spot if found else None
    return None


def _repairs(text: str, start: int, end: int) -> Iterator[str]:
    """The whole text; then, for errors elsewhere or an open bracket, only the cursor's top-level entry up to it."""
    quote = text[start - 1 : start] if text[start - 1 : start] in ("'", '"') else ""
    mark = _MARK + quote * (text[end : end + 1] != quote)
    yield f"{text[:start]}{mark}{text[end:]}"
    yield f"{text[:start]}{mark}: {text[end:]}"
    tops = [found.start() for found in _TOP_LEVEL.finditer(f"{text[:start]}x")]
    before = re.sub(r"(?<![^\s\[{,])\*[\w-]+", "{}", text[tops[-1] if tops else 0 : start])  # its anchor is cut off
    closers = ""
    for sign in _BRACKETS.findall(before):
        closers = closers[1:] if sign in ("]", "}") else {"[": "]", "{": "}"}.get(sign, "") + closers
    for ending in dict.fromkeys(("", closers, ": ")):
        yield f"{before}{_MARK}{quote}{ending}"


def _is_mark(node: Node) -> bool:
    return isinstance(node, Scalar) and node.value == _MARK


class _Finder:
    def __init__(self, spot: CursorContext, opens_line: bool) -> None:
        self.spot = spot
        self.opens_line = opens_line

    def find(self, node: Node, kind: Kind | None, key: Key | None) -> bool:
        spot = self.spot
        if _is_mark(node):
            holder = kind.other if isinstance(kind, Either) else kind
            spot.key, spot.kind = key, kind
            if isinstance(holder, ObjectType) and self.opens_line:
                spot.record, spot.siblings = holder, {}
            elif isinstance(holder, MapOf) and self.opens_line:
                spot.map_key, spot.siblings = True, {}
            return True
        if isinstance(kind, Either):
            fits = isinstance(node, Sequence) == isinstance(kind.other, ListOf)
            kind = kind.other if fits else kind.scalar
        if isinstance(node, Sequence):
            for item in (item for item in node.items if any(map(_is_mark, walk(item)))):
                spot.listed, spot.flow = [plain_value(other) for other in node.items if other is not item], node.flow
                if self.find(item, kind_under(kind, 0), key):
                    return True
        return isinstance(node, Mapping) and self.in_mapping(node, kind, key)

    def in_mapping(self, node: Mapping, kind: Kind | None, key: Key | None) -> bool:
        spot, steps = self.spot, self.spot.steps
        record = kind.record if isinstance(kind, Entry) else kind if isinstance(kind, ObjectType) else None
        name = short_name(node, kind.record) if isinstance(kind, Entry) else None
        if isinstance(kind, Entry):
            spot.entry = str(entry_name(node, kind) or "")
        for name_node, value in node.pairs():
            word = str(plain_value(name_node))
            if not any(map(_is_mark, [name_node, *walk(value)])):
                continue
            spot.siblings = {other: plain_value(item) for other, (_, item) in node.merged().items()}
            spot.flow = node.flow
            if _is_mark(name_node):
                is_name = record and name_node is name and spot.word not in record.keys
                if is_name and not (node.flow and isinstance(value, Scalar)):
                    spot.key, spot.kind = key, kind
                else:
                    spot.record, spot.map_key = record, isinstance(kind, MapOf)
                return record is not None or isinstance(kind, MapOf)
            if name_node is name:
                return self.find(value, record, key)
            spot.steps, spot.listed = (*steps, word), []
            return self.find(value, kind_under(kind, word), record.keys.get(word) if record else key)
        return False
