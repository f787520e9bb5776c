"""What the place of the cursor means, in a text that may be half typed.

The word at the cursor is replaced by a mark, and the text is repaired until it parses: `tools: [qu` becomes `tools:
[MARK]`. The tree is then walked beside the key table, down to the mark. That tells which key's value, or which
mapping's key, is being typed: here an item of `tools`.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from studio.analysis.edits.yaml.nodes import plain_value, walk
from studio.analysis.edits.yaml.transforms import container_kind, entry_name, short_name
from studio.project.dynamic_refs import script_paths
from studio.project.loading.sources import front_matter
from studio.project.model_script import SCRIPT
from studio.project.schema.file_types import is_markdown, record_of
from studio.project.schema.types import Either, Entry, Key, Kind, ListOf, MapOf, ObjectType, kind_under
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence
from studio.util.lazy import lazy_pattern

_MARK = "\ue000here"  # stands in for the word at the cursor
_WORD = lazy_pattern(r"[\w./*@+-]*")
_MAX_WORD_LENGTH = 300
_ALIAS = lazy_pattern(r"(?<![^\s\[{,])\*[\w-]+")
_TOP_LEVEL = lazy_pattern(r"^[^\s#-].*", re.MULTILINE)
# Quoted text and comments match too, so that the brackets inside them are skipped.
_BRACKETS = lazy_pattern(r"""(?<![^\s\[{,])(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*)|[\[\]{}]""")


class CursorContext(Struct):
    """What may stand at the cursor, and what stands around it.

    Both `record` and `key` are set where either a key or a value may stand, as after `- `.
    """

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


def keys_of(project: ProjectSnapshot, path: str) -> ObjectType | None:
    """The keys that a file may have. None for a file without keys, such as a flow or a prompt."""
    if path in script_paths(project):
        return SCRIPT
    if is_markdown(path):
        return record_of(path) if "/Skills/" in path or "/References/" in path else None
    is_yaml = path.lower().endswith((".yaml", ".yml"))
    return record_of(path) if is_yaml and (path in project.sources or "AI/Agents/" in path) else None


def word_at(text: str, offset: int) -> tuple[int, int]:
    """The start and end of the word, name or path around an offset."""
    backwards = text[max(offset - _MAX_WORD_LENGTH, 0) : offset][::-1]
    before = _WORD.match(backwards)
    after = _WORD.match(text, offset)
    start = offset - before.end() if before else offset
    end = after.end() if after else offset
    return start, end


def context_at(project: ProjectSnapshot, path: str, text: str, offset: int) -> CursorContext | None:
    """What may stand at the cursor. None in a comment, in prose, or where the keys are not known."""
    record = keys_of(project, path)
    if is_markdown(path):
        opening, closing = front_matter(text)
        if not opening or offset <= opening.end() or (closing and offset >= closing.start()):
            return None
        if closing:
            text = text[: closing.start()]
    start, end = word_at(text, offset)
    if record is None or text.startswith("*", start):  # an alias
        return None
    documents = (parsed(path, repaired) for repaired in _repaired_texts(text, start, end))
    root = next((document.root for document in documents if not document.error), None)
    context = CursorContext(start, end, text[start:end])
    line_before = text[text.rfind("\n", 0, start) + 1 : start]
    finder = _MarkFinder(context, opens_line=not line_before.strip(" -"))
    if root is None or not finder.find(root, record, None):
        return None
    if not context.steps:  # a repair may have cut off the other top-level keys
        lines = _TOP_LEVEL.findall(text[:start] + text[end:])
        context.siblings = dict.fromkeys(line.partition(":")[0] for line in lines)
    return context


def _repaired_texts(text: str, start: int, end: int) -> Iterator[str]:
    """Texts with the mark at the cursor, of which one may parse.

    The whole text comes first. Then, for errors elsewhere or an open bracket, only the cursor's top-level entry up to
    the cursor.
    """
    quote = text[start - 1 : start] if text[start - 1 : start] in ("'", '"') else ""
    mark = _MARK if text.startswith(quote, end) else _MARK + quote
    yield f"{text[:start]}{mark}{text[end:]}"
    yield f"{text[:start]}{mark}: {text[end:]}"
    entry_starts = [match.start() for match in _TOP_LEVEL.finditer(f"{text[:start]}x")]
    entry = text[max(entry_starts, default=0) : start]
    entry = _ALIAS.sub("{}", entry)  # their anchors are cut off
    for ending in dict.fromkeys(("", _closing_brackets(entry), ": ")):
        yield f"{entry}{_MARK}{quote}{ending}"


def _closing_brackets(text: str) -> str:
    """What closes the brackets that the text leaves open."""
    closing = ""
    for token in _BRACKETS.findall(text):
        if token == "[":
            closing = "]" + closing
        elif token == "{":
            closing = "}" + closing
        elif token in ("]", "}"):
            closing = closing[1:]
    return closing


def _is_mark(node: Node) -> bool:
    return isinstance(node, Scalar) and node.value == _MARK


def _holds_mark(node: Node) -> bool:
    return any(map(_is_mark, walk(node)))


class _MarkFinder:
    """Walks a tree down to the mark, and fills in the context on the way."""

    def __init__(self, context: CursorContext, opens_line: bool) -> None:
        self.context = context
        self.opens_line = opens_line  # only indentation and dashes stand before the cursor

    def find(self, node: Node, kind: Kind | None, key: Key | None) -> bool:
        """Whether the mark stands in this node, which is the value of `key`, at a place that can be described."""
        context = self.context
        if _is_mark(node):
            context.key = key
            context.kind = kind
            container = container_kind(kind)
            if self.opens_line and isinstance(container, ObjectType):
                context.record = container
                context.siblings = {}
            elif self.opens_line and isinstance(container, MapOf):
                context.map_key = True
                context.siblings = {}
            return True
        if isinstance(kind, Either):
            fits = isinstance(node, Sequence) == isinstance(kind.other, ListOf)
            kind = kind.other if fits else kind.scalar
        if isinstance(node, Sequence):
            for item in filter(_holds_mark, node.items):
                context.listed = [plain_value(other) for other in node.items if other is not item]
                context.flow = node.flow
                if self.find(item, kind_under(kind, 0), key):
                    return True
        return isinstance(node, Mapping) and self._find_in_mapping(node, kind, key)

    def _find_in_mapping(self, node: Mapping, kind: Kind | None, key: Key | None) -> bool:
        context = self.context
        record = kind if isinstance(kind, ObjectType) else None
        entry_key = None  # the `name` of an entry that is written `name: {options}`
        if isinstance(kind, Entry):
            record = kind.record
            entry_key = short_name(node, record)
            context.entry = str(entry_name(node, kind) or "")
        for key_node, value in node.pairs():
            if not _is_mark(key_node) and not _holds_mark(value):
                continue
            context.siblings = {name: plain_value(item) for name, (_, item) in node.merged().items()}
            context.flow = node.flow
            if _is_mark(key_node):
                may_be_name = record and key_node is entry_key and context.word not in record.keys
                if may_be_name and not (node.flow and isinstance(value, Scalar)):
                    context.key = key
                    context.kind = kind
                else:
                    context.record = record
                    context.map_key = isinstance(kind, MapOf)
                return record is not None or isinstance(kind, MapOf)
            if key_node is entry_key:
                return self.find(value, record, key)
            name = str(plain_value(key_node))
            context.steps = (*context.steps, name)
            context.listed = []
            return self.find(value, kind_under(kind, name), record.keys.get(name) if record else key)
        return False
