"""Markdown whose front matter looks like YAML, and often is not."""

import re

from studio.importers.fields import Excerpt, SourceField, normalized_key
from studio.importers.source import ImportSource, UnusableFile
from studio.project.yaml.tree import Document, Mapping, Scalar, parse_yaml
from studio.util.lazy import lazy_pattern

_OPENING = lazy_pattern(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = lazy_pattern(r"^---[ \t]*$\n?", re.MULTILINE)
_KEY = lazy_pattern(r"([A-Za-z_][\w-]*) *:(?!//)")
_COMMENT = lazy_pattern(r"[ \t]*#.*")
# A description often goes on, without indentation, with examples of dialogue.
_DIALOGUE = ("user", "assistant", "context", "example", "examples", "commentary")
# These end a description even inside an example that is never closed, as they may restrict the agent.
_SETTINGS = ("name", "tools", "allowedtools", "disallowedtools", "permissionmode", "model", "maxturns", "hooks")


def read_markdown(source: ImportSource, path: str) -> tuple[SourceField, str]:
    """Read a file's front matter and the text after it. Front matter that is not valid YAML is read key by key."""
    text = source.text(path)
    opening = _OPENING.match(text)
    if not opening:
        raise UnusableFile(path, "It does not start with front matter between `---` lines.")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise UnusableFile(path, "Its front matter is not closed by a `---` line.")
    excerpt = Excerpt(source, path, text[opening.end() : closing.start()], opening[0].count("\n") + 1)
    document = _parse(excerpt)
    fields = SourceField(excerpt, document.root)
    if document.error or not fields.is_mapping or fields.has("user", "assistant"):
        fields = SourceField(excerpt, Mapping(0, 0, []))
        fields.set_keys([_field(part) for part in _split(excerpt)])
    return fields, text[closing.end() :].lstrip("\n")


def _parse(excerpt: Excerpt) -> Document:
    """Parse as YAML, except that ` #` does not end a description without quotes."""
    document = parse_yaml(excerpt.path, excerpt.text)
    description = None if document.error else document.find(["description"])
    if isinstance(description, Scalar) and not description.style:
        rest = _COMMENT.match(excerpt.text, description.end)
        if rest:
            description.value = (description.value + rest[0]).strip()
    return document


def _split(excerpt: Excerpt) -> list[Excerpt]:
    """Cut front matter into one excerpt for each key.

    In this one, only `description` and `tools` start a key:

        description: Reviews code. <example>
        user: Look at this
        </example>
        tools: Read
    """
    lines_by_start: dict[int, list[str]] = {}  # each key's lines, by the number of the first
    key_lines: list[str] = []
    current_key = ""
    open_examples = 0
    for number, line in enumerate(excerpt.text.split("\n"), excerpt.first_line):
        match = _KEY.match(line)
        key = normalized_key(match[1]) if match else ""
        is_prose = current_key == "description" and (open_examples > 0 or key in _DIALOGUE or not line[:1].islower())
        if key and (key in _SETTINGS or not is_prose):
            key_lines = lines_by_start[number] = []
            current_key = key
            open_examples = 0
        if lines_by_start:
            key_lines.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UnusableFile(excerpt.path, "Its front matter does not start with a `key: value` line.", number)
        open_examples += line.count("<example>") - line.count("</example>")
    return [Excerpt(excerpt.source, excerpt.path, "\n".join(lines), start) for start, lines in lines_by_start.items()]


def _field(excerpt: Excerpt) -> SourceField:
    """Read one key: as YAML where that is valid, else as the text that is written."""
    name, _, written = excerpt.text.partition(":")
    document = _parse(excerpt)
    if not document.error and isinstance(document.root, Mapping) and len(document.root.items) == 2:
        return SourceField(excerpt, document.root.items[1], name.strip())
    text = re.sub(r"\A[|>][-+]?\n", "", written.strip())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    return SourceField(excerpt, Scalar(0, 0, text, '"'), name.strip())
