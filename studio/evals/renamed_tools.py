"""Finding the name that a renamed tool has in a recording."""

from collections.abc import Iterable
from typing import Any

from studio.evals.recording import Recording, replies_in
from studio.journal.history import as_text
from studio.project.wire import wire_names

Definition = dict[str, Any]


class RenamedTools:
    """A tool was renamed if one has gone, one has come, and models are told the same of both but for the name."""

    def __init__(self, recording: Recording | None, called: Iterable[str]) -> None:
        replies = replies_in(recording.turns if recording else [])
        self._then = _by_name(tool for _, step in replies for tool in (step.request or {}).get("tools") or ())
        self._now: dict[str, Definition] = {}
        self._called = {wire: name for name, wire in wire_names(called).items()}

    def note_offered(self, tools: Iterable[dict[str, Any]]) -> None:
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


def _by_name(tools: Iterable[dict[str, Any]]) -> dict[str, Definition]:
    return {tool["function"]["name"]: tool["function"] for tool in tools}


def _alike(old: Definition, new: Definition) -> bool:
    """A description that names its tool may have followed the rename or not."""
    return old | {"name": new["name"]} == new or as_text(old).replace(old["name"], new["name"]) == as_text(new)
