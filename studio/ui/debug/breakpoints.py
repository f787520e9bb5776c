"""A project's breakpoints, which last from one start to the next."""

import logging
from collections.abc import Callable, Iterable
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

log = logging.getLogger(__name__)

ANY_ERROR = Breakpoint("error")
ANY_MODEL_CALL = Breakpoint("model")


class Breakpoints(QObject):
    """The breakpoints of one project, saved in the user's data folder at each change."""

    changed = Signal()

    def __init__(self, root: Path, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.all: list[Breakpoint] = []
        self._file = user_state.data_folder() / "breakpoints" / f"{sha256(fsencode(root)).hexdigest()[:24]}.json"
        try:
            self.all = json.decode(self._file.read_bytes(), type=list[Breakpoint])
        except (OSError, DecodeError) as error:
            log.debug("No breakpoints were loaded: %s", type(error).__name__)

    def add(self, points: Iterable[Breakpoint]) -> None:
        self._save(list(dict.fromkeys([*self.all, *points])))

    def remove(self, points: Iterable[Breakpoint]) -> None:
        gone = set(points)
        self._save([point for point in self.all if point not in gone])

    def toggle(self, point: Breakpoint) -> None:
        if point in self.all:
            self.remove([point])
        else:
            self.add([point])

    def at_step(self, state: TurnState, span: Span) -> list[Breakpoint]:
        """List the breakpoints that apply to a step of a trace."""
        aimed = [point for point in self.all if point.aims_at(span)]
        return [point for point in aimed if point.agent_id is None or point.agent_id == state.agent_id_of(span)]

    def at_place(self, places: Iterable[Breakpoint]) -> list[Breakpoint]:
        """List the breakpoints that show where `places` would be set: before or after and, on a flow, for any agent."""
        shown = []
        for place in places:
            shown += [point for point in self.all if _is_shown_at(point, place)]
        return shown

    def toggle_place(self, places: list[Breakpoint]) -> None:
        """Remove the breakpoints that show at a line or card or, if it has none, set `places`."""
        if present := self.at_place(places):
            self.remove(present)
        else:
            self.add(places)

    def follow(self, moves: list[tuple[AgentDef, AgentDef]]) -> None:
        """Update breakpoints after agents were moved or renamed.

        Each move is the agent before and after. An agent that is offered as a tool gives that tool its name.
        """
        ids: dict[str | None, str] = {old.id: new.id for old, new in moves}
        tools = {(old.parent_id or "", old.name): new.name for old, new in moves if old.parent_id}

        def moved(point: Breakpoint) -> Breakpoint:
            tool = tools.get((point.agent_id or "", point.tool or ""))
            return replace(point, agent_id=ids.get(point.agent_id) or point.agent_id, tool=tool or point.tool)

        self._rewrite(moved)

    def follow_flow(self, old: str, new: str) -> None:
        """Update breakpoints after a flow was renamed."""

        def renamed(point: Breakpoint) -> Breakpoint:
            product, mark, name = (point.tool or "").rpartition("__")
            return replace(point, tool=product + mark + new) if name == old else point

        self._rewrite(renamed)

    def _rewrite(self, change: Callable[[Breakpoint], Breakpoint]) -> None:
        points = list(map(change, self.all))
        if points != self.all:
            self._save(list(dict.fromkeys(points)))

    def _save(self, points: list[Breakpoint]) -> None:
        self.all = points
        self.changed.emit()
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._file, json.encode(points))


def for_step(state: TurnState, span: Span, when: When = "before") -> Breakpoint | None:
    """Make the breakpoint that would pause at a step.

    Returns None for a hook, at which only an error pauses, and for an agent that the window does not run.
    """
    if span.kind == "hook" or state.in_code:
        return None
    return Breakpoint(span.kind, state.agent_id_of(span), span.name if span.kind == "tool" else None, when)


def describe(point: Breakpoint, team: Team) -> str:
    """Say where a breakpoint pauses, such as “Before a model call of billing”."""
    agent = team.agents.get(point.agent_id or "")
    if agent:
        who = agent.address
    elif point.agent_id:
        who = f"{point.agent_id} (no longer exists)"
    else:
        who = "any agent"
    if point.on == "error":
        return f"On an error in {who}"
    step = {"agent": "a run of", "model": "a model call of", "tool": f"{point.tool or 'any tool'} in"}[point.on]
    return f"{point.when.capitalize()} {step} {who}"


def _is_shown_at(point: Breakpoint, place: Breakpoint) -> bool:
    same_tool = place.tool in (point.tool, (point.tool or "").split("__")[-1])
    return point.on == place.on and same_tool and place.agent_id in (None, point.agent_id)
