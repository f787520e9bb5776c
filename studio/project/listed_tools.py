"""What the `tools` entries of an agent and of its loaded skills offer, and the entries that guard each tool."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from studio.project.definitions import AgentDef, ToolDef


class ListedTools:
    def __init__(self, agent: AgentDef, skills_read: Collection[str] = (), caps: Sequence[Sequence[str]] = ()) -> None:
        """Each of `caps` is a list of patterns, one of which a tool must fit."""
        loaded = (skill for skill in agent.skills if skill.auto_load or skill.name in skills_read)
        self._entries = [*agent.tools, *(entry for skill in loaded for entry in skill.tools)]
        self._caps = caps

    def rules(self, name: str) -> tuple[ToolDef, ...] | None:
        """Every entry for a tool guards it. None when it is not offered: any one entry turns it off."""
        found = tuple(entry for entry in self._entries if fnmatchcase(name, entry.name))
        within_caps = all(any(fnmatchcase(name, pattern) for pattern in cap) for cap in self._caps)
        return found if within_caps and all(entry.enabled for entry in found) else None

    def offered(self) -> Iterator[tuple[ToolDef, tuple[ToolDef, ...]]]:
        """Each name once, with its rules."""
        for name, entry in {entry.name: entry for entry in self._entries}.items():
            if (rules := self.rules(name)) is not None:
                yield entry, rules
