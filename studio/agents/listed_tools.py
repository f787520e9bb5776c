"""What the `tools` entries of an agent and of its loaded skills offer, and the entries that guard each tool."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from studio.project.definitions import AgentDef, ToolDef
from studio.project.tool_inheritance import in_force


class ListedTools:
    def __init__(
        self, agent: AgentDef, skills_read: Collection[str] = (), allowlists: Sequence[Sequence[str]] = ()
    ) -> None:
        """Each of `caps` is a list of patterns, one of which a tool must fit."""
        loaded = (skill for skill in agent.skills if skill.auto_load or skill.name in skills_read)
        self._entries = [*agent.tools, *(entry for skill in loaded for entry in skill.tools)]
        self._inherited = agent.inherited_tools
        self._allowlists = allowlists

    def rules(self, name: str) -> tuple[ToolDef, ...] | None:
        """The entries that guard a tool, inherited ones last. None when it is not offered: any entry turns it off."""
        found = tuple(entry for entry in self._entries if fnmatchcase(name, entry.name))
        is_allowed = all(any(fnmatchcase(name, pattern) for pattern in cap) for cap in self._allowlists)
        if not is_allowed or not all(entry.enabled for entry in found):
            return None
        if above := [inherited for inherited in self._inherited if fnmatchcase(name, inherited.entry.name)]:
            found += tuple(inherited.entry for inherited in in_force(found, above))
        return found

    def offered(self) -> Iterator[tuple[ToolDef, tuple[ToolDef, ...]]]:
        """Each name once, with its rules."""
        for name, entry in {entry.name: entry for entry in self._entries}.items():
            if (rules := self.rules(name)) is not None:
                yield entry, rules


def bound_parameters(agent: AgentDef, name: str) -> set[str]:
    """The parameters of a tool that `bind` fills, once all of the agent's skills are read."""
    rules = ListedTools(agent, [skill.name for skill in agent.skills]).rules(name)
    return {binding.parameter for rule in rules or () for binding in rule.bind}
