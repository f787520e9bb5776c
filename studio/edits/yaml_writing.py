"""Values as YAML text that reads back the same."""

import re
from collections import abc

from studio.project import yaml_tree as tree
from studio.project.reading import FLAGS

_PLAIN = re.compile(r"[^\W\d](?:[^:#]|:(?=[^ ])|(?<! )#)*(?<! )")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}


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
    """The node on one line, with aliases expanded."""
    value = tree.follow(node)
    if isinstance(value, tree.Sequence):
        return f"[{', '.join(inline(item, True) for item in value.items)}]"
    if isinstance(value, tree.Mapping):
        entries: abc.Iterable[tuple[tree.Node, tree.Node]] = value.merged().values()
        return f"{{{', '.join(f'{inline(key, True)}: {inline(item, True)}' for key, item in entries)}}}"
    if value.unset:
        return "null"
    # A plain number or flag must stay plain to keep its type in free-form data.
    if not value.style and re.fullmatch(r"-?[\w.][\w.+-]*", value.value):
        return value.value
    return quoted(value.value, style, flow)


def after_key(node: tree.Node, indent: int, step: int, style: str = "") -> str:
    """What follows `key:` in a block whose keys stand at `indent`, without the last line end."""
    value, margin = tree.follow(node), "\n" + " " * (indent + step)
    if isinstance(value, tree.Mapping) and value.items:
        entries = value.merged().values()
        return "".join(f"{margin}{inline(key)}:{after_key(item, indent + step, step)}" for key, item in entries)
    if isinstance(value, tree.Sequence) and value.items:
        return "".join(f"{margin}- {inline(item)}" for item in value.items)
    if isinstance(value, tree.Scalar) and _suits_a_block(value.value):
        lines = value.value.removesuffix("\n").split("\n")
        return (" |" if value.value.endswith("\n") else " |-") + "".join(
            margin + line if line else "\n" for line in lines
        )
    return f" {inline(value, style=style)}"


def _suits_a_block(text: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    return "\n" in text and bool(lines[0][:1].strip() and lines[-1].strip()) and all(map(str.isprintable, lines))
