"""One file, read on its own. A source depends on nothing but its text, so it is reused until that changes."""

import re
from bisect import bisect_left, bisect_right
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from studio.project.problems import Problem, path_problem
from studio.project.schema.fields import AGENT, CONFIG, REFERENCE, SKILL
from studio.project.schema.reader import read_document
from studio.project.schema.types import ObjectType
from studio.project.yaml.incremental import LazyDocument, parsed
from studio.project.yaml.tree import Document, Mapping, Node, Scalar, follow, parse_yaml
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_and_column

INTERFACE_SECTIONS: dict[str, Literal["model", "mcp", "api"]] = {
    "llm_interfaces": "model",
    "mcp_interfaces": "mcp",
    "api_interfaces": "api",
}
_OPENING = lazy_pattern(r"^---[ \t]*$", re.MULTILINE)
_CLOSING = lazy_pattern(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)
_YAML_START = lazy_pattern(r"""(?:\n[ \t]*(?:#.*)?)*+(?:[\w"'.-]+[ \t]*(?::|$)|\{)""", re.MULTILINE)


class Source(Struct, eq=False):
    """A file's text, and the Problems that it has on its own."""

    path: str
    text: str  # empty when the file cannot be read
    problems: list[Problem] = []
    checked: list[Problem] | None = None  # where `studio.analysis.diagnostics` stores its findings


class YamlSource(Source, kw_only=True):
    """A file with YAML: its tree, and the values that are valid."""

    document: Document
    values: dict[str, Any]


class NamedFiles(Struct, frozen=True):
    """The other files that an agent's file names. They must be read before the agent is built."""

    prompt_files: tuple[str, ...]
    database: str
    siblings: tuple[str, ...]


class AgentSource(YamlSource, kw_only=True):
    """An agent's YAML file."""

    named: NamedFiles


class ConfigSource(YamlSource):
    """studio.yaml, or a file that overrides it."""

    def entries(self, section: str) -> list[tuple[str, Scalar, Node]]:
        """Give the name, key and value of each interface in the section."""
        written = self.document.find([section])
        mapping = follow(written) if written else None
        entries = mapping.merged() if isinstance(mapping, Mapping) else {}
        valid = self.values.get(section, ())
        return [(name, key, value) for name, (key, value) in entries.items() if name in valid]


def interface_subject(path: str, section: str, name: str) -> str:
    """Give the subject of the Problems inside one interface."""
    return f"{path} {section}.{name}"


class MarkdownSource(YamlSource, kw_only=True):
    """A skill or a reference: YAML front matter, and a body."""

    body: str
    front_matter_end: int = 0  # where its closing `---` starts; 0 without front matter


class ScriptSource(Source, kw_only=True):
    """The file of a scripted model."""

    document: Document
    calls_judged: object = None  # what `studio.analysis.diagnostics` last checked its calls against
    call_problems: list[Problem] = []  # and what it found


def read_plain(path: str, text: str) -> Source:
    return Source(path, text)


def read_script_source(path: str, text: str) -> ScriptSource:
    from studio.project.model_script import parse_script

    _, problems = parse_script(path, text)
    return ScriptSource(path, text, problems, document=parsed(path, text))


def read_agent(path: str, text: str) -> AgentSource:
    document = parsed(path, text)
    values, problems = read_document(document, AGENT)
    return AgentSource(path, text, problems, document=LazyDocument(document), values=values, named=named_in(values))


def named_in(values: dict[str, Any]) -> NamedFiles:
    """Find the files that an agent's values name."""
    spawners = values.get("spawners")
    holders = (values, *spawners.values()) if isinstance(spawners, dict) else (values,)
    database = values.get("settings", {}).get("database")
    return NamedFiles(
        prompt_files=tuple(holder["system_prompt_file"].text for holder in holders if "system_prompt_file" in holder),
        database=database.text if database else "",
        siblings=tuple(entry["name"].text for entry in values.get("sub_agents", ()) if entry.get("sibling")),
    )


def read_config(path: str, text: str) -> ConfigSource:
    document = parse_yaml(path, text)
    values, problems = read_document(document, CONFIG)
    source = ConfigSource(path, text, problems, document=document, values=values)
    if problems and not document.error:
        _assign_to_interfaces(source)
    return source


def _assign_to_interfaces(source: ConfigSource) -> None:
    """Make each Problem inside one interface stop only that one's users.

    An anchor may have users elsewhere, so a Problem in an interface with one still stops all.
    """
    text = source.text
    problems = source.problems
    problems.sort()
    positions = [(problem.line, problem.column) for problem in problems]
    for section in INTERFACE_SECTIONS:
        for name, key, value in source.entries(section):
            if not isinstance(value, Mapping) or "&" in text[key.start : value.end]:
                continue
            first = bisect_left(positions, line_and_column(text, key.start))
            end = bisect_right(positions, line_and_column(text, value.end))
            for index in range(first, end):
                problems[index] = replace(problems[index], subject=interface_subject(source.path, section, name))


def read_skill(path: str, text: str) -> MarkdownSource:
    return _read_markdown(path, text, SKILL)


def read_reference(path: str, text: str) -> MarkdownSource:
    """Read a Markdown reference. A `---` at its top that no key follows is a horizontal rule."""
    opening, _ = front_matter(text)
    if opening and not _YAML_START.match(text, opening.end()):
        return _without_front_matter(path, text, [])
    return _read_markdown(path, text, REFERENCE)


def front_matter(text: str) -> tuple[re.Match[str] | None, re.Match[str] | None]:
    """Find the lines that open and close a Markdown file's front matter."""
    opening = _OPENING.match(text, len(text) - len(text.lstrip()))
    closing = _CLOSING.search(text, opening.end()) if opening else None
    return opening, closing


def _read_markdown(path: str, text: str, record: ObjectType) -> MarkdownSource:
    opening, closing = front_matter(text)
    if closing:
        document = parse_yaml(path, text, closing.start())
        values, problems = read_document(document, record)
        body = text[closing.end() :].strip()
        end = closing.start()
        return MarkdownSource(path, text, problems, document=document, values=values, body=body, front_matter_end=end)
    problems = []
    if opening:
        problems.append(path_problem(path, "front-matter", "The front matter is not closed. End it with a `---` line."))
    elif record.one_of:
        message = "A skill starts with front matter. Add three lines: `---`, `description: …` and `---`."
        problems.append(path_problem(path, "front-matter", message))
    return _without_front_matter(path, text, problems)


def _without_front_matter(path: str, text: str, problems: list[Problem]) -> MarkdownSource:
    return MarkdownSource(path, text, problems, document=Document(path, text, None), values={}, body=text.strip())
