"""The one answer to "what does this name refer to?". Each answer is recorded, with where the name is written.

For `tools: [refund]` in the Data Product `shop`, the keys `("flow", "shop", "refund")` and then
`("flow", "SharedObjects", "refund")` are looked up. The first that exists is the reference's target.
"""

import posixpath
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from studio.project.definitions import BUILT_IN_TOOLS, FlowDef, ToolDef
from studio.project.loading.disk import join, relative_path
from studio.project.loading.layout import SHARED, AgentPlace, skills_folder
from studio.project.schema.types import Refers, SpannedStr

SymbolKind = Literal[
    "flow", "skill", "agent", "product", "model", "mcp", "api", "operation", "file", "database", "openapi",
    "program", "references", "skill-files", "unknown",
]  # fmt: skip
SymbolKey = tuple[SymbolKind, str, str]  # kind, scope and name

# Present while a config file is too broken to tell which interfaces it defines.
INTERFACES_UNKNOWN: SymbolKey = ("unknown", "", "interfaces")


class Symbol(Struct, frozen=True, gc=False):
    """Something that a name can refer to, and where it is defined."""

    path: str
    line: int = 1
    value: Any = None


class Reference(Struct, frozen=True, gc=False):
    """A name as it is written in a file, and what it refers to."""

    refers: Refers
    name: str  # without any `LU__<lu>__`
    path: str
    start: int  # the whole value, with any quotes
    end: int
    searched: tuple[SymbolKey, ...]  # in order; empty for a path that leaves the project
    target: SymbolKey | None  # a key of `Project.symbols`
    subject: str = ""


def agents_scope(product_path: str) -> str:
    """Give the scope of a Data Product's top-level agents. A sub-agent's is the folder that holds its file."""
    return join(product_path, "AI/Agents")


def agent_key(place: AgentPlace) -> SymbolKey:
    """Give the key under which an agent is found among the symbols."""
    scope = place.path.rpartition("/")[0] if place.parent_id else agents_scope(place.product_path)
    return "agent", scope, place.name


def skill_scopes(shared: Symbol | None, home: str, product_path: str) -> list[str]:
    """List the folders in which an agent's skills are looked for, in order. `shared` is SharedObjects."""
    folders = [f"{home}/Skills", skills_folder(product_path)]
    if shared:
        folders.append(skills_folder(shared.path))
    return folders


class Resolver:
    """Resolves the names of one file, as seen from one Data Product."""

    def __init__(self, symbols: Mapping[SymbolKey, Symbol], path: str, product: str = "", subject: str = "") -> None:
        self.symbols = symbols
        self.path = path
        self.product = product
        self.subject = subject
        self.references: list[Reference] = []
        self.uses: set[SymbolKey] = set()  # the outcome stands until one of these changes

    def within(self, path: str, subject: str) -> "Resolver":
        """Make a resolver for the names of another file, which are recorded with this one's."""
        other = Resolver(self.symbols, path, self.product, subject)
        other.references = self.references
        other.uses = self.uses
        return other

    def get(self, key: SymbolKey) -> Symbol | None:
        """Look a symbol up without recording a reference."""
        self.uses.add(key)
        return self.symbols.get(key)

    def _find(
        self, refers: Refers, word: SpannedStr, keys: tuple[SymbolKey, ...], name: str | None = None
    ) -> Symbol | None:
        """Give the symbol of the first key that exists, and record the reference."""
        target = symbol = None
        for key in keys:
            self.uses.add(key)
            symbol = self.symbols.get(key)
            if symbol is not None:
                target = key
                break
        name = word.text if name is None else name
        self.references.append(Reference(refers, name, self.path, word.start, word.end, keys, target, self.subject))
        return symbol

    def flow(self, word: SpannedStr | None, refers: Refers = "hook") -> FlowDef | None:
        """Resolve a flow's name, plain or as `LU__<lu>__<flow>`."""
        if word is None:
            return None
        name = word.text
        if name.startswith("LU__") and "__" in name.removeprefix("LU__"):
            product, name = self._split(name.removeprefix("LU__"), "product")
            if not self._find("product", word, _keys("product", product, ""), product):
                return None
            symbol = self._find(refers, word, _keys("flow", name, product), name)
        else:
            symbol = self._find(refers, word, _keys("flow", name, self.product, SHARED))
        return symbol.value if symbol else None

    def has_flow(self, name: str) -> bool:
        """Whether the plain name stands for a flow. Asking makes no reference."""
        return any(self.get(key) for key in _keys("flow", name, self.product, SHARED))

    def _split(self, text: str, kind: SymbolKind) -> tuple[str, str]:
        """Split `<owner>__<rest>` where that gives an owner that exists, since its name may hold `__` too."""
        splits = [(text[:at], text[at + 2 :]) for at in range(min(len(text), 255)) if text.startswith("__", at)]
        for owner, rest in splits:
            if self.get((kind, "", owner)):
                return owner, rest
        return splits[0] if splits else (text, "")

    def tool(self, word: SpannedStr) -> ToolDef | None:
        """Resolve the name of a `tools` entry, and give the entry without options."""
        name = word.text
        if name in BUILT_IN_TOOLS:
            return ToolDef(name)
        if name.startswith("MCP__"):
            interface, _ = self._split(name.removeprefix("MCP__"), "mcp")
            return ToolDef(name) if "*" in interface or self.interface(word, "mcp", interface) else None
        if name.startswith("API__") and not self.has_flow(name):
            return self._api_tool(word)
        flow = self.flow(word, "tool")
        return ToolDef(name, flow) if flow else None

    def _api_tool(self, word: SpannedStr) -> ToolDef | None:
        """Resolve `API__<interface>__<operation>`, whose last part may be a pattern."""
        name, pattern = self._split(word.text.removeprefix("API__"), "api")
        if not self.interface(word, "api", name):
            return None
        symbol = self.get(("api", "", name))
        description = symbol.value.description if symbol else None
        if description is None or description.error:  # the interface has a Problem of its own
            return ToolDef(word.text, api=name)
        known = description.operations
        if pattern in known:
            matched = [known[pattern]]
        else:
            matched = [operation for operation in known.values() if fnmatchcase(operation.name, pattern)]
        if pattern in known or not matched:
            self._find("operation", word, (("operation", name, pattern),), pattern)
        return ToolDef(word.text, api=name, operations=tuple(matched)) if matched else None

    def interface(
        self, word: SpannedStr, refers: Literal["model", "role", "mcp", "api"], name: str | None = None
    ) -> bool:
        """Whether the name can stand for an interface. `name` is the part of the word that does, if not all."""
        name = word.text if name is None else name
        key: SymbolKey = ("model" if refers == "role" else refers, "", name)
        is_model_string = refers == "model" and "/" in name
        if not self.get(key) and (is_model_string or self.get(INTERFACES_UNKNOWN)):
            return True
        return bool(self._find(refers, word, (key,), name))

    def skill(self, word: SpannedStr, place: AgentPlace) -> Symbol | None:
        folders = skill_scopes(self.get(("product", "", SHARED)), place.home, place.product_path)
        return self._find("skill", word, _keys("skill", word.text, *folders))

    def sub_agent(self, word: SpannedStr, place: AgentPlace, lu: SpannedStr | None, sibling: bool) -> Symbol | None:
        """Resolve a `sub_agents` entry of the agent at `place`."""
        if lu is None:
            folder = posixpath.dirname(place.path) if sibling else f"{place.folder}/Subagents"
            return self._find("sub-agent", word, (("agent", folder, word.text),))
        product = self._find("product", lu, _keys("product", lu.text, ""))
        if product is None:
            return None
        return self._find("linked-agent", word, _keys("agent", word.text, agents_scope(product.path)))

    def file(
        self, word: SpannedStr, refers: Literal["prompt-file", "script", "database", "openapi"], folder: str
    ) -> Symbol | None:
        """Resolve a path that is written relative to `folder`."""
        path = relative_path(folder, word.text)
        kind: SymbolKind = refers if refers == "database" or refers == "openapi" else "file"
        return self._find(refers, word, () if path is None else _keys(kind, path, ""))


@lru_cache(maxsize=1024)
def _keys(kind: SymbolKind, name: str, *scopes: str) -> tuple[SymbolKey, ...]:
    """Make the keys for a name in each scope. They are cached, because most agents look for the same names."""
    return tuple((kind, scope, name) for scope in scopes)


def candidates(symbols: Iterable[SymbolKey], reference: Reference) -> list[str]:
    """List the names that would resolve in the reference's place."""
    scopes = {(kind, scope) for kind, scope, _ in reference.searched}
    names = [name for kind, scope, name in symbols if (kind, scope) in scopes]
    return [*names, *BUILT_IN_TOOLS] if reference.refers == "tool" else names
