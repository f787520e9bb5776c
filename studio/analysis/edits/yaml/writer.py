"""Values as YAML text that reads back the same."""

import re

from msgspec import Struct

from studio.project.schema.reader import FLAGS
from studio.project.yaml import tree

_PLAIN = re.compile(r"(?:[^\W\d]|\.\.?/)(?:[^:#]|:(?=[^ ])|(?<! )#)*(?<! )")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
_FOLD_WIDTH = 100


def quoted(text: str, style: str = "", flow: bool = False) -> str:
    """Text on one line, in the given quotes where they can hold it, else in none where none are needed."""
    if text.isprintable():
        if style == "'":
            return "'" + text.replace("'", "''") + "'"
        guessed = text.lower() in (*FLAGS, "null")
        if style != '"' and not guessed and _PLAIN.fullmatch(text) and not (flow and re.search(r"[,\[\]{}:?]", text)):
            return text
    return '"' + "".join(_ESCAPES.get(sign) or (sign if sign.isprintable() else _escaped(sign)) for sign in text) + '"'


def _escaped(sign: str) -> str:
    return f"\\u{ord(sign):04X}" if ord(sign) <= 0xFFFF else f"\\U{ord(sign):08X}"


def inline(node: tree.Node, flow: bool = False, style: str = "") -> str:
    """The node on one line. `flow` says that it stands inside brackets."""
    if isinstance(node, tree.Alias):
        return f"*{node.name}"
    if isinstance(node, tree.Sequence):
        return f"[{', '.join(inline(item, True) for item in node.items)}]"
    if isinstance(node, tree.Mapping):
        return f"{{{', '.join(f'{inline(key, True)}: {inline(item, True)}' for key, item in node.pairs())}}}"
    if node.unset:
        return "null"
    # A plain number or flag must stay plain to keep its type in free-form data.
    if not node.style and re.fullmatch(r"-?[\w.][\w.+-]*|<<", node.value):
        return node.value
    return quoted(node.value, style, flow)


class Writer(Struct, frozen=True):
    """Writes blocks the way that one file does."""

    step: int = 2  # from a key to the keys under it
    list_step: int = 2  # from a key to the dashes under it
    blocks: bool = True  # text of several lines may be a `|` or `>` block

    def entry(self, key: tree.Node | None, value: tree.Node, indent: int) -> str:
        """`key: value`, or without a key `- value`, from the first sign on and without the last line end."""
        if key is None:
            return f"-{self.after_dash(value, indent)}"
        return f"{inline(key)}{' ' * isinstance(key, tree.Alias)}:{self.after_key(value, indent)}"

    def after_dash(self, node: tree.Node, indent: int, style: str = "") -> str:
        if is_block(node):
            return f" {self.lines(node, indent + 2).lstrip()}"
        return self._text(node, indent + 2, style)

    def after_key(self, node: tree.Node, indent: int, style: str = "") -> str:
        if is_block(node):
            return self.lines(node, indent + (self.step if isinstance(node, tree.Mapping) else self.list_step))
        return self._text(node, indent + self.step, style)

    def lines(self, node: tree.Node, indent: int) -> str:
        """Each entry after a line end."""
        return "".join(f"\n{' ' * indent}{self.entry(key, value, indent)}" for key, value in entries_of(node))

    def _text(self, node: tree.Node, indent: int, style: str) -> str:
        if not (self.blocks and isinstance(node, tree.Scalar) and node.style and _suits_a_block(node.value, style)):
            return f" {inline(node, style=style)}"
        lines = node.value.removesuffix("\n").split("\n")
        folds = style == ">" and not any(line[:1].isspace() for line in lines)
        if folds:  # a line end between two lines of text reads as a space, and a blank line as a line end
            lines = "\n".join(f"{_folded(line, indent)}\n" if line else "" for line in lines)[:-1].split("\n")
        header = (" >" if folds else " |") + "-" * (not node.value.endswith("\n"))
        return header + "".join(f"\n{' ' * indent}{line}" if line else "\n" for line in lines)


def is_block(node: tree.Node) -> bool:
    return isinstance(node, (tree.Mapping, tree.Sequence)) and bool(node.items) and not node.flow


def entries_of(node: tree.Node) -> list[tuple[tree.Node | None, tree.Node]]:
    """Keys and values as written. A list's items have no key."""
    if isinstance(node, tree.Mapping):
        return [*node.pairs()]
    return [(None, item) for item in node.items] if isinstance(node, tree.Sequence) else []


def _folded(line: str, indent: int) -> str:
    rows: list[str] = []
    for word in re.split(r"(?<=\S) (?=\S)", line):
        if rows and indent + len(rows[-1]) + len(word) < _FOLD_WIDTH:
            rows[-1] += f" {word}"
        else:
            rows.append(word)
    return "\n".join(rows)


def _suits_a_block(text: str, style: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    wanted = "\n" in text or style in ("|", ">")
    # Tabs, joiners and no-break spaces are not "printable" to Python, but a block holds them well.
    plain = re.sub("[\t\n\xa0\u200c-\u200f\u202f\u3000]", "", text).isprintable()
    return wanted and plain and bool(lines[0][:1].strip() and lines[-1].strip())
