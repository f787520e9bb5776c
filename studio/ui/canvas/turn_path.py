"""A chosen turn on the canvas: which agents it reached, and their time, cost and errors."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent

from studio.analysis.workspace.workspace import Workspace
from studio.core.usage import format_cost
from studio.errors import StudioError
from studio.traces.search import run_of
from studio.ui.canvas.activity import actor_of, top_actor
from studio.ui.canvas.view import Canvas
from studio.ui.canvas.visits import Visit, Visits
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.actions import Action, Actions
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import Button, ElidedLabel, Frame, IconLabel, row
from studio.ui.widgets.styles import elapsed, joined
from studio.util.wording import one_line

_SLICE_SECONDS = 0.008
_RECOUNT_MS = 300


async def count_visits(state: TurnState, workspace: Workspace) -> Visits:
    """Add up a turn's runs by caller and agent. It pauses now and then, so that the window goes on painting."""
    tree = state.tree
    agents = workspace.project.team.agents
    known = {"": top_actor(state)}
    visits: Visits = {}
    visit_of: dict[str, Visit] = {}  # by run
    pause_at = time.monotonic() + _SLICE_SECONDS
    for run in [span for span in tree.spans.values() if span.kind == "agent"]:
        call = tree.spans.get(run.parent_id or "")
        caller_run = run_of(tree, call) if call else None
        actor = actor_of(run, state, known, agents)
        caller = actor_of(caller_run, state, known, agents) if caller_run else None
        if caller_run and caller == actor:  # a copy or the planner, whose figures are part of its caller's
            visit_of[run.id] = visit_of[caller_run.id]
        else:
            visit = visit_of[run.id] = visits.setdefault((caller, actor), Visit(run.id))
            visit.runs += 1
            visit.seconds += tree.seconds(run, time.time() if state.active else None)
            visit.usage += tree.usage(run)
        if time.monotonic() > pause_at:
            await asyncio.sleep(0.001)
            pause_at = time.monotonic() + _SLICE_SECONDS
    for error in state.errors_within(state.root) if state.root else ():
        failed_run = run_of(tree, error)
        if failed_run and failed_run.id in visit_of:
            visit_of[failed_run.id].add_error(error.id)
    return visits


class TurnBanner(Frame):
    """Names the turn that the canvas shows, and keeps that the Trace's turn until the user closes it."""

    def __init__(
        self,
        canvas: Canvas,
        workspace: Workspace,
        actions: Actions,
        editors: EditorTabs,
        runs: Runs,
        trace: TracePanel,
        show_span: Callable[[str], object],
    ) -> None:
        super().__init__("banner")
        self._canvas = canvas
        self._workspace = workspace
        self._actions = actions
        self._editors = editors
        self._trace = trace
        self._show_span = show_span
        self._state: TurnState | None = None
        self._counting: asyncio.Task[None] | None = None
        self.title = ElidedLabel("", "strong")
        self.figures = ElidedLabel("", "muted")
        to_trace = Button("Show in Trace", "link", on_click=self._show_selected)
        close = Button("Hide the turn", "icon", icon="close", on_click=partial(self._choose, None))
        parts = row(IconLabel("trace", "accent"), self.title, self.figures, to_trace, close, margins=(12, 4, 8, 4))
        parts.setStretchFactor(self.figures, 1)
        self.setLayout(parts)
        self.hide()
        self._recount = QTimer(self, interval=_RECOUNT_MS, singleShot=True)
        self._recount.timeout.connect(self._count)
        actions.add(
            Action(
                "trace.canvas",
                "Show the Turn on the Canvas",
                self._open,
                "View/Trace",
                enabled=lambda: trace.state is not None and not workspace.history_only,
                icon="agent",
                group="tree",
            )
        )
        trace.bar.add_button(actions.button("trace.canvas", "icon"))
        trace.selection_changed.connect(self._follow_trace)
        runs.turn_changed.connect(self._follow_turn)

    def showEvent(self, event: QShowEvent) -> None:
        self._count()

    def _open(self) -> None:
        state = self._trace.state
        if state is None:
            return
        agent_id, _ = top_actor(state)
        agent = self._workspace.project.team.agents.get(agent_id)
        if agent is None:
            raise StudioError("The project has no file for this turn's agent today, so the canvas cannot show it.")
        self._editors.present(agent.path)
        self._editors.choose_view(visual=True)
        self._choose(state)

    def _follow_trace(self) -> None:
        if self._state is not None and self._trace.state is not self._state:
            self._choose(self._trace.state)

    def _follow_turn(self, state: TurnState) -> None:
        if state is self._state and not self._recount.isActive():
            self._recount.start()

    def _choose(self, state: TurnState | None) -> None:
        self._state = state
        if self._counting:
            self._counting.cancel()
            self._counting = None
        self._canvas.set_visits(None)
        self.setVisible(state is not None)
        self._count()

    def _count(self) -> None:
        if self._counting and not self._counting.done():
            self._recount.start()
        elif self._state and self.isVisible():
            self._counting = self._actions.spawn(self._show(self._state))

    async def _show(self, state: TurnState) -> None:
        self.title.setText(one_line(state.turn.message, 60))
        self._canvas.set_visits(await count_visits(state, self._workspace))
        if root := state.root:
            self.figures.setText(joined(elapsed(state.tree, root), format_cost(state.tree.usage(root).cost)))

    def _show_selected(self) -> None:
        """Go to the selected card's first error or run or, if the turn did not reach it, to the turn."""
        card = self._canvas.selected
        visit = self._canvas.highlights.visit_of(card) if card else None
        if self._state:
            self._show_span((visit.first_error_id or visit.first_run_id) if visit else self._state.id)
