"""The pane beside the inspector while steps are paused: where, the fields to edit, and how to go on."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QApplication, QBoxLayout, QComboBox, QScrollArea, QWidget

from studio.core.events import Paused
from studio.core.records import Span
from studio.core.step_path import background_run_of, trace_id_of
from studio.core.steps import ModelCall, Step
from studio.core.trace_format import input_json
from studio.errors import StudioError
from studio.protocol.messages import Reply, Resume
from studio.traces.debugging import Action, Edit
from studio.traces.requests import Conversation
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.debug.step_editor import StepEditor
from studio.ui.trace.reading import RequestReader
from studio.ui.trace.request_view import readable
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, IconLabel, Label, column, row, scrolling
from studio.ui.widgets.styles import joined, titles_of
from studio.ui.widgets.values import ValueBox
from studio.util.wording import one_line

_REASONS = {"breakpoint": "breakpoint", "error": "error", "step": "stepped here"}
_HINTS = {
    "agent": "Write one to skip the run",
    "tool": "Write one to skip the call",
    "model": "Write it yourself, or continue to ask the model",
}
_MESSAGE_PREVIEW_CHARS = 240
_LAYOUT_MS = 20  # by then a field that has just appeared has its place
_Key = tuple[str, str]  # a span's id, and before or after


class PausePane(Frame):
    """Shows one paused step at a time, with fields to edit it and a list of the other pauses."""

    moved = Signal()  # `current` is another, or there are more or fewer pauses
    left = Signal()  # it has closed, at the end of the turn
    span_wanted = Signal(str)
    focus_freed = Signal()  # the field that had it has gone

    def __init__(self, runs: Runs) -> None:
        super().__init__("page")
        self.current: Paused | None = None
        self.pauses: dict[_Key, Paused] = {}
        self.editors: dict[_Key, StepEditor] = {}  # what is typed for one pause stays while another is shown
        self._runs = runs
        self._pages: dict[_Key, QWidget] = {}
        self._complete_pages: set[_Key] = set()  # the pages that show all that matters of their step
        self._covered_id = ""  # it stays between two pauses, so that stepping moves nothing
        self._resuming: set[_Key] = set()
        self._turn: TurnState | None = None  # the pane stays until it ends, so that stepping moves nothing
        self._had_focus = False
        self._chat_id: str | None = None
        self._icon = IconLabel("pause")
        self.title = ElidedLabel("", "strong")
        self.where = ElidedLabel("", "muted")
        self.others = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.others.setAccessibleName("Paused steps")
        self.elsewhere = Label(tone="warning", wrap=True)
        self.error = Label(tone="error", wrap=True)
        self.controls = row(spacing=3)
        stop = Button("Stop the Paused Run", "icon", icon="stop", on_click=self.stop)
        self.details = Button("Details", "flat")
        self.details.setCheckable(True)
        self._body = column(margins=(14, 0, 14, 10))
        self._scroll = QScrollArea()
        page = QWidget()
        page.setLayout(column(self._body, STRETCH))
        scrolling(self._scroll, page)
        heading = row(self._icon, self.title, self.where, STRETCH, spacing=6)
        buttons = row(self.controls, STRETCH, self.details, stop, spacing=3)
        top = column(heading, self.elsewhere, self.others, buttons, self.error, spacing=6)
        top.setContentsMargins(14, 10, 14, 6)
        self.setLayout(column(top, self._scroll))
        self.setMinimumWidth(290)
        self.setAccessibleName("Paused step")
        self.hide()
        self.others.activated.connect(lambda index: self._go_to(list(self.pauses.values())[index]))
        runs.turn_changed.connect(self._follow)

    @property
    def state(self) -> TurnState | None:
        return self._turn if self.current else None

    @property
    def span(self) -> Span | None:
        return self._span_of(self.current) if self.current else None

    def covers(self, span: Span) -> bool:
        """Whether the inspector would mostly repeat the pane. A request or a traceback is only there."""
        return span.id == self._covered_id

    def select(self, span_id: str) -> None:
        """Show that step's pause, if it has one."""
        pause = next((pause for pause in self.pauses.values() if pause.span_id == span_id), None)
        if pause and pause is not self.current:
            self._show(pause)

    def follow_chat(self, chat_id: str | None) -> None:
        """Note which chat is open, and bring one of its pauses to the front.

        Shortcuts act on the pause that is shown.
        """
        if chat_id != self._chat_id:
            self._chat_id = chat_id
            if self.current:
                self._show(next(iter(self._to_bring_forward(self.pauses.values())), self.current))

    def resume(self, action: Action) -> None:
        if self.current and not self._reveal_unseen_pause():
            self._resume(self.current, action)

    def resume_all(self) -> None:
        for pause in list(self.pauses.values()):
            self._resume(pause, "continue")

    def stop(self) -> None:
        if self._turn and not self._reveal_unseen_pause():
            task_run = background_run_of(self.current.span_id) if self.current else None
            self._runs.stop(self._turn.turn.chat_id, task_run)

    def _reveal_unseen_pause(self) -> bool:
        """Show the current pause if it is another chat's and out of sight, and return whether it was.

        So a shortcut never acts on such a pause unseen: its first press shows it.
        """
        is_unseen = bool(self.current and not self.isVisible() and not self._in_open_chat([self.current]))
        if is_unseen:
            self._go_to(self.current)
        return is_unseen

    def _resume(self, pause: Paused, action: Action) -> None:
        key = _key(pause)
        if key in self._resuming:
            return
        try:
            edit = self.editors[key].edit() if key in self.editors else Edit()
        except StudioError as error:
            self._show_error(pause, str(error))
        else:
            self._had_focus = self.isAncestorOf(QApplication.focusWidget() or self.window())
            self._resuming.add(key)
            self._runs.call(Resume(pause.span_id, action, edit), partial(self._resumed, pause))

    def _resumed(self, pause: Paused, reply: Reply) -> None:
        self._resuming.discard(_key(pause))
        if reply.error and _key(pause) in self.pauses:
            self._show_error(pause, reply.error)

    def _show_error(self, pause: Paused, error: str) -> None:
        self._go_to(pause)
        self.error.setText(one_line(error, 400))
        self.error.show()

    def _follow(self) -> None:
        pauses = {_key(pause): pause for pause in self._runs.pauses()}
        if pauses != self.pauses:
            self._set_pauses(pauses)
        if self.current is None and self._turn and not self._turn.live:
            self._close()

    def _set_pauses(self, pauses: dict[_Key, Paused]) -> None:
        new = [pause for key, pause in pauses.items() if key not in self.pauses]
        # A step that the user took ends in front, even while other branches are paused.
        front = [pause for pause in new if pause.reason == "step"] or self._to_bring_forward(new)
        self.pauses = pauses
        for key in self._pages.keys() - pauses.keys():
            self._remove_page(key)
        self._list_pauses()
        if self.current and _key(self.current) in pauses and not front:
            self.others.setCurrentIndex(list(pauses).index(_key(self.current)))
            self.moved.emit()
        else:
            candidates = front or self._in_open_chat(pauses.values()) or list(pauses.values())
            self._go_to(candidates[0] if candidates else None)

    def _list_pauses(self) -> None:
        pauses = list(self.pauses.values())
        has_many_turns = len({self._state_of(pause) for pause in pauses}) > 1
        self.others.clear()
        for number, pause in enumerate(pauses, 1):
            message = self._message_of(pause) if has_many_turns else ""
            self.others.addItem(f"{number} of {len(pauses)}: {joined(message, *self._describe(pause))}")
        self.others.setVisible(len(pauses) > 1)

    def _close(self) -> None:
        if self.isAncestorOf(QApplication.focusWidget() or self.window()):
            self.focus_freed.emit()
        self._turn = None
        self._had_focus = False
        self._covered_id = ""
        self.hide()
        self.left.emit()

    def _in_open_chat(self, pauses: Iterable[Paused]) -> list[Paused]:
        return [pause for pause in pauses if self._state_of(pause).turn.chat_id == self._chat_id]

    def _to_bring_forward(self, pauses: Iterable[Paused]) -> list[Paused]:
        """List those of the pauses that are in the open chat, unless one of that chat is shown already."""
        return [] if self.current and self._in_open_chat([self.current]) else self._in_open_chat(pauses)

    def _remove_page(self, key: _Key) -> None:
        page = self._pages.pop(key)
        self.editors.pop(key, None)
        self._complete_pages.discard(key)
        if page.isAncestorOf(QApplication.focusWidget() or self):
            self.focus_freed.emit()
        page.hide()
        page.deleteLater()

    def _go_to(self, pause: Paused | None) -> None:
        self._show(pause)
        if pause:
            self.span_wanted.emit(pause.span_id)
            if self._had_focus and (editor := self.editors.get(_key(pause))):
                editor.setFocus()
                self._had_focus = False

    def _show(self, pause: Paused | None) -> None:
        self.current = pause
        self.error.hide()
        title, where = self._describe(pause) if pause else ("Running…", "")
        if pause:
            self._icon.set_icon("pause", "warning")
        else:
            self._icon.set_icon("running", "accent")
        self.title.setText(title)
        self.where.setText(joined(where, _REASONS[pause.reason] if pause else ""))
        self.elsewhere.setVisible(bool(pause and not self._in_open_chat([pause])))
        if pause:
            self._turn = self._state_of(pause)
            self.elsewhere.setText(f"In another chat, at {self._message_of(pause)}")
            self.others.setCurrentIndex(list(self.pauses).index(_key(pause)))
            if _key(pause) not in self._pages and (step := self._runs.journal.undecoded().step(pause.span_id)):
                self._add_page(pause, step)
            self._covered_id = pause.span_id if _key(pause) in self._complete_pages else ""
            self.show()
        for key, page in self._pages.items():
            page.setVisible(pause is not None and key == _key(pause))
        self.moved.emit()

    def _add_page(self, pause: Paused, step: Step) -> None:
        is_before = pause.when == "before"
        hint = ""
        if is_before:
            hint = _HINTS.get(step.span.kind, "")
        elif step.error:
            hint = "Write one in place of the error"
        editor = StepEditor(step, with_input=is_before, hint=hint)
        self.editors[_key(pause)] = editor
        editor.changed.connect(self.error.hide)
        editor.changed.connect(self._keep_focus_visible)
        editor.submitted.connect(lambda: self.resume("continue"))
        lines = column(spacing=5)
        lines.addWidget(editor)
        if step.span.kind != "model" and not step.error:
            self._complete_pages.add(_key(pause))
            if not is_before:
                title, _ = titles_of(step.span)
                lines.addLayout(row(Label(title.upper(), "heading"), margins=(0, 4, 0, 0)))
                lines.addWidget(ValueBox(title, input_json(step)))
        page = QWidget()
        self._pages[_key(pause)] = page
        page.setLayout(lines)
        self._body.addWidget(page)
        if isinstance(step, ModelCall):
            reader = RequestReader(page, self._runs.root, self._state_of(pause), step.span)
            show = partial(_show_request, editor, lines)
            reader.read(1 if is_before else 0, show, lambda _: None)  # the Request tab says what is wrong

    def _keep_focus_visible(self) -> None:
        def scroll() -> None:
            if field := self._scroll.focusWidget():
                middle = field.mapTo(self._scroll.widget() or self, field.rect().center())
                self._scroll.ensureVisible(0, middle.y(), 0, field.height() // 2 + 8)

        QTimer.singleShot(_LAYOUT_MS, self, scroll)

    def _describe(self, pause: Paused) -> tuple[str, str]:
        """Give a title for the pause, and the name of the agent that it is in."""
        span = self._span_of(pause)
        name = "the model call" if span.kind == "model" else span.name
        agents = self._state_of(pause).agents_above(span)
        return f"{pause.when.capitalize()} {name}", agents[-1] if agents else ""

    def _message_of(self, pause: Paused) -> str:
        return f"“{one_line(self._state_of(pause).turn.message, 40)}”"

    def _state_of(self, pause: Paused) -> TurnState:
        return self._runs.state(trace_id_of(pause.span_id))

    def _span_of(self, pause: Paused) -> Span:
        return self._state_of(pause).tree.spans[pause.span_id]


def _show_request(editor: StepEditor, lines: QBoxLayout, request: Conversation) -> None:
    """Offer a request's tools, and put the message that was read with it above the editor."""
    editor.offer_tools(request)
    for message in request.messages.values():
        title = "The latest result" if message.role == "tool" else "The message"
        lines.insertWidget(0, Label(title.upper(), "heading"))
        lines.insertWidget(1, ValueBox(title, one_line(str(readable(message)), _MESSAGE_PREVIEW_CHARS)))


def _key(pause: Paused) -> _Key:
    return pause.span_id, pause.when
