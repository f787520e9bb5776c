"""Markdown whose front matter looks like YAML, and often is not."""

import re

from studio.importers.fields import Excerpt, SourceField, normalized_key
from studio.importers.source import ImportSource, UnusableFile
from studio.project.yaml.tree import Document, Mapping, Scalar, parse_yaml

_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^---[ \t]*$\n?", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z_][\w-]*) *:(?!//)")
_COMMENT = re.compile(r"[ \t]*#.*")
# A description often goes on, without indentation, with examples of dialogue.
_DIALOGUE = ("user", "assistant", "context", "example", "examples", "commentary")
# These end a description even inside an example that is never closed, as they may restrict the agent.
_SETTINGS = ("name", "tools", "allowedtools", "disallowedtools", "permissionmode", "model", "maxturns", "hooks")


def read_markdown(source: ImportSource, path: str) -> tuple[SourceField, str]:
    """The front matter and the text after it."""
    text = source.text(path)
    opening = _OPENING.match(text)
    if not opening:
        raise UnusableFile(path, "It does not start with front matter between `---` lines.")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise UnusableFile(path, "Its front matter is not closed by a `---` line.")
    passage = Excerpt(source, path, text[opening.end() : closing.start()], opening[0].count("\n") + 1)
    document = _parse(passage)
    matter = SourceField(passage, document.root)
    if document.error or not matter.is_mapping or matter.has(*_DIALOGUE[:2]):
        matter = SourceField(passage, Mapping(0, 0, []))
        matter.adopt([_field(part) for part in _split(passage)])
    return matter, text[closing.end() :].lstrip("\n")


def _parse(passage: Excerpt) -> Document:
    """As YAML, except that ` #` does not end a description without quotes."""
    document = parse_yaml(passage.path, passage.text)
    entry = None if document.error else document.entry(["description"])
    value = entry[1] if entry else None
    if isinstance(value, Scalar) and not value.style and (rest := _COMMENT.match(passage.text, value.end)):
        value.value = (value.value + rest[0]).strip()
    return document


def _split(passage: Excerpt) -> list[Excerpt]:
    """One passage for each key."""
    parts: list[tuple[int, list[str]]] = []
    current, open_examples = "", 0
    for number, line in enumerate(passage.text.split("\n"), passage.first_line):
        key = normalized_key(found[1]) if (found := _KEY.match(line)) else ""
        prose = current == "description" and (open_examples > 0 or key in _DIALOGUE or not line[:1].islower())
        if key and (key in _SETTINGS or not prose):
            parts.append((number, []))
            current, open_examples = key, 0
        if parts:
            parts[-1][1].append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UnusableFile(passage.path, "Its front matter does not start with a `key: value` line.", number)
        open_examples += line.count("<example>") - line.count("</example>")
    return [Excerpt(passage.source, passage.path, "\n".join(lines), number) for number, lines in parts]


def _field(passage: Excerpt) -> SourceField:
    """As YAML where this one key is valid, else as the text that is written."""
    name, _, written = passage.text.partition(":")
    document = _parse(passage)
    if not document.error and isinstance(document.root, Mapping) and len(document.root.items) == 2:
        return SourceField(passage, document.root.items[1], name.strip())
    text = re.sub(r"\A[|>][-+]?\n", "", written.strip())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    return SourceField(passage, Scalar(0, 0, text, '"'), name.strip())
