"""What the `tools` entries of an agent and of its loaded skills offer, and the entries that guard each tool."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from studio.project.definitions import AgentDef, ToolDef
from studio.project.tool_inheritance import in_force


class ListedTools:
    """The flows, MCP tools and listed built-ins that an agent has, once it has read certain skills."""

    def __init__(
        self, agent: AgentDef, skills_read: Collection[str] = (), allowlists: Sequence[Sequence[str]] = ()
    ) -> None:
        """Each allowlist is a list of patterns, one of which a tool must match."""
        self._entries = list(agent.tools)
        for skill in agent.skills:
            if skill.auto_load or skill.name in skills_read:
                self._entries += skill.tools
        self._inherited = agent.inherited_tools
        self._allowlists = allowlists

    def rules(self, name: str) -> tuple[ToolDef, ...] | None:
        """Give the entries that guard a tool, inherited ones last. None if an entry or an allowlist turns it off."""
        found = tuple(entry for entry in self._entries if fnmatchcase(name, entry.name))
        is_allowed = all(any(fnmatchcase(name, pattern) for pattern in allowlist) for allowlist in self._allowlists)
        if not is_allowed or not all(entry.enabled for entry in found):
            return None
        if above := [inherited for inherited in self._inherited if fnmatchcase(name, inherited.entry.name)]:
            found += tuple(inherited.entry for inherited in in_force(found, above))
        return found

    def offered(self) -> Iterator[tuple[ToolDef, tuple[ToolDef, ...]]]:
        """Give one entry for each tool that is offered, with its rules."""
        by_name = {entry.name: entry for entry in self._entries}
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
