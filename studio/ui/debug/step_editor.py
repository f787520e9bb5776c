"""The fields in which a step's input and output are changed, at a pause or for a rerun."""

from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QFont, QKeyEvent, QShowEvent, QTextCursor, QTextOption
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from studio.core.large_values import LargeValue
from studio.core.messages import Message, ToolSchema
from studio.core.records import Decision
from studio.core.steps import ModelCall, Step
from studio.traces.debugging import Edit, blank_arguments, editable_input, editable_output, reply_text
from studio.traces.requests import Conversation
from studio.ui.form.picker import pick
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, IconLabel, Label, column, row
from studio.ui.widgets.highlight import Highlighter
from studio.ui.widgets.positions import document_text
from studio.ui.widgets.rows import Row
from studio.ui.widgets.styles import titles_of
from studio.ui.widgets.values import PAGE_CHARS, whole_text
from studio.util.wording import one_line

_MAX_LINES = 12
_LONG_LINE_CHARS = 10_000
_LAYOUT_MS = 20  # by then a field that has just appeared has its width


class TextField(QPlainTextEdit):
    """A field that grows with its text. Ctrl+Enter submits."""

    submitted = Signal()
    filled = Signal()  # a text with a long line, which is put in late, is there

    def __init__(
        self,
        name: str,
        text: str = "",
        hint: str = "",
        *,
        code: bool = False,
        min_lines: int = 2,
        font: QFont | None = None,
    ) -> None:
        super().__init__(tabChangesFocus=True)
        self._min_lines = min_lines
        self.setAccessibleName(name)
        is_long = len(text) > PAGE_CHARS
        self.setPlaceholderText("It is too long to edit. What you write here takes its place." if is_long else hint)
        if code:
            self.setFont(theme.code_font())
            Highlighter(self.document(), "json")
        if font:
            self.setFont(font)
        self._waiting_text: str | None = None  # it goes into the field once that has its width
        if not is_long and max(map(len, text.split("\n"))) > _LONG_LINE_CHARS:
            # Qt lays a line out whole, at each key and each change of width. Looking for words makes that far slower.
            self.setWordWrapMode(QTextOption.WrapMode.WrapAnywhere)
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
            self._waiting_text = text
            self.setReadOnly(True)
        elif not is_long:
            self.setPlainText(text)
        self._original = self.text
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit()

    @property
    def text(self) -> str:
        if self._waiting_text is not None:
            return self._waiting_text
        return document_text(self.document()).replace("\u2028", "\n")  # Shift+Enter

    @property
    def change(self) -> str | None:
        """The text if the user has changed it, or else None."""
        return None if self.text == self._original else self.text

    def setPlainText(self, text: str) -> None:
        self._waiting_text = None
        self.setReadOnly(False)
        super().setPlainText(text)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._waiting_text is not None:
            QTimer.singleShot(_LAYOUT_MS, self, self._take_waiting_text)

    def _take_waiting_text(self) -> None:
        if (text := self._waiting_text) is None:
            return
        with QSignalBlocker(self):  # the user has changed nothing
            self.setPlainText(text)
        self._original = self.text
        self.filled.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self._take_waiting_text()
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.submitted.emit()
        else:
            super().keyPressEvent(event)

    def _fit(self) -> None:
        lines = min(max(int(self.document().size().height()), self._min_lines), _MAX_LINES)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 22)


class _CallNote(NamedTuple):
    """The line under a call that names the parameters which it was not given."""

    label: Label
    given: set[str]


class StepEditor(QWidget):
    """The fields for a step's input and output and, for a model call, for the tool calls in its reply."""

    changed = Signal()
    submitted = Signal()

    def __init__(self, step: Step, *, with_input: bool, hint: str = "") -> None:
        """Build the fields. `hint` stands in the output's field while that is empty."""
        super().__init__()
        self.input: TextField | None = None
        self.calls: list[tuple[str, TextField]] = []
        self._fields = column(spacing=5)
        self.setLayout(self._fields)
        given, returned = titles_of(step.span)
        input_text = editable_input(step) if with_input else None
        if input_text is not None:
            self.input = self._add(given, TextField(given, input_text, code=step.span.kind == "tool"))
        reply = step.reply if isinstance(step, ModelCall) else Message("assistant")
        is_code = isinstance(step.output, dict | list | Decision)
        if isinstance(step.output, LargeValue):
            is_code = not step.output.kept.is_text
        if isinstance(step.output, LargeValue) and step.output.kept.length > PAGE_CHARS:
            text = step.output.start(PAGE_CHARS + 1)  # enough for the field to see that it is too long
        else:
            text = reply.text if step.span.kind == "model" else editable_output(step)
        self.output = TextField(returned, text, hint, code=is_code)
        self._hint = self.output.placeholderText()
        self._tools: dict[str, ToolSchema] = {}
        self._notes: dict[TextField, _CallNote] = {}  # by the field of a call
        self._picker = Button("Call a tool…", "link", on_click=self._choose_tool)
        self._picker.hide()
        self._add(returned, self.output, self._picker)
        for call in reply.tool_calls:
            self._add_call(call.name, call.parsed_arguments())
        self._original_calls = list(self.calls)
        self.setFocusProxy(self.input or self.output)

    @property
    def gives_output(self) -> bool:
        fields = [self.output, *(field for _, field in self.calls)]
        return self.calls != self._original_calls or any(field.change is not None for field in fields)

    def offer_tools(self, request: Conversation) -> None:
        """Let the reply call the tools of its request, once that has been read."""
        self._tools = {tool.name: tool for tool in request.tools}
        self._picker.setVisible(bool(self._tools))
        for name, field in self.calls:
            self._name_other_parameters(name, field)

    def edit(self) -> Edit:
        """Make an edit of what was changed. Raises StudioError where a call's arguments are wrong."""
        calls = [(name, field.text) for name, field in self.calls]
        output = reply_text(self.output.text, calls) if self.gives_output else None
        return Edit(self.input.change if self.input else None, output)

    def _add(self, title: str, field: TextField, *beside: QWidget) -> TextField:
        self._fields.addLayout(row(Label(title.upper(), "heading"), STRETCH, *beside, margins=(0, 4, 0, 0)))
        self._fields.addWidget(self._connected(field))
        return field

    def _connected(self, field: TextField) -> TextField:
        field.textChanged.connect(self.changed)
        field.submitted.connect(self.submitted)
        return field

    def _choose_tool(self) -> None:
        rows = [
            Row(partial(self._pick, name), name, "tool", "tool", tip=tool.description)
            for name, tool in self._tools.items()
        ]
        pick(self._picker, "Tool to call", rows)

    def _pick(self, name: str) -> None:
        field = self._add_call(name, blank_arguments(self._tools[name]))
        self.changed.emit()
        field.setFocus()
        if field.find(": "):  # the first value, ready to be typed over
            cursor = field.textCursor()
            start = cursor.position()
            value = cursor.block().text()[cursor.positionInBlock() :].rstrip(",")
            inset = 1 if value[0] in '"[{' else 0  # the quotes or brackets stay
            cursor.setPosition(start + inset)
            cursor.setPosition(start + len(value) - inset, QTextCursor.MoveMode.KeepAnchor)
            field.setTextCursor(cursor)

    def _add_call(self, name: str, arguments: dict[str, Any]) -> TextField:
        field = self._connected(TextField(f"Arguments of {name}", whole_text(arguments), code=True))
        card = QWidget()
        remove = partial(self._remove_call, name, field, card)
        close = Button(f"Remove the call to {name}", "icon", icon="close", on_click=remove)
        lines = column(
            row(IconLabel("tool", "tool"), Label(name, "strong"), STRETCH, close, spacing=6), field, spacing=3
        )
        note = Label("", "small", wrap=True)
        lines.addWidget(note)
        card.setLayout(lines)
        self._notes[field] = _CallNote(note, set(arguments))
        self._name_other_parameters(name, field)
        self._fields.addWidget(card)
        card.show()
        self.calls.append((name, field))
        self.output.setPlaceholderText("What it says before its calls, if anything")
        return field

    def _name_other_parameters(self, name: str, field: TextField) -> None:
        note = self._notes[field]
        parameters = self._tools[name].parameters.get("properties", {}) if name in self._tools else {}
        others = [key for key in parameters if key not in note.given]
        note.label.setText(one_line(f"Also takes {', '.join(others)}"))
        note.label.setVisible(bool(others))

    def _remove_call(self, name: str, field: TextField, card: QWidget) -> None:
        self.calls.remove((name, field))
        del self._notes[field]
        if not self.calls:
            self.output.setPlaceholderText(self._hint)
        self.output.setFocus()
        card.deleteLater()
        self.changed.emit()
