"""Replay: whether today's project would send a turn's requests as they were recorded."""

from collections.abc import Callable

from msgspec import convert
from PySide6.QtWidgets import QPlainTextEdit, QProgressBar, QWidget

from studio.core.step_path import parent_id_of
from studio.protocol.messages import Cancel, Replay, Reply
from studio.traces.debugging import Divergence, Replayed
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.theme import theme
from studio.ui.widgets import Button, Dialog, Label, restyle
from studio.ui.widgets.highlight import Highlighter
from studio.util.wording import one_line

_SHOWN_LINES = 1000
_SHOWN_CHARS = 2000


class ReplayDialog(Dialog):
    """Replays a turn in the worker, and shows the first difference. Closing it cancels the replay."""

    def __init__(self, parent: QWidget, runs: Runs, state: TurnState, show_span: Callable[[str], object]) -> None:
        super().__init__(parent, "Replay", "Cancel", reject="")
        self._runs = runs
        self._state = state
        self._show_span = show_span
        self.setMinimumWidth(620)
        self.verdict = Label("Replaying the turn with today's files…", "strong", wrap=True)
        self.detail = Label("No model is asked and no flow runs.", "muted", wrap=True)
        self._progress = QProgressBar(maximum=0, textVisible=False)
        self._progress.setAccessibleName("Replaying")
        for widget in (self.verdict, self.detail, self._progress):
            self.body.addWidget(widget)
        self._request_number: int | None = runs.call(Replay(state.id), self._replied)
        self.finished.connect(self._abandon)

    def _abandon(self) -> None:
        number = self._request_number
        self._request_number = None
        if number is not None and self._runs.link.running:
            self._runs.call(Cancel(number))

    def _replied(self, reply: Reply) -> None:
        if self._request_number is None:
            return
        self._request_number = None
        self._progress.hide()
        self.accept_button.set_title("Close")
        result = Replayed(False, reply.error) if reply.error else convert(reply.value, Replayed)
        self.detail.setText("No model was asked and no flow ran.")
        if result.same:
            self._show_verdict("Today's project sends the same requests.", "fine")
        elif result.divergence:
            self._show_divergence(result.divergence)
        else:
            self._show_verdict("The replay does not end as the turn did.", "error")
            self.detail.setText(one_line(result.error or "The recorded turn had no answer, and today it has.", 800))

    def _show_divergence(self, divergence: Divergence) -> None:
        spans = self._state.tree.spans
        span_id = self._state.id + divergence.path
        span = spans.get(span_id) or spans[parent_id_of(span_id)]  # a step that the recording lacks has no row
        agents = self._state.agents_above(span)
        if span.kind == "agent":
            agents = [*agents, span.name]
        self._show_verdict(f"The first difference is in {' › '.join(agents)}: {divergence.what}.", "warning")
        if lines := divergence.lines():
            view = QPlainTextEdit("\n".join(line[:_SHOWN_CHARS] for line in lines[:_SHOWN_LINES]), readOnly=True)
            view.setAccessibleName("Differences")
            view.setFont(theme.code_font())
            view.setMinimumHeight(240)
            Highlighter(view.document(), "diff")
            self.body.addWidget(view)
        self.buttons.insertWidget(0, Button("Show in Trace", on_click=lambda: self._leave_for(span.id)))

    def _leave_for(self, span_id: str) -> None:
        self.accept()
        self._show_span(span_id)

    def _show_verdict(self, verdict: str, tone: str) -> None:
        self.verdict.setText(verdict)
        restyle(self.verdict, tone=tone)
