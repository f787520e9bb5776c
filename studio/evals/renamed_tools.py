"""Finding the name that a renamed tool has in a recording."""

from collections.abc import Iterable
from typing import Any

from studio.agents.tool_names import wire_names
from studio.core.json_values import as_text
from studio.evals import format_1
from studio.evals.recording import Recording, Tools, replies_in

Definition = dict[str, Any]


class RenamedTools:
    """A tool was renamed if one has gone, one has come, and models are told the same of both but for the name."""

    def __init__(self, recording: Recording | None, called: Iterable[str]) -> None:
        self._then: dict[str, Definition] = {}
        for _, step in replies_in(recording.turns if recording else []):
            if step.request:
                self._then |= _by_name(format_1.read_tools(step.request.get("tools") or []))
            elif step.authored:
                self._then |= _by_name(step.authored.tools or {})
        self._now: dict[str, Definition] = {}
        self._called = {wire: name for name, wire in wire_names(called).items()}

    def note_offered(self, tools: Tools) -> None:
        self._now |= _by_name(tools)

    def recorded_name(self, name: str) -> str:
        """Its own, unless exactly one old and one new tool fit each other."""
        wire = wire_names([name])[name]
        if wire in self._then or wire not in self._now:
            return name
        gone = [old for old in self._then.keys() - self._now.keys() if _alike(self._then[old], self._now[wire])]
        if len(gone) != 1:
            return name
        come = [new for new in self._now.keys() - self._then.keys() if _alike(self._then[gone[0]], self._now[new])]
        return self._called.get(gone[0], name) if come == [wire] else name


def _by_name(tools: Tools) -> dict[str, Definition]:
    """Format 1 has only the names that a model saw, so both sides go by those."""
    return {name: {"name": name, **tool} for name, tool in format_1.tools_as_stored(tools).items()}


def _alike(old: Definition, new: Definition) -> bool:
    """A description that names its tool may have followed the rename or not."""
    return old | {"name": new["name"]} == new or as_text(old).replace(old["name"], new["name"]) == as_text(new)
