"""The small pieces of a conversation."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from studio.core import step_path
from studio.core.events import Todo
from studio.core.records import OPEN, Span
from studio.ui.client.turns import TurnState
from studio.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    Frame,
    IconLabel,
    Label,
    column,
    plain_tooltip,
    quoted_names,
    restyle,
    row,
)
from studio.ui.widgets.styles import STATUS, elapsed, joined, span_icon
from studio.ui.widgets.values import FittedText, WholeText
from studio.util.wording import counted, one_line

_BUBBLE_CHARS = 4000
_SHOWN_TODOS = 7
_TODO_ICONS = {"pending": ("circle", "faint"), "in_progress": ("running", "accent"), "done": ("check", "fine")}

Item = TypeVar("Item", bound=QWidget)


class Stack(QWidget, Generic[Item]):
    """A column of keyed widgets. Those that stay are left untouched, with their focus and selection."""

    def __init__(self, spacing: int = 6) -> None:
        super().__init__()
        self.items: dict[str, Item] = {}
        self._column = column(spacing=spacing)
        self.setLayout(self._column)
        self.hide()

    def keep(self, keys: Iterable[str], make: Callable[[str], Item]) -> None:
        """Show exactly the widgets with these keys, in order. `make` creates those that are new."""
        wanted = list(keys)
        if wanted == list(self.items):
            return
        old = self.items
        self.items = {}
        for key in old.keys() - set(wanted):
            self._column.removeWidget(old[key])
            old[key].hide()
            old[key].deleteLater()
        for index, key in enumerate(wanted):
            item = old[key] if key in old else make(key)
            self.items[key] = item
            if self._column.indexOf(item) != index:
                self._column.insertWidget(index, item)
        self.setVisible(bool(wanted))


class Bubble(QWidget):
    """What the user said, exactly as typed."""

    def __init__(self, text: str) -> None:
        super().__init__()
        shown = text[:_BUBBLE_CHARS]
        self.text = FittedText("Your message")
        self.text.setPlainText(shown)
        line_widths = map(self.fontMetrics().horizontalAdvance, shown.expandtabs().split("\n"))
        self._natural_width = max(line_widths) + 4
        lines = column(self.text, margins=(11, 6, 9, 6), spacing=3)
        if shown != text:
            whole = Button("Show all", "link", on_click=lambda: WholeText(self, "Your message", text).open())
            lines.addLayout(row(STRETCH, whole))
        self._layout = row(Frame("bubble", lines))
        self.setLayout(self._layout)

    def resizeEvent(self, event: QResizeEvent) -> None:
        spare = max(self.width() - self._natural_width - 20, 32)
        self._layout.setContentsMargins(spare, 0, 0, 0)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())


class Footer(QWidget):
    """A turn's figures, with its marks and buttons beside them or, where that would cut them, below."""

    def __init__(self, *beside: QWidget | None) -> None:
        super().__init__()
        self.figures = Label("", "small", wrap=True)
        self._beside = row(*beside, spacing=6)
        self._layout = row(self.figures, self._beside, spacing=6)
        self.setLayout(self._layout)

    def set_text(self, text: str) -> None:
        self.figures.setText(text)
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def _arrange(self) -> None:
        width = self.figures.fontMetrics().horizontalAdvance(self.figures.text())
        fits = width + self._beside.sizeHint().width() + 10 <= self.width()
        self.figures.setWordWrap(not fits)
        self._layout.setDirection(QBoxLayout.Direction.LeftToRight if fits else QBoxLayout.Direction.TopToBottom)
        self._layout.setSpacing(6 if fits else 0)


class CallCard(Frame):
    """A tool call, or the sub-agent that it started."""

    def __init__(self, span: Span, show: Callable[[str], object], stop: Callable[[str], object]) -> None:
        super().__init__("card")
        self._target = span.id
        self._icon = IconLabel("tool")
        self.name = ElidedLabel(span.name, "strong")
        self.status = Label()
        self.detail = ElidedLabel("", "muted")
        self.stop_button = Button("Stop", "link", on_click=lambda: stop(self._target))
        self.trace_button = Button("Show in Trace", "link", on_click=lambda: show(self._target))
        parts = (self._icon, self.name, self.status, self.detail, self.stop_button, self.trace_button)
        heading = row(*parts, spacing=6)
        heading.setStretchFactor(self.detail, 1)
        self.errors = _ErrorLine(show)
        self.setLayout(column(heading, self.errors, margins=(8, 5, 7, 5), spacing=3))

    def follow(self, state: TurnState, call: Span) -> None:
        """Update the card from the call and the run that it started, if any."""
        child = state.child_run(call)
        subject = child or call
        status_span = _status_span(state, call, child)
        style = STATUS[status_span.status]
        self._target = subject.id
        self._icon.set_icon(*span_icon(status_span))
        self.name.setText(subject.name)
        self.status.setText(style.text)
        self.status.setVisible(status_span.status != "done")
        restyle(self.status, tone=style.tone)
        self.detail.setText(_call_detail(state, call, child))
        self.stop_button.setVisible(bool(child and child.status in OPEN and state.live))
        self.stop_button.setAccessibleName(f"Stop {self.name.text()}")
        self.setToolTip(plain_tooltip(subject.summary))
        self.errors.follow(state, child)
        self.setAccessibleName(joined(self.name.text(), style.text, self.detail.text(), self.errors.text.text()))


class _ErrorLine(QWidget):
    """Names the first error at any depth below a sub-agent, which may well have answered as if all were fine."""

    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__()
        self._first_id = ""
        self.text = ElidedLabel(tone="error")
        self.link = Button("", "link", on_click=lambda: show(self._first_id))
        line = row(IconLabel("error", "error"), self.text, self.link, spacing=6)
        line.setStretchFactor(self.text, 1)
        self.setLayout(line)
        self.hide()

    def follow(self, state: TurnState, run: Span | None) -> None:
        errors = [span for span in state.errors_within(run) if span is not run] if run else []
        self.setVisible(bool(errors))
        if not (run and errors):
            self.text.clear()
            return
        first = errors[0]
        self._first_id = first.id
        own_depth = len(state.agents_above(run)) + 1
        trail = " › ".join([*state.agents_above(first)[own_depth:], first.name])
        self.text.setText(joined(f"{trail} {STATUS[first.status].text}", first.summary))
        self.text.setToolTip(plain_tooltip(self.text.text()))
        self.link.set_title(counted(len(errors), "error"))


def _status_span(state: TurnState, call: Span, child: Span | None) -> Span:
    """Choose whose status a card shows: the call's, its run's, or that of a step paused inside it."""
    span = call
    if child and (call.status == "done" or child.status != "done"):
        span = child
    if span.status == "running":
        for paused in state.paused():
            if step_path.is_within(paused.id, call.id):
                return paused
    return span


def _call_detail(state: TurnState, call: Span, child: Span | None) -> str:
    subject = child or call
    marks = []
    if call.edited or subject.edited:
        marks.append("edited")
    if subject.reused:
        marks.append("kept")
    duration = elapsed(state.tree, subject)
    if child is None:
        return joined(*marks, duration, call.summary)
    route = "as tool" if child.name == call.name else call.name
    return joined(*marks, _inner_runs(state, child) or route, duration)


def _inner_runs(state: TurnState, run: Span) -> str:
    """Say who has the work while the run has handed it on, such as `in billing › refunds +2`."""
    inner = state.runs_open_below(run) if run.status in OPEN else []
    if not inner:
        return ""
    own_depth = len(state.agents_above(run)) + 1
    trail = [*state.agents_above(inner[0])[own_depth:], inner[0].name]
    others = f" +{len(inner) - 1:,}" if len(inner) > 1 else ""
    return f"in {' › '.join(trail)}{others}"


class Notice(Frame):
    """What went wrong, with the buttons that help."""

    def __init__(self, text: str, *buttons: QWidget, tone: str = "error") -> None:
        super().__init__("card")
        self.setProperty("tone", tone)
        self.text = FittedText(tone.capitalize())
        ellipsis = "…" if len(text) > _BUBBLE_CHARS else ""
        self.text.setPlainText(quoted_names(text[:_BUBBLE_CHARS]) + ellipsis)
        words = column(self.text, spacing=7)
        if buttons:
            words.addLayout(row(*buttons, STRETCH, spacing=6))
        picture = IconLabel(tone, tone)
        layout = row(picture, words, margins=(9, 8, 9, 8))
        layout.setAlignment(picture, Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)


class TodoList(Frame):
    """The agent's to-do list. A long one shows only the items around the first that is not done."""

    def __init__(self) -> None:
        super().__init__("card")
        self.todos: list[Todo] = []
        self._all = False
        self.title = Label("", "heading")
        self._more = Button("", "link", on_click=self._toggle)
        self._lines: Stack[QWidget] = Stack(spacing=3)
        self.setLayout(column(row(self.title, STRETCH, self._more), self._lines, margins=(10, 7, 8, 8), spacing=4))
        self.hide()

    def set_todos(self, todos: list[Todo]) -> None:
        if todos != self.todos:
            self.todos = todos
            self._fill()

    def _toggle(self) -> None:
        self._all = not self._all
        self._fill()

    def _fill(self) -> None:
        todos = self.todos
        done = sum(todo.status == "done" for todo in todos)
        self.title.setText(f"TO DO · {done} OF {len(todos)} DONE")
        first = next((index for index, todo in enumerate(todos) if todo.status != "done"), len(todos))
        start = max(min(first - 1, len(todos) - _SHOWN_TODOS), 0)
        shown = todos if self._all else todos[start : start + _SHOWN_TODOS]
        self._more.set_title("Show fewer" if self._all else "Show all")
        self._more.setVisible(len(todos) > _SHOWN_TODOS)
        lines = {f"{index} {todo.status} {todo.content}": todo for index, todo in enumerate(shown)}
        self._lines.keep(lines, lambda key: _todo_line(lines[key]))
        self.setVisible(bool(todos))


def _todo_line(todo: Todo) -> QWidget:
    line = QWidget()
    text = ElidedLabel(one_line(todo.content), "muted" if todo.status == "done" else "")
    text.setToolTip(plain_tooltip(todo.content))
    text.setAccessibleName(f"{todo.content}, {todo.status.replace('_', ' ')}")
    line.setLayout(row(IconLabel(*_TODO_ICONS[todo.status]), text, spacing=6))
    return line
