"""The project that is being made, in terms that all formats share."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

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
    """Gives out names that are allowed here, each once. `fallback` starts a name that would be invalid."""

    def __init__(self, fallback: str, *reserved: str) -> None:
        self._fallback = fallback
        self._taken = set(reserved)
        self._numbers: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """A free, valid name close to the wanted one: `Café bot` becomes `Cafe-bot`, and a second one `Cafe-bot-2`."""
        stem = wanted
        if name_error(wanted):
            letters = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
            stem = re.sub(r"[^\w]+", "-", letters).strip("-_")
        if name_error(stem[:MAX_NAME_LENGTH]):
            stem = f"{self._fallback}-{stem}".strip("-")
        stem = stem[:MAX_NAME_LENGTH]
        name = stem
        while name.lower() in self._taken:
            number = self._numbers.get(stem.lower(), 1) + 1
            self._numbers[stem.lower()] = number
            name = f"{stem[: MAX_NAME_LENGTH - 6]}-{number}"
        self._taken.add(name.lower())
        return name


class DraftModel(Struct):
    """A model interface. It gets its final name when the project is written."""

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
    """How one agent calls another."""

    origin: SourceField
    invoke: Invoke
    as_tool: bool = False


class DraftAgent(Struct, eq=False):
    """An agent of the new project. `origin` is where the source defines it."""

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
        """Let this agent call another. Two routes to one agent add up."""
        link = self.links.setdefault(child, DraftLink(origin, invoke))
        link.invoke = invoke if link.invoke == invoke else "both"
        link.as_tool |= as_tool

    def grant(self, server: str, access: ServerAccess) -> None:
        """Give the agent an MCP server. Two grants of one server add up, and the stricter approval holds."""
        if old := self.servers.get(server):
            access.only = None if old.only is None or access.only is None else [*old.only, *access.only]
            access.denied = [*old.denied, *access.denied]
            access.ask |= old.ask
        self.servers[server] = access

    def ask_instead_of(self, guard: SourceField) -> None:
        """Make every MCP call need approval, in place of code that could refuse a call and is not carried over."""
        if guard and self.servers:
            guard.approximated(
                f"`{guard.name}` could refuse a tool call, so each MCP call needs your approval instead."
            )
            for access in self.servers.values():
                access.ask = True
                access.unasked = []

    def set_schema(self, field: SourceField, schema: Any) -> None:
        """Set the output schema, or report why it cannot be used."""
        error = find_schema_error(schema) if isinstance(schema, dict) else ([], "It is not a mapping.")
        if error:
            _, reason = error
            field.left_out(f"`{field.name}` cannot be used, so the answer is not checked. {reason}")
        else:
            self.options["output_schema"] = schema


class DraftSkill(NamedTuple):
    """A skill of the new project."""

    description: str
    text: str


class Draft:
    """The agents, MCP servers and skills that have been read so far."""

    def __init__(self, source: ImportSource) -> None:
        self.source = source
        self.keys = KeyRedactor()
        self.agents: list[DraftAgent] = []
        self.servers: dict[str, dict[str, Any]] = {}
        self.skills: dict[str, DraftSkill] = {}
        self.server_names = NameAllocator("server")
        self._names = NameAllocator("agent", *_RESERVED)

    def agent(self, wanted: str, origin: SourceField) -> DraftAgent:
        """Add an agent, under the wanted name if that is valid and free."""
        agent = DraftAgent(self._names.claim(self.keys.redact(wanted)), origin)
        if agent.name != wanted:
            why = "is not allowed here" if name_error(wanted) else "is taken"
            origin.approximated(f"The name `{wanted}` {why}, so it is `{agent.name}`. Prompts still use the old name.")
        self.agents.append(agent)
        return agent

    def address(self, field: SourceField) -> str:
        """The address of a model's server, or a dead one if it cannot be copied.

        Leaving it out would send the requests to the public provider instead.
        """
        if re.fullmatch(r"(?i:https?)://[^\s$]+", field.word) and not self.keys.holds_a_key(field.word):
            return field.word
        field.note("to do", "This is not a plain address, or it holds a key. Set `api_base` in `studio.yaml`.")
        return "https://set-this-address.invalid"


def called_agents(agents: Iterable[DraftAgent]) -> set[DraftAgent]:
    """The agents that any of these can call."""
    called: set[DraftAgent] = set()
    for agent in agents:
        called.update(agent.links)
    return called


def thinking(field: SourceField) -> str:
    """The `thinking` setting for a field that holds a level or a budget of tokens."""
    word = field.word.lower()
    if not field or word in get_args(Thinking)[1:]:
        return word or "off"
    if re.fullmatch(r"\d{1,9}", word) and int(word):
        level = next((level for most, level in _TOKENS_TO_LEVEL if int(word) <= most), "high")
    else:
        level = "low" if word == "minimal" else "off"
    meaning = ", which leaves it to the provider" if level == "off" else ""
    field.approximated(f"`{field.name}: {field.word}` became `thinking: {level}`{meaning}.")
    return level
