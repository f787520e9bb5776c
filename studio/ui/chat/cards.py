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
from studio.util.wording import one_line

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
        wanted = list(keys)
        if wanted == list(self.items):
            return
        old, self.items = self.items, {}
        for key in old.keys() - set(wanted):
            self._column.removeWidget(old[key])
            old[key].hide()
            old[key].deleteLater()
        for place, key in enumerate(wanted):
            item = self.items[key] = old[key] if key in old else make(key)
            if self._column.indexOf(item) != place:
                self._column.insertWidget(place, item)
        self.setVisible(bool(wanted))


class Bubble(QWidget):
    """What the user said, exactly as typed."""

    def __init__(self, text: str) -> None:
        super().__init__()
        shown = text[:_BUBBLE_CHARS]
        self.text = FittedText("Your message")
        self.text.setPlainText(shown)
        self._natural = max(map(self.fontMetrics().horizontalAdvance, shown.expandtabs().split("\n"))) + 4
        lines = column(self.text, margins=(11, 6, 9, 6), spacing=3)
        if shown != text:
            whole = Button("Show all", "link", on_click=lambda: WholeText(self, "Your message", text).open())
            lines.addLayout(row(STRETCH, whole))
        self._layout = row(Frame("bubble", lines))
        self.setLayout(self._layout)

    def resizeEvent(self, event: QResizeEvent) -> None:
        spare = max(self.width() - self._natural - 20, 32)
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
        layout = row(*parts, margins=(8, 5, 7, 5), spacing=6)
        layout.setStretchFactor(self.detail, 1)
        self.setLayout(layout)

    def follow(self, state: TurnState, call: Span) -> None:
        child = state.child_run(call)
        shown = child if child and (call.status == "done" or child.status != "done") else call
        if shown.status == "running":
            shown = next((span for span in state.paused() if step_path.is_within(span.id, call.id)), shown)
        style = STATUS[shown.status]
        marks = ["edited" * (call.edited or bool(child and child.edited)), "kept" * (child or call).reused]
        self._target = (child or call).id
        self._icon.set_icon(*span_icon(shown))
        self.name.setText((child or call).name)
        self.status.setText(style.text)
        self.status.setVisible(shown.status != "done")
        restyle(self.status, tone=style.tone)
        route = "as tool" if child and child.name == call.name else call.name
        took = elapsed(state.tree, child or call)
        about = (_inner_runs(state, child) or route, took) if child else (took, call.summary)
        self.detail.setText(joined(*marks, *about))
        self.stop_button.setVisible(bool(child and child.status in OPEN and state.live))
        self.stop_button.setAccessibleName(f"Stop {self.name.text()}")
        self.setToolTip(plain_tooltip((child or call).summary))
        self.setAccessibleName(joined(self.name.text(), style.text, self.detail.text()))


def _inner_runs(state: TurnState, run: Span) -> str:
    """Who has the work, while the run has handed it on."""
    if run.status not in OPEN or not (inner := state.runs_open_below(run)):
        return ""
    trail = [*state.agents_above(inner[0])[len(state.agents_above(run)) + 1 :], inner[0].name]
    return f"in {' › '.join(trail)}" + (f" +{len(inner) - 1:,}" if len(inner) > 1 else "")


class Notice(Frame):
    """What went wrong, with the buttons that help."""

    def __init__(self, text: str, *buttons: QWidget, tone: str = "error") -> None:
        super().__init__("card")
        self.setProperty("tone", tone)
        self.text = FittedText(tone.capitalize())
        self.text.setPlainText(quoted_names(text[:_BUBBLE_CHARS]) + "…" * (len(text) > _BUBBLE_CHARS))
        words = column(self.text, spacing=7)
        if buttons:
            words.addLayout(row(*buttons, STRETCH, spacing=6))
        picture = IconLabel(tone, tone)
        layout = row(picture, words, margins=(9, 8, 9, 8))
        layout.setAlignment(picture, Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)


class TodoList(Frame):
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
        first = next((at for at, todo in enumerate(todos) if todo.status != "done"), len(todos))
        start = max(min(first - 1, len(todos) - _SHOWN_TODOS), 0)
        shown = todos if self._all else todos[start : start + _SHOWN_TODOS]
        self._more.set_title("Show fewer" if self._all else "Show all")
        self._more.setVisible(len(todos) > _SHOWN_TODOS)
        lines = {f"{at} {todo.status} {todo.content}": todo for at, todo in enumerate(shown)}
        self._lines.keep(lines, lambda key: _todo_line(lines[key]))
        self.setVisible(bool(todos))


def _todo_line(todo: Todo) -> QWidget:
    line = QWidget()
    text = ElidedLabel(one_line(todo.content), "muted" if todo.status == "done" else "")
    text.setToolTip(plain_tooltip(todo.content))
    text.setAccessibleName(f"{todo.content}, {todo.status.replace('_', ' ')}")
    line.setLayout(row(IconLabel(*_TODO_ICONS[todo.status]), text, spacing=6))
    return line
