"""Patches a YAML text so that it reads as a changed copy of its tree, and touches nothing else.

The copy tells what changed. An untouched node is the very same object, a changed one keeps the range of the node that
it replaces, and a new one has the range (0, 0). For example, with `thinking` changed and `timeout` added:

    the text                     the changed copy                       the result
    settings:                    settings: a new mapping, same range    settings:
      thinking: low  # cheap       thinking: same key, new value          thinking: high  # cheap
      max_cost: 2                  max_cost: same key, same value         max_cost: 2
                                   timeout: a key at (0, 0)               timeout: 30

The patcher walks both trees, pairs their entries by range, and makes one `Replacement` for each difference: here
`high` in place of `low`, and a line after `max_cost`. New text can change what its neighbours mean, so it
offers several candidate texts. The caller parses each and takes the first that reads right, or refuses the edit.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from studio.analysis.edits.yaml.nodes import (
    BLOCK_SCALAR_STYLES,
    Origin,
    TreeEntry,
    entries_of,
    is_block,
    is_block_scalar,
    walk,
)
from studio.analysis.edits.yaml.source_text import Comment, SourceText
from studio.analysis.edits.yaml.writer import Writer, inline
from studio.project.yaml.tree import Alias, Mapping, Node, Scalar, Sequence
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end

_UP_TO_DASH = lazy_pattern(r"(?:\s|#.*+|[&!]\S*+)*+(?=-)")
_ANCHORS_AND_TAGS = lazy_pattern(r"(?:[&!]\S*\s+)*")
# A key with nothing after its colon, any comment lines, and the key's own indentation on the next line.
_PARENT_KEY = r"^( *)[^\s#-].*:[ \t]*(?: #.*)?\n(?: *(?:#.*)?\n)*+\1"
_NESTED_KEY = lazy_pattern(_PARENT_KEY + r"(?P<indent> +)[^\s#-]", re.MULTILINE)
_NESTED_DASH = lazy_pattern(_PARENT_KEY + r"(?P<indent> *)- ", re.MULTILINE)


class Replacement(NamedTuple):
    """New text for a range of the old text."""

    start: int
    end: int
    text: str


class PatchStrategy(Struct, frozen=True, kw_only=True):
    """Which niceties of layout a patch tries for. Each can change the meaning of an unusual file."""

    # Text of several lines is written as a `|` or `>` block. Such a block can swallow an indented comment after it.
    block_scalars: bool = True
    # Moved entries keep their lines, and left-over comments their indentation. An alias can get ahead of its anchor.
    reuse_lines: bool = True
    # Blank lines between entries are added and removed to match. A `|+` block before them takes them for its own.
    match_blank_lines: bool = True


_STRATEGIES = (  # the best layout first
    PatchStrategy(),
    PatchStrategy(match_blank_lines=False),
    PatchStrategy(block_scalars=False),
    PatchStrategy(block_scalars=False, match_blank_lines=False),
    PatchStrategy(block_scalars=False, reuse_lines=False, match_blank_lines=False),
)


def candidate_texts(text: str, root: Node | None, wanted: Node, *, fallbacks: bool) -> Iterator[str]:
    """Yield texts that should read as `wanted`, the best layout first. `text` must end with a line break.

    Without `fallbacks`, only the first strategy is tried.
    """
    writer = _writer_like(text)
    strategies = _STRATEGIES if fallbacks else _STRATEGIES[:1]
    for strategy in strategies:
        patcher = _Patcher(text, root, writer, strategy)
        replacements = patcher.patch(wanted)
        if patcher.changed_anchors:
            replacements = patcher.patch(_with_aliases_expanded(wanted, patcher.changed_anchors))
        yield _replaced(text, replacements)


def with_last_block_closed(text: str, root: Node | None) -> str:
    """The text with a final line break. A `|` block that ends the file becomes `|-`, so that it reads the same."""
    if not text or text.endswith("\n"):
        return text
    last = list(walk(root))[-1] if root else None
    if isinstance(last, Scalar) and is_block_scalar(last) and last.end == len(text) and not last.value.endswith("\n"):
        block = re.sub(r"([|>])[+-]?(\d?)[+-]?", r"\1\2-", text[last.start :], count=1)
        text = text[: last.start] + block
    return f"{text}\n"


def _writer_like(text: str) -> Writer:
    """A writer that indents as the text's first nested key and first nested list do."""
    nested_key = _NESTED_KEY.search(text)
    nested_dash = _NESTED_DASH.search(text)
    if nested_key:
        step = len(nested_key["indent"])
    elif nested_dash and nested_dash["indent"]:
        step = len(nested_dash["indent"])
    else:
        step = 2
    return Writer(step=step, list_step=len(nested_dash["indent"]) if nested_dash else step)


def _replaced(text: str, replacements: Iterable[Replacement], start: int = 0, end: int | None = None) -> str:
    """The text from `start` to `end`, with the replacements made."""
    parts = []
    position = start
    for replacement in sorted(replacements, key=lambda replacement: (replacement.start, replacement.end)):
        parts += [text[position : replacement.start], replacement.text]
        position = max(position, replacement.end)
    return "".join(parts) + text[position:end]


def _untouched_ids(old: Node | None, new: Node) -> Iterator[int]:
    """The ids of the lists and mappings that stay as they are, in the same parent. No patch has to look into them."""
    if isinstance(old, Mapping | Sequence) and isinstance(new, Mapping | Sequence):
        by_start = {item.start: item for item in old.items if type(item) is Mapping or type(item) is Sequence}
        for item in new.items:
            before = by_start.get(item.start)
            if before is item:
                yield id(item)
            elif before is not None:
                yield from _untouched_ids(before, item)


def _as_new(node: Node) -> Node:
    """A deep copy that has no range in the text."""
    if isinstance(node, Mapping | Sequence):
        return replace(node, start=0, end=0, items=[_as_new(item) for item in node.items])
    return replace(node, start=0, end=0)


def _with_aliases_expanded(node: Node, changed_anchors: set[int]) -> Node:
    """The tree with a copy of the old value in place of each alias whose anchor changes or goes.

    Setting `a` to 2 in `{a: &x 1, b: *x}` must leave `b` at 1, so it gives `{a: 2, b: 1}`.
    """
    if isinstance(node, Alias) and id(node.target) in changed_anchors:
        copy = _as_new(_with_aliases_expanded(node.target, changed_anchors))
        return replace(copy, start=node.start, end=node.end)
    if isinstance(node, Mapping | Sequence):
        items = [_with_aliases_expanded(item, changed_anchors) for item in node.items]
        if any(new is not old for new, old in zip(items, node.items, strict=True)):
            return replace(node, items=items)
    return node


def _origins(entries: list[TreeEntry]) -> list[Origin]:
    return [entry.origin for entry in entries]


def _style_of(node: Node) -> str:
    return node.style if isinstance(node, Scalar) else ""


class _Patcher:
    """Finds the replacements for one strategy. An entry's *head* is the offset of its key or dash."""

    def __init__(self, text: str, root: Node | None, writer: Writer, strategy: PatchStrategy) -> None:
        self.changed_anchors: set[int] = set()  # the ids of the anchored nodes that the patch changes or removes
        self._text = text
        self._source = SourceText(text)
        self._root = root
        self._writer = replace(writer, blocks=strategy.block_scalars)
        self._strategy = strategy
        self._heads: dict[Origin, int] = {}  # of the old block entries
        self._wanted: Counter[Origin] = Counter()  # how often each block entry is in the new tree, changed or not
        self._reusable: set[Origin] = set()  # the entries that are wanted once and unchanged, here or elsewhere

    def patch(self, wanted: Node) -> list[Replacement]:
        self._index_entries(wanted)
        root = self._root
        if isinstance(root, Mapping | Sequence):
            return list(self._patch_collection(root, wanted))
        # The document is empty, so everything is new. It goes before any `...` that ends the document.
        replacements = []
        end = len(self._text)
        if root:
            replacements.append(Replacement(root.start, root.end, ""))
            if self._text.startswith("...", root.start):
                end = root.start
        lines = self._writer.lines(wanted, 0).removeprefix("\n")
        return [*replacements, Replacement(end, end, f"{lines}\n")]

    def _index_entries(self, wanted: Node) -> None:
        """Find the head of each old block entry, and which of them the new tree still holds."""
        untouched = set(_untouched_ids(self._root, wanted))
        old_entries: dict[Origin, TreeEntry] = {}
        if self._root:
            for block in filter(is_block, walk(self._root, untouched)):
                position = block.start
                for entry in entries_of(block):
                    origin = entry.origin
                    dash = None if entry.key else _UP_TO_DASH.match(self._text, position)
                    self._heads[origin] = dash.end() if dash else entry.start
                    old_entries[origin] = entry
                    position = entry.value.end
        new_entries = []
        for block in filter(is_block, walk(wanted, untouched)):
            new_entries += entries_of(block)
        new_origins = _origins(new_entries)
        self._wanted = Counter(new_origins)
        self._reusable = set()
        if self._strategy.reuse_lines:
            for origin, entry in zip(new_origins, new_entries, strict=True):
                old = old_entries.get(origin)
                if old and self._wanted[origin] == 1 and old.has_same_nodes(entry):
                    self._reusable.add(origin)

    def _note_changed(self, nodes: Iterable[Node]) -> None:
        self.changed_anchors.update(id(node) for node in nodes if not isinstance(node, Alias) and node.anchor)

    def _note_removed(self, entry: TreeEntry) -> None:
        if entry.key:
            self._note_changed(walk(entry.key))
        self._note_changed(walk(entry.value))

    def _patch_collection(self, old: Mapping | Sequence, new: Node) -> Iterator[Replacement]:
        self._note_changed([old] if self._strategy.reuse_lines else walk(old))
        if old.flow:
            yield from self._patch_flow(old, new)
        else:
            yield from self._patch_block(old, new)

    def _patch_entry(self, old: TreeEntry, new: TreeEntry, *, flow: bool) -> Iterator[Replacement]:
        """Patch the key and the value of an entry that stays in its place."""
        key, value = old.key, old.value
        if key and new.key and key is not new.key:
            self._note_changed(walk(key))
            yield Replacement(key.start, key.end, inline(new.key, flow, _style_of(key)))
        if value is new.value:
            return
        same_type = type(value) is type(new.value)
        if isinstance(value, Mapping | Sequence) and same_type and entries_of(new.value) and (value.items or flow):
            yield from self._patch_collection(value, new.value)
            return
        self._note_changed(walk(value))
        if not flow:
            yield self._replace_block_value(old, new.value)
        elif key and value.start == value.end:  # `{a}` has no colon yet
            yield Replacement(key.end, value.end, f": {inline(new.value, flow=True)}")
        else:
            yield Replacement(value.start, value.end, inline(new.value, flow=True, style=_style_of(value)))

    def _replace_block_value(self, old: TreeEntry, new: Node) -> Replacement:
        """Replace the whole value of a block entry, and keep its comments.

        The first line's comment stays at the end of that line. The others get lines of their own:

            tools:  # few          tools: []  # few
              - a  # slow    ->    # slow
        """
        text = self._text
        source = self._source
        key, value = old.key, old.value
        head = self._heads[old.origin]
        indent = source.column(head)
        end = source.end_of(value)
        written = self._value_text(old, new, indent)
        was_inline = value.start < value.end and not is_block_scalar(value) and not is_block(value)
        if was_inline and "\n" not in written and not source.comments(value, value.start, end):
            return Replacement(value.start, end, written.lstrip(" "))

        start = text.find(":", key.end) + 1 if key else head + 1  # after the colon or the dash
        end = line_end(text, end)
        first_line, line_break, rest = written.partition("\n")
        gap = text[start : value.start]
        if not key and "\n" not in gap and not line_break:
            first_line = (gap or " ") + first_line.lstrip(" ")
        comments = source.comments(value, start, end)
        if comments and comments[0].start < line_end(text, start):
            first_line += comments.pop(0).text
        comment_lines = "".join(f"\n{self._comment_line(comment, indent)}" for comment in comments)
        if is_block(new):
            return Replacement(start, end, first_line + comment_lines + line_break + rest)
        return Replacement(start, end, first_line + line_break + rest + comment_lines)

    def _value_text(self, old: TreeEntry, new: Node, indent: int) -> str:
        """What follows the colon or the dash, in the old value's quotes or block style where they fit."""
        style = _style_of(old.value)
        if not old.key:
            return self._writer.after_dash(new, indent, style)
        if is_block(new):
            return "\n" + self._child_lines(new, indent).removesuffix("\n")
        writer = self._writer
        if style in BLOCK_SCALAR_STYLES:
            old_text = self._text[old.value.start : self._source.end_of(old.value)]
            if body_indent := re.search(r"\n( +)\S", old_text):
                writer = replace(writer, step=len(body_indent[1]) - indent)
        return writer.after_key(new, indent, style)

    def _patch_pairs(self, olds: list[TreeEntry], news: list[TreeEntry]) -> Iterator[Replacement]:
        """Patch a run of block entries of which each stays in its place."""
        for old, new in zip(olds, news, strict=True):
            if not old.has_same_nodes(new):
                yield from self._patch_entry(old, new, flow=False)

    def _patch_block(self, old: Mapping | Sequence, new: Node) -> Iterator[Replacement]:
        """Patch an indented list or mapping, by a diff of its entries' origins.

        From `a b c` to `a d c`, the entries `a` and `c` are patched in place, the lines of `b` are removed, and those
        of `d` are inserted there.
        """
        source = self._source
        olds, news = entries_of(old), entries_of(new)
        old_origins, new_origins = _origins(olds), _origins(news)
        if old_origins == new_origins:
            yield from self._patch_pairs(olds, news)
            return
        heads = [self._heads[origin] for origin in old_origins]
        ends = [source.line_after(entry.value) for entry in olds]
        indent = source.column(heads[0])
        separator = self._separator(heads, ends)
        matcher = SequenceMatcher(None, old_origins, new_origins, autojunk=False)
        for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
            removed = olds[start:stop]
            if tag == "equal":
                yield from self._patch_pairs(removed, news[new_start:new_stop])
                continue
            added = [self._entry_lines(entry, indent) for entry in news[new_start:new_stop]]
            for entry in removed:
                if entry.origin not in self._reusable:
                    self._note_removed(entry)
            if start == 0 and source.shares_line(heads[0]):
                # In `- name: a` the dash stays, so the text is replaced from key to key instead of by lines.
                has_more = stop < len(olds)
                end = heads[stop] if has_more else ends[-1]
                lines = "".join(added) + self._comment_lines(source.comments(old, heads[0], end), indent)
                if has_more:
                    lines += " " * indent
                yield Replacement(heads[0], end, lines.lstrip(" "))
                continue
            for entry in removed:
                yield self._remove_entry(entry, is_replaced=bool(added))
            if not added:
                continue
            if removed:
                position = heads[start] - indent
                yield Replacement(position, position, separator.join(added))
            elif start > 0:
                position = source.skip_nested_comments(ends[start - 1], indent)
                end = position if self._strategy.match_blank_lines else source.skip_blank_lines(position)
                yield Replacement(position, end, "".join(separator + lines for lines in added))
            else:
                position = source.start_with_comments(heads[0])
                yield Replacement(position, position, "".join(lines + separator for lines in added))

    def _separator(self, heads: list[int], ends: list[int]) -> str:
        """What goes between new entries: a blank line if most of the old ones have one between them."""
        gaps = [self._text[end - 1 : next_head] for end, next_head in zip(ends, heads[1:], strict=False)]
        blank_gaps = sum(1 for gap in gaps if re.search(r"\n *\n", gap))
        return "\n" if self._strategy.match_blank_lines and blank_gaps * 2 > len(gaps) else ""

    def _remove_entry(self, entry: TreeEntry, *, is_replaced: bool) -> Replacement:
        """Remove a block entry's lines. One that only moves takes its comments along; any other leaves them."""
        text = self._text
        source = self._source
        head = self._heads[entry.origin]
        indent = source.column(head)
        end = source.line_after(entry.value)
        if entry.origin in self._reusable:
            start = source.start_with_comments(head)
            comments = []
        else:
            start = head - indent
            comments = source.comments(entry.value, head, end)
        if entry.origin not in self._wanted:  # a comment at the end of a deleted line goes with that line
            comments = [comment for comment in comments if source.starts_line(comment.start)]
        if not self._strategy.match_blank_lines:
            end = source.skip_blank_lines(end)
        elif not comments and not is_replaced:  # one blank line is enough where two would meet
            if text.startswith("\n", end) and (start == 0 or text.endswith(("\n\n", ":\n"), 0, start)):
                end += 1
            elif end == len(text) and text.endswith("\n\n", 0, start):
                start -= 1
        return Replacement(start, end, self._comment_lines(comments, indent))

    def _entry_lines(self, entry: TreeEntry, indent: int) -> str:
        """A block entry as whole lines. One that only moves keeps its own lines, with their comments."""
        margin = " " * indent
        if entry.origin in self._reusable:
            head = self._heads[entry.origin]
            column = self._source.column(head)
            comments_above = self._text[self._source.start_with_comments(head) : head - column]
            own_lines = " " * column + self._text[head : self._source.line_after(entry.value)]
            return re.sub(rf"(?m)^ {{0,{column}}}(?=.)", margin, comments_above + own_lines)
        if entry.key and is_block(entry.value):
            return f"{margin}{inline(entry.key)}:\n{self._child_lines(entry.value, indent)}"
        return f"{margin}{self._writer.entry(entry.key, entry.value, indent)}\n"

    def _child_lines(self, node: Node, parent_indent: int) -> str:
        indent = parent_indent + self._writer.step_for(node)
        return "".join(self._entry_lines(entry, indent) for entry in entries_of(node))

    def _comment_lines(self, comments: list[Comment], indent: int) -> str:
        return "".join(f"{self._comment_line(comment, indent)}\n" for comment in comments)

    def _comment_line(self, comment: Comment, indent: int) -> str:
        if self._strategy.reuse_lines and self._source.starts_line(comment.start):
            return comment.text
        return " " * indent + comment.text.lstrip()

    def _patch_flow(self, old: Mapping | Sequence, new: Node) -> Iterator[Replacement]:
        """Patch a list or mapping that stands in brackets."""
        olds, news = entries_of(old), entries_of(new)
        properties = _ANCHORS_AND_TAGS.match(self._text, old.start)
        opening = properties.end() if properties else old.start
        bracket_opens_first_key = bool(olds) and olds[0].start == opening
        if self._text[opening] in "[{" and not bracket_opens_first_key:
            yield Replacement(opening + 1, old.end - 1, self._flow_contents(olds, news, opening, closing=old.end - 1))
        # What is left is a mapping of one pair without braces, as in `[a: b]`.
        elif _origins(news) == _origins(olds):
            yield from self._patch_entry(olds[0], news[0], flow=True)
        else:
            self._note_changed(walk(old))
            written = inline(new, flow=True)
            yield Replacement(old.start, old.end, written[1:-1] if len(news) == 1 else written)

    def _flow_contents(self, olds: list[TreeEntry], news: list[TreeEntry], opening: int, closing: int) -> str:
        r"""The new text between two brackets.

        The old text is cut into entries and the gaps around them: `[ a,  # why\n  b ]` has the gaps " ",
        ",  # why\n  " and " ". An entry that stays keeps the comment and the white space of the gap after it. A new
        one gets the list's usual white space, and the last one gets what stood before the closing bracket.
        """
        gap_starts = [opening + 1, *(entry.value.end for entry in olds)]
        gap_ends = [*(entry.start for entry in olds), closing]
        gaps = [self._text[start:end] for start, end in zip(gap_starts, gap_ends, strict=True)]
        spaces = [gap[len(gap.rstrip()) :] for gap in gaps]  # the white space that ends each gap
        if len(olds) > 1:
            usual_space = spaces[1]
        elif "\n" in spaces[0]:
            usual_space = spaces[0]
        else:
            usual_space = " "
        has_trailing_comma = bool(olds) and gaps[-1].lstrip().startswith(",")
        unused = {entry.origin: index for index, entry in enumerate(olds)}
        parts = [gaps[0]]
        for number, entry in enumerate(news, 1):
            index = unused.pop(entry.origin, None)
            comment = ""
            space = usual_space
            if index is None:
                if entry.key:
                    parts.append(f"{inline(entry.key, flow=True)}: ")
                parts.append(inline(entry.value, flow=True))
            else:
                old = olds[index]
                parts.append(_replaced(self._text, self._patch_entry(old, entry, flow=True), old.start, old.value.end))
                comment = re.sub(r"\A\s*,", "", gaps[index + 1]).rstrip()
                if index + 1 < len(olds):
                    space = spaces[index + 1]
            is_last = number == len(news)
            if is_last:
                space = spaces[-1]
            if comment and "\n" not in space:
                space = "\n" + " " * (self._source.column(opening) + 1)
            if not is_last or has_trailing_comma:
                parts.append(",")
            parts += [comment, space]
        for index in unused.values():
            self._note_removed(olds[index])
        return "".join(parts)
