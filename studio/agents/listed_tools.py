"""What the `tools` entries of an agent and of its loaded skills offer, and the entries that guard each tool."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from typing import TYPE_CHECKING

from studio.project.definitions import AgentDef, ToolDef
from studio.project.tool_inheritance import in_force

if TYPE_CHECKING:
    from studio.project.openapi.operations import Operation

_WILDCARDS = frozenset("*?[")


class _EntryIndex:
    """Finds the entries that match a name. An API may have a thousand, so only the patterns are tried one by one."""

    def __init__(self, entries: Sequence[ToolDef]) -> None:
        self._entries = entries
        self._patterns: list[int] = []
        self._by_name: dict[str, list[int]] = {}
        for position, entry in enumerate(entries):
            if _WILDCARDS.isdisjoint(entry.name):
                self._by_name.setdefault(entry.name, []).append(position)
            else:
                self._patterns.append(position)

    def matching(self, name: str) -> tuple[ToolDef, ...]:
        """Give the entries that match, in their order."""
        positions = [position for position in self._patterns if fnmatchcase(name, self._entries[position].name)]
        positions += self._by_name.get(name, ())
        return tuple(self._entries[position] for position in sorted(positions))


class ListedTools:
    """The flows, MCP tools, API operations and listed built-ins that an agent has, once it has read certain skills."""

    def __init__(
        self, agent: AgentDef, skills_read: Collection[str] = (), allowlists: Sequence[Sequence[str]] = ()
    ) -> None:
        """Each allowlist is a list of patterns, one of which a tool must match."""
        lists = [agent.tools, *(skill.tools for skill in agent.skills if skill.auto_load or skill.name in skills_read)]
        self._entries = list(chain(*lists))
        self._own, *self._of_skills = map(_EntryIndex, lists)
        self._operations: dict[str, Operation] = {}
        for entry in self._entries:
            if entry.api:
                self._operations |= entry.named_operations
        self._inherited = agent.inherited_tools
        self._allowlists = allowlists

    def rules(self, name: str) -> tuple[ToolDef, ...] | None:
        """Give the entries that guard a tool, inherited ones last. None if an entry or an allowlist turns it off."""
        found = self._own.matching(name)
        for entries in self._of_skills:
            found += entries.matching(name)
        is_allowed = all(any(fnmatchcase(name, pattern) for pattern in allowlist) for allowlist in self._allowlists)
        if not is_allowed or not all(entry.enabled for entry in found):
            return None
        if above := [inherited for inherited in self._inherited if fnmatchcase(name, inherited.entry.name)]:
            found += tuple(inherited.entry for inherited in in_force(found, above))
        if name in self._operations:
            found += self._implied_by_method(name, found)
        return found

    def _implied_by_method(self, name: str, rules: tuple[ToolDef, ...]) -> tuple[ToolDef, ...]:
        """Give the rule that an operation has by default: a GET is read-only, and any other call needs approval."""
        if self._operations[name].method == "GET":
            is_denied = any("read_only" in rule.turned_off for rule in rules)
            return () if is_denied else (ToolDef(name, read_only=True),)
        return () if self._waives_approval(name) else (ToolDef(name, approve=True),)

    def _waives_approval(self, name: str) -> bool:
        """Whether the author wrote `approve: false` for the operation.

        The model chooses which skills to read. So a skill has a say only where the agent does not list the operation
        itself, and then all that list it must agree.
        """
        own = self._own.matching(name)
        deciding = [own] if own else filter(None, (entries.matching(name) for entries in self._of_skills))
        return all(any("approve" in entry.turned_off for entry in entries) for entries in deciding)

    def offered(self) -> Iterator[tuple[ToolDef, tuple[ToolDef, ...]]]:
        """Give one entry for each tool that is offered, with its rules. That of an API has just one operation."""
        by_name = {}
        for entry in self._entries:
            if entry.api:
                for name, operation in entry.named_operations.items():
                    by_name[name] = ToolDef(name, api=entry.api, operations=(operation,))
            else:
                by_name[entry.name] = entry
        for name, entry in by_name.items():
            rules = self.rules(name)
            if rules is not None:
                yield entry, rules


def bound_parameters(agent: AgentDef, name: str) -> set[str]:
    """Give the parameters of a tool that `bind` fills, once all of the agent's skills are read."""
    return bound_by(rules_with_all_skills(agent, name))


def rules_with_all_skills(agent: AgentDef, name: str) -> tuple[ToolDef, ...]:
    """Give the entries that guard a tool, once all of the agent's skills are read."""
    return ListedTools(agent, [skill.name for skill in agent.skills]).rules(name) or ()


def bound_by(rules: Sequence[ToolDef]) -> set[str]:
    """Give the parameters that these entries fill with `bind`."""
    parameters: set[str] = set()
    for rule in rules:
        parameters.update(binding.parameter for binding in rule.bind)
    return parameters
