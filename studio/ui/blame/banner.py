"""The proven cause of a failed test, above the Trace's tab while that shows the failing run."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath

from PySide6.QtWidgets import QWidget

from studio.core.step_path import trace_id_of
from studio.protocol.blame import BlameResult, Cause, ChangedLine
from studio.ui.chat.cards import Stack
from studio.ui.trace.panel import TracePanel
from studio.ui.trace.tab import TraceTab
from studio.ui.widgets import Button, Frame, Label, column, row

_SHOWN_LINES = 2


class CauseBanner(Stack[Frame]):
    """Says which step makes the test fail, and marks that step's row."""

    def __init__(self, trace: TracePanel, tab: TraceTab, open_location: Callable[[str, int], object]) -> None:
        super().__init__()
        self._trace = trace
        self._tab = tab
        self._open_location = open_location
        self._trace_id: str | None = None
        self.setContentsMargins(14, 10, 14, 10)
        tab.add_banner(self)
        trace.selection_changed.connect(self._follow_trace)
        self.clear()

    def clear(self) -> None:
        self._trace_id = self._trace.table.cause_id = None
        self.keep([], Frame)
        self._follow_trace()

    def show_result(self, result: BlameResult, subject: str, buttons: Callable[[], Sequence[QWidget]]) -> None:
        """Show the result's cause, if its run is in the history. `buttons` makes those that stand at the end."""
        cause = result.cause
        if cause and result.in_history:
            self._trace_id = trace_id_of(cause.span_id)
            self._trace.table.cause_id = cause.span_id
            self.keep([cause.span_id], lambda _: self._card(cause, result.changes, subject, buttons()))
            self._follow_trace()

    def open_step(self, span_id: str) -> None:
        """Open the Trace's tab at a step of either run."""
        self._trace.show_span(span_id)
        self._tab.open()

    def _follow_trace(self) -> None:
        state = self._trace.state
        self.setVisible(state is not None and state.id == self._trace_id)

    def _card(self, cause: Cause, changes: list[ChangedLine], subject: str, buttons: Sequence[QWidget]) -> Frame:
        proof = (
            f"With the passing run's result in its place, {cause.passes} of {cause.of} reruns pass."
            f" Without that, {cause.passes_without} do."
        )
        words = column(
            Label(f"The marked step of {cause.agent} makes {subject} fail.", "strong", wrap=True),
            Label(proof, wrap=True),
            spacing=2,
        )
        links = [self._link(change) for change in changes[:_SHOWN_LINES] if change.line_in_project]
        line = row(words, *links, *buttons, margins=(12, 8, 10, 8), spacing=10)
        line.setStretchFactor(words, 1)
        card = Frame("card", line)
        card.setProperty("tone", "error")
        return card

    def _link(self, change: ChangedLine) -> Button:
        open_line = partial(self._open_location, change.path, change.line_in_project or 1)
        return Button(f"{PurePosixPath(change.path).name}:{change.line}", "link", on_click=open_line)
