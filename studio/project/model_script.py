"""The file of a scripted model: its starter questions and its rules."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from studio.errors import StudioError
from studio.project.definitions import AgentDef, Team
from studio.project.problems import Problem
from studio.project.schema.reader import read_document
from studio.project.schema.types import Either, Json, Key, ListOf, MapOf, Number, ObjectType, Text
from studio.project.yaml.incremental import parsed
from studio.project.yaml.tree import Document, KeyPath, Mapping, follow
from studio.util.lazy import lazy_pattern
from studio.util.text_files import read_text

logger = logging.getLogger(__name__)

PATH = r"[A-Za-z_][\w-]*(?:\.(?:[\w-]+|\*))*"
# `{{name}}` stands for `{name}` itself. Other braces, such as those of JSON, are plain text.
PLACEHOLDER = lazy_pattern(rf"\{{(\{{{PATH}(?::[^{{}}\s]+)?\}})\}}|\{{({PATH})(?::([^{{}}\s]+))?\}}")
_FORMAT = lazy_pattern(r"number|table|list|,|,?\.\d[f%]")

_NAMES = Either(Text(), ListOf(Text()))
_STARTER = ObjectType(
    "a starter",
    {
        "message": Key(Text(), "What the button sends."),
        "agent": Key(_NAMES, "The agents whose chat shows it.", default_text="every top-level agent"),
        "inputs": Key(MapOf(Text()), "The inputs that it fills in."),
    },
    one_of=("message",),
)
_RULE = ObjectType(
    "a rule",
    {
        "agent": Key(_NAMES, "The agent that asks.", default_text="any"),
        "when": Key(Text(), "A regular expression, looked for in the latest user message or the goal."),
        "after": Key(_NAMES, "A tool whose result has just come back."),
        "results": Key(Text(), "A regular expression, looked for in the results that have just come back."),
        "reply": Key(Text(long=True), "The text to answer with."),
        "calls": Key(ListOf(Json(mapping=False)), "The tools to call, each as `name` or `name: {arguments}`."),
        "each": Key(Text(pattern=PATH, expected="the name of a list"), "Repeat the calls for each `{item}` of a list."),
    },
    one_of=("reply", "calls"),
)
SCRIPT = ObjectType(
    "a script",
    {
        "starters": Key(ListOf(Either(Text(), _STARTER)), "Questions that an empty chat offers."),
        "rules": Key(ListOf(_RULE), "The first that fits is used."),
        "words_per_second": Key(Number(positive=True), "How fast replies stream.", default_text="at once"),
    },
)


class Starter(Struct, frozen=True):
    """A question that an empty chat offers as a button."""

    message: str
    inputs: dict[str, str] = {}
    agents: tuple[str, ...] = ()


class Rule(Struct, frozen=True):
    """When a scripted model gives which reply or calls."""

    line: int
    agents: tuple[str, ...]
    when: re.Pattern[str] | None
    after: tuple[str, ...]
    results: re.Pattern[str] | None
    reply: str
    calls: tuple[tuple[str, dict[str, Any]], ...]
    each: str | None


class Script(Struct, frozen=True):
    """The contents of a scripted model's file."""

    path: str
    starters: tuple[Starter, ...] = ()
    rules: tuple[Rule, ...] = ()
    words_per_second: float | None = None


def parse_script(path: str, text: str) -> tuple[Script, list[Problem]]:
    """Read a script and list its Problems. If its keys have any, the script has no rules."""
    document = parsed(path, text)
    values, problems = read_document(document, SCRIPT)
    offered = tuple(_starter(entry) for entry in values.get("starters", ()) if entry)
    if problems:
        return Script(path, offered), problems
    # The reader skips an empty list item, so positions are counted in the tree.
    items = document.items(["rules"])
    indexes = [index for index, item in enumerate(items) if isinstance(follow(item), Mapping)]
    rules = []
    line = 1
    counted_to = 0
    for index, entry in zip(indexes, values.get("rules", ()), strict=True):
        line += text.count("\n", counted_to, items[index].start)
        counted_to = items[index].start
        rules.append(_RuleReader(document, ["rules", index], problems).read(entry, line))
    return Script(path, offered, tuple(rules), values.get("words_per_second")), problems


def _names(value: str | list[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def _starter(entry: str | dict[str, Any]) -> Starter:
    if isinstance(entry, str):
        return Starter(entry)
    return Starter(entry.get("message", ""), entry.get("inputs", {}), _names(entry.get("agent")))


class _RuleReader:
    """Builds one rule, and adds its Problems to a list."""

    def __init__(self, document: Document, steps: KeyPath, problems: list[Problem]) -> None:
        self.document = document
        self.steps = steps
        self.problems = problems

    def read(self, entry: dict[str, Any], line: int) -> Rule:
        reply = entry.get("reply", "").rstrip("\n")
        self.check_placeholders(reply, ["reply"])
        if "each" in entry and not entry.get("calls"):
            self.report(["each"], "`each` repeats `calls`. To show a list in a reply, write `{name:list}`.")
        return Rule(
            line=line,
            agents=_names(entry.get("agent")),
            calls=tuple(self.calls(entry.get("calls", ()))),
            when=self.pattern(entry, "when"),
            after=_names(entry.get("after")),
            results=self.pattern(entry, "results"),
            reply=reply,
            each=entry.get("each"),
        )

    def report(self, steps: KeyPath, message: str) -> None:
        node = self.document.find([*self.steps, *steps]) or self.document.find(self.steps)
        self.problems.append(self.document.problem(node, "invalid-value", message))

    def pattern(self, entry: dict[str, Any], key: str) -> re.Pattern[str] | None:
        if key not in entry:
            return None
        try:
            return re.compile(entry[key].rstrip("\n"), re.IGNORECASE | re.DOTALL)
        except (re.error, OverflowError, RecursionError) as error:
            self.report([key], f"`{key}` is not a regular expression: {error}. Put `\\` before a sign meant as itself.")
            return None

    def calls(self, entries: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        for index, entry in enumerate(entries):
            written = list(entry.items()) if isinstance(entry, dict) else entry
            match written:
                case str(name) | [(str(name), None)]:
                    yield name, {}
                case [(str(name), dict(arguments))]:
                    self.check_placeholders(arguments, ["calls", index, name])
                    yield name, arguments
                case _:
                    self.report(["calls", index], "Write a call as `- name`, or as `- name: {argument: value}`.")

    def check_placeholders(self, value: Any, steps: KeyPath) -> None:
        if isinstance(value, str):
            for found in PLACEHOLDER.finditer(value):
                format_name = found[3]
                if format_name and not _FORMAT.fullmatch(format_name):
                    formats = "`number`, `list`, `table`, `,` or one like `,.2f`"
                    self.report(steps, f"`{format_name}` in `{found[0]}` is not a format. Use {formats}.")
        elif isinstance(value, list | dict):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            for step, part in parts:
                if isinstance(part, dict) and list(part.values()) == [None]:
                    self.report([*steps, step], "YAML reads this as a mapping. Put a placeholder in quotes.")
                self.check_placeholders(part, [*steps, step])


def read_script(root: Path, path: str) -> Script:
    """Load a script from disk. Raises StudioError if it cannot be read or has a Problem."""
    try:
        script, problems = parse_script(path, read_text(root / path).text)
    except OSError as error:
        raise StudioError(f"Cannot read {path}: {error.strerror}.") from None
    if problems:
        raise StudioError(str(problems[0]))
    return script


def starters(team: Team, agent: AgentDef) -> list[Starter]:
    """List the questions that an empty chat with the agent offers.

    An agent that has moved to a real model keeps those that name it, as long as some interface has the script.
    """
    own = team.config.interface(agent.settings.llm_interface)
    own_script = own.script if own else None
    paths = [own_script] if own_script else [interface.script for interface in team.config.llm_interfaces.values()]
    offered: list[Starter] = []
    for path in dict.fromkeys(filter(None, paths)):
        try:
            script, _ = parse_script(path, read_text(team.root / path).text)
        except (OSError, StudioError):
            logger.debug("No starters from %s, which cannot be read", path)  # a Problem tells the user
            continue
        for starter in script.starters:
            named = {agent.name, agent.address} & set(starter.agents)
            is_default = own_script and not starter.agents and agent.parent_id is None
            if starter.message and (named or is_default):
                offered.append(starter)
    return offered
