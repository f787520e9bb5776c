"""Which options of the `tools` entries above a folder sub-agent hold for its own tools.

Each option comes from the nearest agent that sets it for the tool:

    desk                  wipe: {approve: true, before: Check}
    desk/refunds          (does not list `wipe`)
    desk/refunds/fraud    wipe: {approve: false}        so `Check` runs, and nobody is asked

Only a running MCP server knows its tools. So `inherited_by` keeps every pattern that may match one, and `in_force`
decides once the tool's name is known. The entries of an API are patterns too, and are treated alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby

from msgspec.structs import replace

from studio.project.definitions import AgentDef, InheritedTool, ToolDef
from studio.util.lazy import lazy_pattern

_PLAIN = ToolDef("")
_WILDCARD = lazy_pattern(r"[*?\[]")


def passed_to_children(agent: AgentDef, above: tuple[InheritedTool, ...]) -> tuple[InheritedTool, ...]:
    """Give the entries that an agent's folder sub-agents start from, nearest first.

    Disabled entries and those of unread skills count too.
    """
    entries = [_as_passed_down(tool) for tool in agent.listed_tools if tool.options_set]
    own = [InheritedTool(agent.id, entry) for entry in entries if entry.options_set]
    return (*own, *above) if own else above


def _as_passed_down(tool: ToolDef) -> ToolDef:
    """Give an entry as sub-agents inherit it. Only an agent's own entry can waive the approval of an API call."""
    turned_off = tool.turned_off - {"approve"} if tool.api else tool.turned_off
    return replace(tool, enabled=True, turned_off=turned_off)


def in_force(own: Iterable[ToolDef], above: Iterable[InheritedTool]) -> Iterator[InheritedTool]:
    """Give the entries above for one tool, each without the options that a nearer agent sets."""
    already_set = _options_set_by(own)
    for agent_id, group in groupby(above, key=lambda inherited: inherited.agent_id):
        entries = [inherited.entry for inherited in group]
        for entry in entries:
            if entry.options_set - already_set:
                yield InheritedTool(agent_id, _without(entry, already_set))
        already_set |= _options_set_by(entries)


def inherited_by(agent: AgentDef, above: Sequence[InheritedTool]) -> tuple[InheritedTool, ...]:
    """Give those of the entries above that can apply to the agent's tools, under its own names for them."""
    always_loaded = list(agent.tools)
    for skill in agent.skills:
        if skill.auto_load:
            always_loaded += skill.tools
    return (*_for_listed_tools(agent, always_loaded, above), *_for_patterns(agent, always_loaded, above))


def may_have(agent: AgentDef, tool: ToolDef) -> bool:
    """Whether another agent's entry names a tool that this agent may be offered."""
    if tool.is_mcp:
        return any(_may_match_server(tool.name, server) for server in agent.mcp_interfaces)
    if tool.api:
        own_entries = [own for own in agent.listed_tools if own.enabled and own.api == tool.api]
        return any(not set(own.operations).isdisjoint(tool.operations) for own in own_entries)
    return any(own.enabled and _identity(own) == _identity(tool) for own in agent.listed_tools)


def naming(tool: ToolDef, above: Iterable[InheritedTool]) -> list[InheritedTool]:
    """Give those of the entries above that name the entry's tool, or all of its MCP tools or operations."""
    if _is_pattern(tool):
        return [inherited for inherited in above if _covers(inherited.entry.name, tool.name)]
    return [inherited for inherited in above if _identity(inherited.entry) == _identity(tool)]


def _for_listed_tools(
    agent: AgentDef, always_loaded: list[ToolDef], above: Sequence[InheritedTool]
) -> Iterator[InheritedTool]:
    """Give the entries above that apply to the agent's flows and built-in tools."""
    by_identity: dict[tuple[str, str], list[InheritedTool]] = {}
    for inherited in above:
        by_identity.setdefault(_identity(inherited.entry), []).append(inherited)
    by_name: dict[str, list[ToolDef]] = {}
    for tool in agent.listed_tools:
        if not _is_pattern(tool) and _identity(tool) in by_identity:
            by_name.setdefault(tool.name, []).append(tool)
    for name, entries in by_name.items():
        certain = [entry for entry in entries if entry in always_loaded]
        if not all(entry.enabled for entry in certain) or not any(entry.enabled for entry in entries):
            continue
        if not certain:
            # Any one of the skills may be the only one that is read, so only what all of them set counts.
            common = frozenset.intersection(*(entry.options_set for entry in entries))
            certain = [ToolDef(name, turned_off=common)]
        for inherited in in_force(certain, by_identity[_identity(entries[0])]):
            yield replace(inherited, entry=replace(inherited.entry, name=name))


def _for_patterns(
    agent: AgentDef, always_loaded: list[ToolDef], above: Sequence[InheritedTool]
) -> Iterator[InheritedTool]:
    """Give the entries above that may apply to the tools of the agent's MCP servers and APIs."""
    patterns = [inherited for inherited in above if _is_pattern(inherited.entry) and may_have(agent, inherited.entry)]
    for index, inherited in enumerate(patterns):
        nearer = [other.entry for other in patterns[:index] if other.agent_id != inherited.agent_id]
        covering = [entry for entry in (*always_loaded, *nearer) if _covers(entry.name, inherited.entry.name)]
        if all(entry.enabled for entry in covering):
            yield from in_force(covering, [inherited])


def _is_pattern(tool: ToolDef) -> bool:
    return tool.is_mcp or tool.api is not None


def _options_set_by(entries: Iterable[ToolDef]) -> set[str]:
    return set().union(*(entry.options_set for entry in entries))


def _identity(tool: ToolDef) -> tuple[str, str]:
    """Identify an entry's tool. A flow is one tool, whether it is listed as `pay` or as `LU__shop__pay`."""
    return (tool.flow.path, tool.flow.name) if tool.flow else ("", tool.name)


def _may_match_server(pattern: str, server: str) -> bool:
    prefix = f"MCP__{server}__"
    fixed_start = _WILDCARD.split(pattern)[0]
    has_wildcard = fixed_start != pattern
    return fixed_start.startswith(prefix) or (has_wildcard and prefix.startswith(fixed_start))


def _covers(pattern: str, other: str) -> bool:
    """Whether the pattern surely matches every name that the other one matches."""
    if pattern == other:
        return True
    return "?" not in pattern and "[" not in pattern + other and fnmatchcase(other, pattern)


def _without(entry: ToolDef, options: set[str]) -> ToolDef:
    """Copy an entry without these options."""
    plain = {option: getattr(_PLAIN, option) for option in options}
    return replace(entry, turned_off=entry.turned_off - options, **plain)
