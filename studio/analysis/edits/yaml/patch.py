"""Makes a YAML text say what a changed copy of its tree says, and touches nothing else.

In the copy, an untouched node is the very same object. A changed one keeps the range of the one that it replaces.
The result is read back before it is given out, so an edit is either right or refused.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from msgspec.structs import replace

from studio.analysis.edits.yaml.writer import Writer, entries_of, inline, is_block
from studio.project.yaml.tree import Alias, Mapping, Node, Scalar, Sequence
from studio.util.positions import line_end

Span = tuple[int, int, str]  # start, end and the new text
_Entry = tuple[Node | None, Node]
_TO_DASH = re.compile(r"(?:\s|#.*+|[&!]\S*+)*+(?=-)")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")


def walk(node: Node, skipped: Container[int] = ()) -> Iterator[Node]:
    """Aliases are not followed. The nodes whose ids are `skipped` are left out, with all that is in them."""
    waiting = [node]
    while waiting:
        if id(node := waiting.pop()) not in skipped:
            yield node
            if type(node) is Mapping or type(node) is Sequence:
                waiting += reversed(node.items)


def plain_value(node: Node | None) -> object:
    """Plain dicts, lists and text, with aliases and merges applied."""
    value = node.target if isinstance(node, Alias) else node
    if isinstance(value, Scalar):
        return None if value.unset else value.value
    if isinstance(value, Mapping):
        return {name: plain_value(item) for name, (_, item) in value.merged().items()}
    return None if value is None else [plain_value(item) for item in value.items]


def same_value(one: Node, other: Node) -> bool:
    """Whether their `meaning` is equal. That is made only for the parts that are written differently."""
    if type(one) is Sequence and type(other) is Sequence:
        return len(one.items) == len(other.items) and all(map(same_value, one.items, other.items))
    if type(one) is Mapping and type(other) is Mapping and len(one.items) == len(other.items):
        keys, values = (one.items[::2], other.items[::2]), (one.items[1::2], other.items[1::2])
        if one is other or (all(map(_written_alike, *keys)) and all(map(same_value, *values))):
            return True
    return _written_alike(one, other) or plain_value(one) == plain_value(other)


def _written_alike(one: Node, other: Node) -> bool:
    return type(one) is Scalar and type(other) is Scalar and one.value == other.value and one.style == other.style


def spliced(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    parts = []
    for first, last, new in sorted(spans, key=lambda span: span[:2]):
        parts += [text[start:first], new]
        start = max(start, last)
    return "".join(parts) + text[start:end]


def attempts(text: str, root: Node | None, wanted: Node, hard: bool) -> Iterator[str]:
    """Texts that should read as `wanted`, the most careful first. The text ends with a line end.

    A block of text can swallow the comments after it, and a moved alias can get ahead of its anchor.
    With `hard`, the last attempts give up some layout to get round that.
    """
    step = re.search(r"^( *)[^\s#-].*:[ \t]*(?: #.*)?\n(?: *(?:#.*)?\n)*+\1( +)[^\s#-]", text, re.MULTILINE)
    dash = re.search(r"^( *)[^\s#-].*:[ \t]*(?: #.*)?\n(?: *(?:#.*)?\n)*+\1( *)- ", text, re.MULTILINE)
    size = len(step[2]) if step else len(dash[2]) if dash and dash[2] else 2
    writer = Writer(size, len(dash[2]) if dash else size)
    ways = [(True, True, True), (True, True, False), (False, True, True), (False, True, False), (False, False, False)]
    for blocks, careful, spaced in ways if hard else ways[:1]:
        editor = _Editor(text, root, replace(writer, blocks=blocks), careful, spaced)
        spans = editor.document(wanted)
        if editor.lost_anchors:
            spans = editor.document(_detached(wanted, editor.lost_anchors))
        yield spliced(text, spans)


def with_last_block_closed(text: str, root: Node | None) -> str:
    """With a last line end. A block of text that ends the file is told to leave it out, so that it reads the same."""
    if text[-1:] in ("", "\n"):
        return text
    *_, last = walk(root) if root else [None]
    if isinstance(last, Scalar) and last.style in ("|", ">") and last.end == len(text) and last.value[-1:] != "\n":
        text = text[: last.start] + re.sub(r"([|>])[+-]?(\d?)[+-]?", r"\1\2-", text[last.start :], count=1)
    return f"{text}\n"


def _untouched(old: Node | None, new: Node) -> Iterator[int]:
    """The ids of the lists and mappings that stay as they are, in the same parent. No edit has to look into them."""
    if isinstance(old, Mapping | Sequence) and isinstance(new, Mapping | Sequence):
        olds = {item.start: item for item in old.items if type(item) is Mapping or type(item) is Sequence}
        for item in new.items:
            if (before := olds.get(item.start)) is item:
                yield id(item)
            elif before is not None:
                yield from _untouched(before, item)


def _copied(node: Node) -> Node:
    """It stands nowhere in the text."""
    if isinstance(node, Mapping | Sequence):
        return replace(node, start=0, end=0, items=[_copied(item) for item in node.items])
    return replace(node, start=0, end=0)


def _detached(node: Node, lost: set[int]) -> Node:
    """Each alias of a changed anchor becomes a copy of what it stood for."""
    if isinstance(node, Alias) and id(node.target) in lost:
        return replace(_copied(_detached(node.target, lost)), start=node.start, end=node.end)
    if isinstance(node, Mapping | Sequence):
        items = [_detached(item, lost) for item in node.items]
        if any(new is not old for new, old in zip(items, node.items, strict=True)):
            return replace(node, items=items)
    return node


def _origin(entry: _Entry) -> tuple[int, int]:
    first = entry[0] or entry[1]
    return first.start, first.end


class _Editor:
    def __init__(self, text: str, root: Node | None, writer: Writer, careful: bool, spaced: bool) -> None:
        self.text, self.root, self.writer = text, root, writer
        self.careful = careful  # moved entries keep their lines, and left-over comments their indentation
        self.spaced = spaced  # blank lines between entries are looked after; a `|+` block would take them for its own
        self.kept: Counter[tuple[int, int]] = Counter()  # the entries that are still wanted, in whatever form
        self.lost_anchors: set[int] = set()
        self.whole: set[tuple[int, int]] = set()  # the entries that are wanted once, as they are, here or elsewhere
        self.heads: dict[tuple[int, int], tuple[int, _Entry]] = {}  # each block entry's key or dash, by origin

    def document(self, wanted: Node) -> list[Span]:
        root, text = self.root, self.text
        untouched = set(_untouched(root, wanted))
        for node in walk(root, untouched) if root else ():
            at = node.start
            for entry in entries_of(node) if is_block(node) else ():
                dash = None if entry[0] else _TO_DASH.match(text, at)
                origin = _origin(entry)
                self.heads[origin] = dash.end() if dash else origin[0], entry
                at = entry[1].end
        entries = [entry for node in walk(wanted, untouched) if is_block(node) for entry in entries_of(node)]
        origins = list(map(_origin, entries))
        self.kept = Counter(origins)
        self.whole = {
            origin
            for origin, entry in zip(origins, entries, strict=True)
            if self.careful and (old := self.heads.get(origin)) and self.kept[origin] == 1
            if old[1][0] is entry[0] and old[1][1] is entry[1]
        }
        if isinstance(root, Mapping | Sequence):
            return list(self.inside(root, wanted))
        end = root.start if root and text[root.start :].startswith("...") else len(text)
        spans = [(root.start, root.end, "")] if root else []
        return [*spans, (end, end, f"{self.writer.lines(wanted, 0)[1:]}\n")]

    def lose(self, nodes: Iterable[Node]) -> None:
        self.lost_anchors.update(id(node) for node in nodes if not isinstance(node, Alias) and node.anchor)

    def inside(self, old: Mapping | Sequence, new: Node) -> Iterator[Span]:
        self.lose([old] if self.careful else walk(old))
        yield from self.flow(old, new) if old.flow else self.block(old, new)

    def entry(self, old: _Entry, new: _Entry, flow: bool) -> Iterator[Span]:
        (key, value), (new_key, new_value) = old, new
        if key and new_key and key is not new_key:
            self.lose(walk(key))
            yield key.start, key.end, inline(new_key, flow, key.style if isinstance(key, Scalar) else "")
        if value is new_value:
            return
        both = isinstance(value, Mapping | Sequence) and type(value) is type(new_value)
        if both and isinstance(value, Mapping | Sequence) and entries_of(new_value) and (value.items or flow):
            yield from self.inside(value, new_value)
            return
        self.lose(walk(value))
        style = value.style if isinstance(value, Scalar) else ""
        if not flow:
            yield self.replace(old, new_value, style)
        elif key and value.start == value.end:
            yield key.end, value.end, f": {inline(new_value, True)}"
        else:
            yield value.start, value.end, inline(new_value, True, style)

    def replace(self, old: _Entry, new: Node, style: str) -> Span:
        (key, value), text = old, self.text
        head = self.heads[_origin(old)][0]
        indent, end = self.column(head), self.end_of(value)
        lead = text.find(":", key.end) + 1 if key else head + 1
        writer, gap = self.writer, text[lead : value.start]
        in_block = style in ("|", ">")
        if in_block and key and (body := re.search(r"\n( +)\S", text[value.start : end])):
            writer = replace(writer, step=len(body[1]) - indent)
        written = writer.after_key(new, indent, style) if key else writer.after_dash(new, indent, style)
        if key and is_block(new):
            written = f"\n{self.children(new, indent)[:-1]}"
        simple = value.start < value.end and not in_block and not is_block(value)
        if simple and "\n" not in written and not self.comments(value, value.start, end):
            return value.start, end, written.lstrip(" ")
        # Comments stay: the first line's at its end, and the others on lines of their own.
        end = line_end(self.text, end)
        comments = self.comments(value, lead, end)
        first = comments.pop(0)[1] if comments and comments[0][0] < line_end(self.text, lead) else ""
        header, newline, rest = written.partition("\n")
        if not key and "\n" not in gap and not newline:
            header = (gap or " ") + header.lstrip(" ")
        below = "".join(f"\n{self.comment_line(at, remark, indent)}" for at, remark in comments)
        return lead, end, header + first + (below + newline + rest if is_block(new) else newline + rest + below)

    def entries(self, olds: list[_Entry], news: list[_Entry]) -> Iterator[Span]:
        """Of a block, where each stays in its place."""
        for old, new in zip(olds, news, strict=True):
            if old[0] is not new[0] or old[1] is not new[1]:
                yield from self.entry(old, new, False)

    def block(self, old: Mapping | Sequence, new: Node) -> Iterator[Span]:
        olds, news = entries_of(old), entries_of(new)
        old_origins, new_origins = list(map(_origin, olds)), list(map(_origin, news))
        if old_origins == new_origins:
            yield from self.entries(olds, news)
            return
        heads = [self.heads[origin][0] for origin in old_origins]
        ends = [line_end(self.text, self.end_of(value)) + 1 for _, value in olds]
        indent = self.column(heads[0])
        gaps = [
            bool(re.search(r"\n *\n", self.text[end - 1 : head])) for end, head in zip(ends, heads[1:], strict=False)
        ]
        blank = "\n" * (self.spaced and sum(gaps) * 2 > len(gaps))
        matcher = SequenceMatcher(None, old_origins, new_origins, autojunk=False)
        # The first key of a list item shares its line with the dash.
        shares_line = bool(self.text[heads[0] - indent : heads[0]].strip())
        for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
            if tag == "equal":
                yield from self.entries(olds[start:stop], news[new_start:new_stop])
                continue
            added = [self.written(entry, indent) for entry in news[new_start:new_stop]]
            for entry in olds[start:stop]:
                if _origin(entry) not in self.whole:
                    self.lose(node for part in entry if part for node in walk(part))
            if start == 0 and shares_line:
                until = heads[stop] if stop < len(olds) else ends[-1]
                kept = self.comments(old, heads[0], until)
                lines = "".join(added) + "".join(f"{self.comment_line(*remark, indent)}\n" for remark in kept)
                yield heads[0], until, (lines + " " * indent * (stop < len(olds))).lstrip(" ")
                continue
            for index in range(start, stop):
                yield self.removal(olds[index], ends[index], bool(added))
            if added and start < stop:
                yield heads[start] - indent, heads[start] - indent, blank.join(added)
            elif added and start:
                at = self.past_comments(ends[start - 1], indent)
                yield at, at if self.spaced else self.past_blanks(at), "".join(blank + lines for lines in added)
            elif added:
                at = self.comments_above(heads[0])
                yield at, at, "".join(lines + blank for lines in added)

    def removal(self, entry: _Entry, end: int, refilled: bool) -> Span:
        text, head = self.text, self.heads[_origin(entry)][0]
        indent = self.column(head)
        moves = _origin(entry) in self.whole
        start = self.comments_above(head) if moves else head - indent
        own_lines = [] if moves else self.comments(entry[1], head, end)
        # A comment at the end of a line goes with that line.
        own_lines = [pair for pair in own_lines if text[pair[0] - 1] == "\n" or _origin(entry) in self.kept]
        kept = "".join(f"{self.comment_line(at, remark, indent)}\n" for at, remark in own_lines)
        if not self.spaced:
            end = self.past_blanks(end)
        elif not kept and not refilled:  # one blank line is enough where two would meet
            if text[end : end + 1] == "\n" and (start == 0 or text[:start].endswith(("\n\n", ":\n"))):
                end += 1
            elif end == len(text) and text[:start].endswith("\n\n"):
                start -= 1
        return start, end, kept

    def written(self, entry: _Entry, indent: int) -> str:
        """Whole lines. An entry that only moves keeps its own, with its comments."""
        key, value = entry
        if _origin(entry) not in self.whole:
            if key and is_block(value):
                return f"{' ' * indent}{inline(key)}:\n{self.children(value, indent)}"
            return f"{' ' * indent}{self.writer.entry(key, value, indent)}\n"
        head = self.heads[_origin(entry)][0]
        column = self.column(head)
        lines = self.text[self.comments_above(head) : head - column] + " " * column
        lines += self.text[head : line_end(self.text, self.end_of(entry[1])) + 1]
        return re.sub(rf"(?m)^ {{0,{column}}}(?=.)", " " * indent, lines)

    def children(self, node: Node, indent: int) -> str:
        step = self.writer.step if isinstance(node, Mapping) else self.writer.list_step
        return "".join(self.written(entry, indent + step) for entry in entries_of(node))

    def flow(self, old: Mapping | Sequence, new: Node) -> Iterator[Span]:
        text, olds, news = self.text, entries_of(old), entries_of(new)
        properties = _PROPERTIES.match(text, old.start)
        opening = properties.end() if properties else old.start
        if text[opening] not in "[{" or (olds and _origin(olds[0])[0] == opening):  # `[a: b]` has no braces
            if list(map(_origin, news)) == list(map(_origin, olds)):
                yield from self.entry(olds[0], news[0], True)
            else:
                self.lose(walk(old))
                yield old.start, old.end, inline(new, True)[1:-1] if len(news) == 1 else inline(new, True)
            return
        starts = [_origin(entry)[0] for entry in olds]
        ends = [value.end for _, value in olds]
        gaps = [text[end:start] for end, start in zip([opening + 1, *ends], [*starts, old.end - 1], strict=True)]
        spaces = [gap[len(gap.rstrip()) :] for gap in gaps]
        usual = spaces[1] if len(olds) > 1 else spaces[0] if "\n" in spaces[0] else " "
        places = {_origin(entry): index for index, entry in enumerate(olds)}
        parts = [gaps[0]]
        for number, (key, value) in enumerate(news, 1):
            index, remark, space = places.pop(_origin((key, value)), None), "", usual
            if index is None:
                parts.append(f"{inline(key, True)}: {inline(value, True)}" if key else inline(value, True))
            else:
                parts.append(spliced(text, self.entry(olds[index], (key, value), True), starts[index], ends[index]))
                remark = re.sub(r"\A\s*,", "", gaps[index + 1]).rstrip()
                space = spaces[index + 1] if index + 1 < len(olds) else usual
            last = number == len(news)
            space = spaces[-1] if last else space
            if remark and "\n" not in space:
                space = "\n" + " " * (self.column(opening) + 1)
            parts.append("," * (not last or (bool(olds) and gaps[-1].lstrip().startswith(","))) + remark + space)
        gone = [olds[index] for index in places.values()]
        self.lose(node for entry in gone for part in entry if part for node in walk(part))
        yield opening + 1, old.end - 1, "".join(parts)

    def comments(self, node: Node, start: int, end: int) -> list[tuple[int, str]]:
        """Each with the spaces before it, between two offsets that hold only this node's scalars."""
        edges = [start]
        for scalar in walk(node):
            if isinstance(scalar, Scalar) and start <= scalar.start < end:
                header = line_end(self.text, scalar.start) if scalar.style in ("|", ">") else scalar.start
                edges += [header, self.end_of(scalar)]
        pattern = re.compile(r"(?:^[ \t]*|[ \t]+)#.*", re.MULTILINE)
        between = list(pairwise([*edges, end]))[::2]
        return [
            (found.start(), found[0]) for first, last in between for found in pattern.finditer(self.text, first, last)
        ]

    def comment_line(self, at: int, remark: str, indent: int) -> str:
        return remark if self.careful and self.text[at - 1] == "\n" else " " * indent + remark.lstrip()

    def comments_above(self, head: int) -> int:
        """Where the comments that belong to an entry start. Those that open the file belong to the file."""
        column = self.column(head)
        start = line = head - column
        while start and self.text.startswith(" " * column + "#", above := self.text.rfind("\n", 0, start - 1) + 1):
            start = above
        return line if self.text[:start].strip() in ("", "---") or self.text[line:head].strip() else start

    def past_comments(self, at: int, indent: int) -> int:
        """Past the comments that are indented as part of the entry before."""
        found = re.compile(rf"(?: {{{indent + 1},}}#.*\n)*").match(self.text, at)
        return found.end() if found else at

    def past_blanks(self, at: int) -> int:
        return len(self.text) - len(self.text[at:].lstrip("\n"))

    def column(self, offset: int) -> int:
        return offset - self.text.rfind("\n", 0, offset) - 1

    def end_of(self, node: Node) -> int:
        """Before the line end that closes it. The blank lines after a `|+` block are its own."""
        while isinstance(node, Mapping | Sequence) and is_block(node):
            node = node.items[-1]
        written = self.text[node.start : node.end]
        if not isinstance(node, Scalar) or node.style not in ("|", ">"):
            return node.end
        if re.match(r"([&!]\S+\s+)*[|>]\d?\+", written):
            return node.end - written.endswith("\n")
        return line_end(self.text, node.start + len(written.rstrip(" \n")))
