"""The table and the inspector, kept in step with one turn, or with all turns of its chat."""

import time

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QMenu, QSplitter, QStackedWidget, QWidget

from studio.core.records import OPEN, Span
from studio.core.step_path import trace_id_of
from studio.traces.search import SpanFilter, critical_path, next_error
from studio.traces.tree import Forest, SpanTree
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.trace.bar import TraceBar
from studio.ui.trace.details import Details
from studio.ui.trace.summary import SummaryTable
from studio.ui.trace.table import TraceTable
from studio.ui.trace.timeline import Timeline
from studio.ui.widgets import EmptyState, plain_title, popup_menu

REPAINT_MS = 100
_LAYOUT_MS = 20  # by then the panel has its new size
# How the width is shared between the table and what stands beside it. Qt scales these to fit.
_LOW_SHARES = [6200, 3800]
_ROOMY_SHARES = [4200, 5800]
_THREE_SHARES = [2700, 4500, 2800]
_RECOMPUTE_SPACING = 10  # work that reads every span of a live turn takes at most one part in so many of the time


class TracePanel(QStackedWidget):
    """The table of steps, or their summary, beside the inspector."""

    selection_changed = Signal()  # another step is selected, or it or its turn stands differently
    room_wanted = Signal()  # the user wants the Trace in a tab
    menu_opening = Signal(QMenu)  # a step's context menu, for others to add to

    def __init__(self, runs: Runs) -> None:
        super().__init__()
        self.state: TurnState | None = None  # the turn of the selected step
        self.states: dict[str, TurnState] = {}  # all that are shown
        self.all_turns = False
        self.table = TraceTable()
        self.summary = SummaryTable()
        self.details = Details(runs.root)
        self.inspector = self.details.inspector
        self.bar = TraceBar(lambda: self.table.rows.tree)
        self._runs = runs
        self._announced: object = None
        self._stale = False
        self._next_recompute = 0.0
        self._empty = EmptyState(
            "No trace yet", "Send a message in the chat, and each step appears here.", icon="trace"
        )
        # From the outside in, since Qt restyles all that is in a widget whenever it moves.
        self.split = QSplitter(self, childrenCollapsible=False, handleWidth=1)
        self._views = QStackedWidget()
        self.split.addWidget(self._views)
        self.split.addWidget(self.details)
        self._views.addWidget(self.table)
        self._views.addWidget(self.summary)
        self._is_roomy = False
        self._user_sizes: dict[tuple[bool, ...], list[int]] = {}  # by arrangement
        self._arranged: tuple[bool, ...] = ()
        self.split.splitterMoved.connect(self._remember_sizes)
        self.arrange()
        self._reading = EmptyState("Reading the trace…", icon="trace")
        self._wanted_id: str | None = None  # the step to select when it has been read
        self.addWidget(self._empty)
        self.addWidget(self._reading)
        self.addWidget(self.split)
        self.setFocusProxy(self.table)
        self._repaint = QTimer(self, interval=REPAINT_MS, singleShot=True)
        self._repaint.timeout.connect(self._refresh)
        self.table.chosen.connect(self._inspect)
        self.table.opened.connect(self.room_wanted)
        self.details.room_wanted.connect(self._ask_for_room)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._show_menu)
        self.summary.steps_wanted.connect(self._show_steps)
        self.inspector.span_wanted.connect(self.show_span)
        self.bar.filter_changed.connect(self._apply_filter)
        self.bar.field.returnPressed.connect(self._enter_matches)
        runs.turn_changed.connect(self._changed)
        runs.turn_reloaded.connect(self._reloaded)

    @property
    def summarising(self) -> bool:
        return self._views.currentWidget() is self.summary

    def add_column(self, widget: QWidget) -> None:
        """Add a column at the right end. Call `arrange` when it is shown or hidden."""
        self.split.addWidget(widget)

    def set_roomy(self, is_roomy: bool) -> None:
        """Say whether the panel has most of the window, where the details get half of the width."""
        self._is_roomy = is_roomy
        if not is_roomy:
            self.details.leave_playground()
            QTimer.singleShot(_LAYOUT_MS, self, self._scroll_to_current)
        self.arrange()

    def _scroll_to_current(self) -> None:
        self.table.scrollTo(self.table.currentIndex())

    def arrange(self) -> None:
        """Share the width among the columns that are shown, as the user last did or else by their need."""
        columns = [self.split.widget(index) for index in range(self.split.count())]
        shown = [column is None or not column.isHidden() for column in columns]
        arrangement = (self._is_roomy, *shown)
        if arrangement == self._arranged:
            return
        self._arranged = arrangement
        if sum(shown) == len(_THREE_SHARES):
            shares = _THREE_SHARES
        else:
            table, other = _ROOMY_SHARES if self._is_roomy else _LOW_SHARES
            shares = [table, other, other]
        self.split.setSizes(self._user_sizes.get(arrangement, shares[: len(columns)]))

    def _remember_sizes(self) -> None:
        self._user_sizes[self._arranged] = self.split.sizes()

    def _ask_for_room(self) -> None:
        if not self._is_roomy:
            self.room_wanted.emit()

    def show_turn(self, state: TurnState | None) -> None:
        if state is self.state:
            return
        self.state = state
        if state is None or state.id not in self.states:
            self.table.rows.show(self._collect_turns(), set())
            self.table.scrollToTop()
            self.table.zoom_to(None)
            self._stale = False
            self._recompute()
        self._wanted_id = None
        self._show_page()
        if state and state.root:
            self.table.reveal(state.root)
        self._refresh()

    def show_span(self, span_id: str) -> None:
        state = self._runs.state(trace_id_of(span_id))
        self.show_turn(state)
        if state.is_loading:
            self._wanted_id = span_id
        elif span := state.tree.spans.get(span_id):
            self._reveal(span)

    def step_to_error(self, *, backwards: bool) -> bool:
        """Select the next or the previous failed step. Returns False when there is none."""
        current = self.table.current
        if error := next_error(self.table.rows.tree, current.id if current else None, backwards=backwards):
            self._reveal(error)
        return error is not None

    def toggle_all_turns(self) -> None:
        self.all_turns = not self.all_turns
        self._relist()

    def toggle_agents_only(self) -> None:
        self.table.rows.agents_only = not self.table.rows.agents_only
        self._apply_filter()

    def toggle_critical_path(self) -> None:
        self.table.critical = set() if self.table.critical is None else None
        self._recompute()

    def toggle_summary(self) -> None:
        self._show_view(self.table if self.summarising else self.summary)
        self._recompute()

    def _show_page(self) -> None:
        if self.state is None:
            self.setCurrentWidget(self._empty)
        else:
            self.setCurrentWidget(self._reading if self.state.is_loading else self.split)

    def _show_view(self, view: QWidget) -> None:
        self._views.setCurrentWidget(view)
        self.setFocusProxy(view)

    def _collect_turns(self) -> SpanTree:
        """Choose the turns to show, and return them as one tree."""
        state = self.state
        states = [state] if state else []
        if state and self.all_turns:
            turns = self._runs.journal.turns(state.turn.chat_id)
            states = [self._runs.state(turn) for turn in turns if not turn.task_id]
        self.states = {shown.id: shown for shown in states}
        self.table.timelines = {shown.id: Timeline() for shown in states}
        self._update_timelines(states)
        return states[0].tree if len(states) == 1 else Forest({shown.id: shown.tree for shown in states})

    def _relist(self) -> None:
        self.table.replace(self._collect_turns(), self.table.rows.folded)
        self._recompute()
        self._refresh()

    def _reveal(self, span: Span) -> None:
        """Select a span, and turn off any filter or view that hides it."""
        rows = self.table.rows
        self._show_view(self.table)
        if rows.narrowed and self._stale:
            self._recompute()
        if rows.agents_only and span.kind != "agent":
            self.toggle_agents_only()
        if not rows.lists(span):
            self.bar.set_filter(SpanFilter())
        self.table.reveal(span)

    def _show_steps(self, wanted: SpanFilter) -> None:
        self.bar.set_filter(wanted)
        self._enter_matches()

    def _enter_matches(self) -> None:
        self.bar.take_text()
        self._show_view(self.table)
        self.table.setFocus()

    def _apply_filter(self) -> None:
        table = self.table
        rows = table.rows
        rows.wanted = self.bar.wanted
        self._show_view(table)
        table.replace(rows.tree, set())
        current = table.current
        unmatched = rows.unmatched
        if rows.wanted != SpanFilter() and (current is None or current.id in unmatched):
            current = next((span for span in rows.spans if span.id not in unmatched), current)
        if current:
            table.reveal(current)
        self._refresh()

    def _changed(self, state: TurnState, added: list[Span]) -> None:
        if state.id in self.states:
            tree = self.table.rows.tree
            if isinstance(tree, Forest):
                tree.note(added)
            self.table.add(added)
            if state is self.state and state.root and any(span is state.root for span in added):
                self.table.reveal(state.root)
            self._stale = True
            if not self._repaint.isActive():
                self._repaint.start()

    def _reloaded(self, state: TurnState) -> None:
        if state.id in self.states:
            had_focus = self.isAncestorOf(self.window().focusWidget())
            self._relist()
            self._show_page()
            if self._wanted_id and state is self.state:
                self.show_span(self._wanted_id)
                self._wanted_id = None
                if had_focus:
                    self.setFocus()

    def _refresh(self) -> None:
        if self._stale and time.monotonic() >= self._next_recompute and not self.summary.counting:
            self._recompute()
        if self.table.current is None and self.state and self.state.root:
            self.table.reveal(self.state.root)
        self._update_timelines(list(self.states.values()))
        self.table.viewport().update()
        self._inspect(self.table.current)
        if self._stale or any(state.active for state in self.states.values()):
            self._repaint.start()

    def _update_timelines(self, states: list[TurnState]) -> None:
        for state in states:
            self.table.timelines[state.id].follow(state)

    def _recompute(self) -> None:
        """Bring up to date all that has to read the whole tree."""
        table = self.table
        tree = table.rows.tree
        began = time.monotonic()
        now = time.time() if any(state.active for state in self.states.values()) else None
        if self._stale and table.rows.narrowed:
            table.replace(tree, table.rows.folded)
        if table.critical is not None:
            table.critical = critical_path(tree, now)
        if self.summarising:
            self.summary.show_tree(tree, now)
        table.viewport().update()
        self._stale = False
        self._next_recompute = began + (time.monotonic() - began) * _RECOMPUTE_SPACING

    def _inspect(self, span: Span | None) -> None:
        if span and self.state and self.state.root:  # a turn that is just starting keeps the lead
            self.state = self.states[span.trace_id]
        self.details.show_step(self.states[span.trace_id] if span else None, span)
        now = (span and (span.id, span.status), self.state and (self.state.id, self.state.turn.status))
        if now != self._announced:
            self._announced = now
            self.selection_changed.emit()

    def _show_menu(self, point: QPoint) -> None:
        menu = popup_menu(self)
        state = self.state
        span = self.table.current
        if state and span and span.kind == "agent" and span.status in OPEN and state.live:
            menu.addAction(plain_title(f"Stop {span.name}"), lambda: self._runs.stop(state.turn.chat_id, span.id))
        self.menu_opening.emit(menu)
        menu.popup(self.table.viewport().mapToGlobal(point))
