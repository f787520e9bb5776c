"""The project that is being made, in terms that all formats share."""

import re
import unicodedata
from typing import Any, get_args

from msgspec import Struct

from studio.analysis.edits.create import MAX_NAME_LENGTH, name_error
from studio.importers.fields import SourceField
from studio.importers.redaction import KeyRedactor
from studio.importers.source import ImportSource
from studio.project.definitions import Invoke, Thinking
from studio.project.schema.output_schema import find_schema_error

# An agent of such a name would be taken for a part of the layout, or for one of the runtime's tools.
_RESERVED = ("agent", "readme", "subagents", "node_modules", "task", "delegate", "ask_user", "read_skill")
_TOKENS_TO_LEVEL = ((2048, "low"), (8192, "medium"))


class NameAllocator:
    """Gives out names that are allowed here, each once."""

    def __init__(self, stand_in: str, *reserved: str) -> None:
        self._stand_in = stand_in
        self._taken = set(reserved)
        self._numbers: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        letters = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        stem = wanted if not name_error(wanted) else re.sub(r"[^\w]+", "-", letters).strip("-_")
        if name_error(stem[:MAX_NAME_LENGTH]):
            stem = f"{self._stand_in}-{stem}".strip("-")
        name = stem = stem[:MAX_NAME_LENGTH]
        while name.lower() in self._taken:
            number = self._numbers[stem.lower()] = self._numbers.get(stem.lower(), 1) + 1
            name = f"{stem[: MAX_NAME_LENGTH - 6]}-{number}"
        self._taken.add(name.lower())
        return name


class DraftModel(Struct):
    name: str  # as wished for
    interface: dict[str, Any]
    fallback: list["DraftModel"] = []


class ServerAccess(Struct):
    """What an agent may do with one MCP server. The lists hold patterns of its tools' own names."""

    only: list[str] | None = None
    denied: list[str] = []
    ask: bool = False
    unasked: list[str] = []  # exceptions to `ask`
    always_asked: list[str] = []  # whatever `unasked` says


class DraftLink(Struct):
    origin: SourceField
    invoke: Invoke
    as_tool: bool = False


class DraftAgent(Struct, eq=False):
    name: str
    origin: SourceField
    description: str = ""
    prompt: str = ""
    model: DraftModel | None = None
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}  # further keys of its file
    tools: list[str] = []
    servers: dict[str, ServerAccess] = {}
    links: dict["DraftAgent", DraftLink] = {}

    def link(self, child: "DraftAgent", origin: SourceField, invoke: Invoke, as_tool: bool = False) -> None:
        link = self.links.setdefault(child, DraftLink(origin, invoke))
        link.invoke = invoke if link.invoke == invoke else "both"
        link.as_tool |= as_tool

    def give(self, server: str, access: ServerAccess) -> None:
        """Two grants of one server add up, and the stricter approval holds."""
        if old := self.servers.get(server):
            access.only = None if old.only is None or access.only is None else [*old.only, *access.only]
            access.denied = [*old.denied, *access.denied]
            access.ask |= old.ask
        self.servers[server] = access

    def ask_instead_of(self, guard: SourceField) -> None:
        """For code that could refuse a call, and that is not carried over."""
        if guard and self.servers:
            guard.approximated(
                f"`{guard.name}` could refuse a tool call, so each MCP call needs your approval instead."
            )
            for access in self.servers.values():
                access.ask, access.unasked = True, []

    def set_schema(self, field: SourceField, schema: Any) -> None:
        fault = find_schema_error(schema) if isinstance(schema, dict) else ([], "It is not a mapping.")
        if fault:
            field.left_out(f"`{field.name}` cannot be used, so the answer is not checked. {fault[1]}")
        else:
            self.options["output_schema"] = schema


class Draft:
    def __init__(self, source: ImportSource) -> None:
        self.source = source
        self.keys = KeyRedactor()
        self.agents: list[DraftAgent] = []
        self.servers: dict[str, dict[str, Any]] = {}
        self.skills: dict[str, tuple[str, str]] = {}  # description and text
        self.server_names = NameAllocator("server")
        self._names = NameAllocator("agent", *_RESERVED)

    def agent(self, wanted: str, origin: SourceField) -> DraftAgent:
        agent = DraftAgent(self._names.claim(self.keys.hidden(wanted)), origin)
        if agent.name != wanted:
            why = "is not allowed here" if name_error(wanted) else "is taken"
            origin.approximated(f"The name `{wanted}` {why}, so it is `{agent.name}`. Prompts still use the old name.")
        self.agents.append(agent)
        return agent

    def address(self, field: SourceField) -> str:
        """Of a model's server. Leaving it out would send the requests to the public provider instead."""
        if re.fullmatch(r"(?i:https?)://[^\s$]+", field.word) and not self.keys.holds_a_key(field.word):
            return field.word
        field.note("to do", "This is not a plain address, or it holds a key. Set `api_base` in `studio.yaml`.")
        return "https://set-this-address.invalid"


def thinking(field: SourceField) -> str:
    """From a level, or from a budget of tokens."""
    word = field.word.lower()
    if not field or word in get_args(Thinking)[1:]:
        return word or "off"
    if re.fullmatch(r"\d{1,9}", word) and int(word):
        level = next((level for most, level in _TOKENS_TO_LEVEL if int(word) <= most), "high")
    else:
        level = "low" if word == "minimal" else "off"
    meaning = ", which leaves it to the provider" * (level == "off")
    field.approximated(f"`{field.name}: {field.word}` became `thinking: {level}`{meaning}.")
    return level
