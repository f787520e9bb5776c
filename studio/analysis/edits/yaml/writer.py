"""Values as YAML text that reads back the same."""

import re

from msgspec import Struct

from studio.analysis.edits.yaml.nodes import BLOCK_SCALAR_STYLES, entries_of, is_block
from studio.project.schema.reader import FLAGS
from studio.project.yaml import tree
from studio.util.lazy import lazy_pattern

_PLAIN = lazy_pattern(r"(?:[^\W\d]|\.\.?/)(?:[^:#]|:(?=[^ ])|(?<! )#)*(?<! )")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
_FOLD_WIDTH = 100


def quoted(text: str, style: str = "", flow: bool = False) -> str:
    """Write text on one line: in the quotes of `style` where they can hold it, else with quotes only if needed."""
    if text.isprintable():
        if style == "'":
            return "'" + text.replace("'", "''") + "'"
        if style != '"' and _needs_no_quotes(text, flow):
            return text
    return '"' + "".join(map(_escaped, text)) + '"'


def _needs_no_quotes(text: str, flow: bool) -> bool:
    if text.lower() in (*FLAGS, "null"):
        return False
    if flow and re.search(r"[,\[\]{}:?]", text):
        return False
    return bool(_PLAIN.fullmatch(text))


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def inline(node: tree.Node, flow: bool = False, style: str = "") -> str:
    """Write a node on one line. `flow` says that it stands inside brackets."""
    if isinstance(node, tree.Alias):
        return f"*{node.name}"
    if isinstance(node, tree.Sequence):
        return "[" + ", ".join(inline(item, flow=True) for item in node.items) + "]"
    if isinstance(node, tree.Mapping):
        pairs = [f"{inline(key, flow=True)}: {inline(value, flow=True)}" for key, value in node.pairs()]
        return "{" + ", ".join(pairs) + "}"
    if node.unset:
        return "null"
    # A plain number or flag must stay plain to keep its type in free-form data.
    if not node.style and re.fullmatch(r"-?[\w.][\w.+-]*|<<", node.value):
        return node.value
    return quoted(node.value, style, flow)


class Writer(Struct, frozen=True):
    """Writes indented YAML the way that one file does."""

    step: int = 2  # from a key to the keys under it
    list_step: int = 2  # from a key to the dashes under it
    blocks: bool = True  # text of several lines may be a `|` or `>` block

    def entry(self, key: tree.Node | None, value: tree.Node, indent: int) -> str:
        """Write `key: value`, or without a key `- value`, with no indentation before it and no line break after."""
        if key is None:
            return f"-{self.after_dash(value, indent)}"
        colon = " :" if isinstance(key, tree.Alias) else ":"  # a colon could be part of the alias's name
        return inline(key) + colon + self.after_key(value, indent)

    def after_dash(self, node: tree.Node, indent: int, style: str = "") -> str:
        """Write what follows a dash that stands in column `indent`."""
        if is_block(node):
            return f" {self.lines(node, indent + 2).lstrip()}"
        return self._text(node, indent + 2, style)

    def after_key(self, node: tree.Node, indent: int, style: str = "") -> str:
        """Write what follows the colon of a key that stands in column `indent`."""
        if is_block(node):
            return self.lines(node, indent + self.step_for(node))
        return self._text(node, indent + self.step, style)

    def step_for(self, node: tree.Node) -> int:
        """How far a mapping or list is indented under its key."""
        return self.step if isinstance(node, tree.Mapping) else self.list_step

    def lines(self, node: tree.Node, indent: int) -> str:
        """Write the entries of a list or mapping, each after a line break."""
        margin = " " * indent
        return "".join(f"\n{margin}{self.entry(entry.key, entry.value, indent)}" for entry in entries_of(node))

    def _text(self, node: tree.Node, indent: int, style: str) -> str:
        if self.blocks and isinstance(node, tree.Scalar) and node.style and _suits_a_block(node.value, style):
            return _block_scalar(node.value, indent, style)
        return f" {inline(node, style=style)}"


def _block_scalar(text: str, indent: int, style: str) -> str:
    """Write text as a `|` block, or as a `>` block if that is its style and no line is indented."""
    lines = text.removesuffix("\n").split("\n")
    header = " |"
    if style == ">" and not any(line[:1].isspace() for line in lines):
        header = " >"
        # A line break between two lines of text reads as a space, and a blank line as a line break.
        paragraphs = [f"{_folded(line, indent)}\n" if line else "" for line in lines]
        lines = "\n".join(paragraphs)[:-1].split("\n")
    if not text.endswith("\n"):
        header += "-"
    margin = " " * indent
    return header + "".join(f"\n{margin}{line}" if line else "\n" for line in lines)


def _folded(line: str, indent: int) -> str:
    """Break a long line at single spaces."""
    rows: list[str] = []
    for word in re.split(r"(?<=\S) (?=\S)", line):
        if rows and indent + len(rows[-1]) + len(word) < _FOLD_WIDTH:
            rows[-1] += f" {word}"
        else:
            rows.append(word)
    return "\n".join(rows)


def _suits_a_block(text: str, style: str) -> bool:
    if "\n" not in text and style not in BLOCK_SCALAR_STYLES:
        return False
    # Tabs, joiners and no-break spaces are not "printable" to Python, but a block holds them well.
    if not re.sub("[\t\n\xa0\u200c-\u200f\u202f\u3000]", "", text).isprintable():
        return False
    lines = text.removesuffix("\n").split("\n")
    starts_with_text = bool(lines[0][:1].strip())
    ends_with_text = bool(lines[-1].strip())
    return starts_with_text and ends_with_text
