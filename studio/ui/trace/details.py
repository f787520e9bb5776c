"""What stands beside the table: the inspector and, for a model call, tabs for its reply, request and playground."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar, QWidget

from studio.core.events import Paused
from studio.core.records import Span
from studio.core.usage import format_tokens
from studio.ui.client.turns import TurnState
from studio.ui.trace.inspector import Inspector
from studio.ui.widgets import STRETCH, ElidedLabel, Frame, column, row
from studio.ui.widgets.styles import elapsed, joined

REPLY, REQUEST, PLAYGROUND = range(3)


class Details(Frame):
    """Shows the selected step. The tab that the user chose stays for the next model call."""

    tab_changed = Signal()
    room_wanted = Signal()

    def __init__(self, root: Path) -> None:
        super().__init__("panel")
        self.inspector = Inspector(root)
        self.tabs = QTabBar(expanding=False, usesScrollButtons=False)
        self.tabs.setAccessibleName("Views of the model call")
        self.tabs.addTab("Reply")
        self.tabs.addTab("Request")
        self._about = ElidedLabel("", "muted")
        self._strip = Frame("strip", row(self.tabs, STRETCH, self._about, margins=(4, 0, 14, 0)))
        self.parts = column(self._strip, self.inspector)
        self.parts.setStretchFactor(self.inspector, 1)
        self.setLayout(self.parts)
        self._playground: QWidget | None = None
        self._show_in_playground: Callable[[TurnState, Span], object] = lambda state, span: None
        self._chosen = REPLY
        self._pause: Paused | None = None  # of the selected step
        self._is_chosen_at_pause = False
        self._selected: tuple[TurnState, Span] | None = None
        self._strip.hide()
        self.tabs.currentChanged.connect(self.choose)

    @property
    def shows_playground(self) -> bool:
        return self._playground is not None and not self._playground.isHidden()

    def add_playground(self, widget: QWidget, show_call: Callable[[TurnState, Span], object]) -> None:
        self._playground = widget
        self._show_in_playground = show_call
        self.parts.insertWidget(2, widget, 1)
        widget.hide()
        self.tabs.addTab("Playground")

    def choose(self, tab: int) -> None:
        self._chosen = tab
        self._is_chosen_at_pause = True
        if tab == PLAYGROUND:
            self.room_wanted.emit()
        self._show(tab)

    def leave_playground(self) -> None:
        """Go to the reply, for a place in which the playground has no room."""
        if self._chosen == PLAYGROUND:
            self.choose(REPLY)

    def show_step(self, state: TurnState | None, span: Span | None) -> None:
        self._selected = (state, span) if state and span else None
        pause = state.pauses.get(span.id) if state and span else None
        if pause is not self._pause:
            self._pause = pause
            self._is_chosen_at_pause = False
        # The pause pane has the reply, so what is missing at a pause is the request.
        needs_request = pause and pause.reason != "error" and self._chosen == REPLY and not self._is_chosen_at_pause
        self._show(REQUEST if needs_request else self._chosen)

    def _show(self, tab: int) -> None:
        state, span = self._selected or (None, None)
        is_call = span is not None and span.kind == "model"
        was_playground = self.shows_playground
        is_playground = is_call and tab == PLAYGROUND
        self.tabs.blockSignals(True)
        self.tabs.setCurrentIndex(tab)
        self.tabs.blockSignals(False)
        self._strip.setVisible(is_call)
        self.inspector.setVisible(not is_playground)
        if self._playground:
            self._playground.setVisible(is_playground)
        if state and span and is_call:
            self._about.setText("" if tab == REPLY else _about(state, span))
        if state and span and is_playground:
            self._show_in_playground(state, span)
        else:
            self.inspector.show_step(state, span, request=is_call and tab == REQUEST)
        if is_playground != was_playground:
            self.tab_changed.emit()


def _about(state: TurnState, span: Span) -> str:
    figures = [elapsed(state.tree, span), f"{format_tokens(span.usage)} tokens"] if span.usage else []
    return joined(" › ".join(state.agents_above(span)), *figures)
