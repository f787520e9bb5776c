"""A project's breakpoints, which last from one start to the next."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from os import fsencode
from pathlib import Path

from msgspec import DecodeError, json
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from studio.core.records import Span
from studio.project.definitions import AgentDef, Team
from studio.traces.debugging import Breakpoint, When
from studio.ui.client.turns import TurnState
from studio.util import user_state
from studio.util.atomic import write_atomically

ANY_ERROR, ANY_MODEL_CALL = Breakpoint("error"), Breakpoint("model")


class Breakpoints(QObject):
    changed = Signal()

    def __init__(self, root: Path, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.all: list[Breakpoint] = []
        self._file = user_state.data_folder() / "breakpoints" / f"{sha256(fsencode(root)).hexdigest()[:24]}.json"
        with suppress(OSError, DecodeError):
            self.all = json.decode(self._file.read_bytes(), type=list[Breakpoint])

    def add(self, points: Iterable[Breakpoint]) -> None:
        self._keep(list(dict.fromkeys([*self.all, *points])))

    def remove(self, points: Iterable[Breakpoint]) -> None:
        gone = set(points)
        self._keep([point for point in self.all if point not in gone])

    def toggle(self, point: Breakpoint) -> None:
        (self.remove if point in self.all else self.add)([point])

    def at_step(self, state: TurnState, span: Span) -> list[Breakpoint]:
        aimed = [point for point in self.all if point.aims_at(span)]
        return [point for point in aimed if point.agent_id is None or point.agent_id == state.agent_id_of(span)]

    def at_place(self, places: Iterable[Breakpoint]) -> list[Breakpoint]:
        """Those that show where `places` would be set: before or after and, on a flow, for any agent."""
        return [point for place in places for point in self.all if _stands_at(point, place)]

    def toggle_place(self, places: list[Breakpoint]) -> None:
        if present := self.at_place(places):
            self.remove(present)
        else:
            self.add(places)

    def follow(self, moves: list[tuple[AgentDef, AgentDef]]) -> None:
        """Agents as they were and as they are. One that is offered as a tool gives that tool its name."""
        ids: dict[str | None, str] = {old.id: new.id for old, new in moves}
        tools = {(old.parent_id or "", old.name): new.name for old, new in moves if old.parent_id}

        def moved(point: Breakpoint) -> Breakpoint:
            tool = tools.get((point.agent_id or "", point.tool or ""))
            return replace(point, agent_id=ids.get(point.agent_id) or point.agent_id, tool=tool or point.tool)

        self._change(moved)

    def follow_flow(self, old: str, new: str) -> None:
        def renamed(point: Breakpoint) -> Breakpoint:
            product, mark, name = (point.tool or "").rpartition("__")
            return replace(point, tool=product + mark + new) if name == old else point

        self._change(renamed)

    def _change(self, change: Callable[[Breakpoint], Breakpoint]) -> None:
        points = list(map(change, self.all))
        if points != self.all:
            self._keep(list(dict.fromkeys(points)))

    def _keep(self, points: list[Breakpoint]) -> None:
        self.all = points
        self.changed.emit()
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._file, json.encode(points))


def for_step(state: TurnState, span: Span, when: When = "before") -> Breakpoint | None:
    """None for a hook, at which only an error pauses, and for an agent that the window does not run."""
    if span.kind == "hook" or state.in_code:
        return None
    return Breakpoint(span.kind, state.agent_id_of(span), span.name if span.kind == "tool" else None, when)


def describe(point: Breakpoint, team: Team) -> str:
    agent = team.agents.get(point.agent_id or "")
    who = agent.address if agent else f"{point.agent_id} (no longer exists)" if point.agent_id else "any agent"
    if point.on == "error":
        return f"On an error in {who}"
    step = {"agent": "a run of", "model": "a model call of", "tool": f"{point.tool or 'any tool'} in"}[point.on]
    return f"{point.when.capitalize()} {step} {who}"


def _stands_at(point: Breakpoint, place: Breakpoint) -> bool:
    same_tool = place.tool in (point.tool, (point.tool or "").split("__")[-1])
    return point.on == place.on and same_tool and place.agent_id in (None, point.agent_id)
