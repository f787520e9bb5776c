"""The table and the inspector, kept in step with one turn."""

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QMenu, QSplitter, QStackedWidget

from studio.journal.records import OPEN, Span
from studio.journal.tree import SpanTree
from studio.ui.running.runs import Runs
from studio.ui.running.turns import TurnState
from studio.ui.trace.bar import TraceBar
from studio.ui.trace.inspector import Inspector
from studio.ui.trace.table import TraceTable
from studio.ui.widgets import EmptyState, plain_title

REPAINT_MS = 100


class TracePanel(QStackedWidget):
    def __init__(self, runs: Runs) -> None:
        super().__init__()
        self.state: TurnState | None = None
        self.table = TraceTable()
        self.inspector = Inspector()
        self.bar = TraceBar()
        self._runs = runs
        self._empty = EmptyState(
            "No trace yet", "Send a message in the chat, and each step appears here.", icon="trace"
        )
        self._split = QSplitter(childrenCollapsible=False, handleWidth=1)
        self._split.addWidget(self.table)
        self._split.addWidget(self.inspector)
        self._split.setSizes([850, 350])
        self.addWidget(self._empty)
        self.addWidget(self._split)
        self.setFocusProxy(self.table)
        self._repaint = QTimer(self, interval=REPAINT_MS, singleShot=True)
        self._repaint.timeout.connect(self._refresh)
        self.table.chosen.connect(self._inspect)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._offer)
        self.inspector.span_wanted.connect(self.show_span)
        runs.turn_changed.connect(self._changed)
        runs.turn_reloaded.connect(self._reloaded)

    def show_turn(self, state: TurnState | None) -> None:
        if state is not self.state:
            self.state = state
            self.table.rows.show(state.tree if state else SpanTree(), set())
            self.table.scrollToTop()
            self.setCurrentWidget(self._split if state else self._empty)
            self._refresh()

    def show_span(self, span_id: str) -> None:
        state = self._runs.state(span_id.partition(".")[0])
        self.show_turn(state)
        if span := state.tree.spans.get(span_id):
            self.table.reveal(span)

    def _changed(self, state: TurnState, added: list[Span]) -> None:
        if state is self.state:
            self.table.add(added)
            if not self._repaint.isActive():
                self._repaint.start()

    def _reloaded(self, state: TurnState) -> None:
        if state is self.state:
            self.table.replace(state.tree, self.table.rows.folded)

    def _refresh(self) -> None:
        if self.table.current is None and self.state and self.state.root:
            self.table.reveal(self.state.root)
        self.table.timeline.follow(self.state)
        self.table.viewport().update()
        self._inspect(self.table.current)
        if self.state and self.state.active:
            self._repaint.start()

    def _inspect(self, span: Span | None) -> None:
        self.inspector.show_step(self.state, span)

    def _offer(self, point: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        state, span = self.state, self.table.current
        if state and span and span.kind == "agent" and span.status in OPEN and state.live:
            menu.addAction(plain_title(f"Stop {span.name}"), lambda: self._runs.stop(state.turn.chat_id, span.id))
        menu.addAction("Expand All", lambda: self.table.fold_all(False))
        menu.addAction("Collapse All", lambda: self.table.fold_all(True))
        menu.popup(self.table.viewport().mapToGlobal(point))
