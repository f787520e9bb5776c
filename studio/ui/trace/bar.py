"""The controls in the Trace's corner."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import get_args

from msgspec.structs import replace
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QLineEdit, QMenu, QWidget

from studio.core.records import SpanKind
from studio.traces.search import ERRORS, SpanFilter
from studio.traces.tree import SpanTree
from studio.ui.widgets import Button, plain_title, row
from studio.ui.widgets.styles import STATUS

TYPING_MS = 120


class TraceBar(QWidget):
    """The field, menu and button that filter the Trace."""

    filter_changed = Signal()

    def __init__(self, tree: Callable[[], SpanTree]) -> None:
        super().__init__()
        self.wanted = SpanFilter()
        self._tree = tree
        self.field = QLineEdit(placeholderText="Filter steps", clearButtonEnabled=True)
        self.field.setProperty("variant", "filter")
        self.field.setAccessibleName("Filter steps")
        self.field.setMaximumWidth(200)
        self.choices = QMenu(self)
        self._choose = Button("Filter by Kind, Agent or Status", "icon", icon="filter")
        self._choose.setMenu(self.choices)
        self._errors = Button("Errors only", "flat", on_click=self.toggle_errors)
        self._errors.setCheckable(True)
        self._row = row(self.field, self._choose, self._errors, spacing=3)
        self.setLayout(self._row)
        self._typing = QTimer(self, interval=TYPING_MS, singleShot=True)
        self._typing.timeout.connect(self.take_text)
        self.field.textEdited.connect(lambda: self._typing.start())
        self.choices.aboutToShow.connect(self._list_choices)

    @property
    def errors_only(self) -> bool:
        return self.wanted.statuses == ERRORS

    def add_button(self, button: QWidget) -> None:
        """Add a button at the right end. The `flat` and `icon` variants suit it."""
        self._row.addWidget(button)

    def set_filter(self, wanted: SpanFilter) -> None:
        changed = wanted != self.wanted
        self.wanted = wanted
        if self.field.text().strip() != wanted.text:
            self.field.setText(wanted.text)
        self._errors.setChecked(self.errors_only)
        is_chosen = wanted.kinds or wanted.agents or (wanted.statuses and not self.errors_only)
        self._choose.set_icon("filter", "accent" if is_chosen else "muted")
        if changed:
            self.filter_changed.emit()

    def take_text(self) -> None:
        """Apply the typed text now, without waiting for a pause in typing."""
        self._change()

    def toggle_errors(self) -> None:
        self._change(statuses=frozenset() if self.errors_only else ERRORS)

    def _change(self, **parts: frozenset[str]) -> None:
        self.set_filter(replace(self.wanted, text=self.field.text().strip(), **parts))

    def _list_choices(self) -> None:
        spans = self._tree().spans.values()
        wanted = self.wanted
        self.choices.clear()
        clear = self.choices.addAction("Clear the Filter", lambda: self.set_filter(SpanFilter()))
        clear.setEnabled(wanted != SpanFilter())
        self._list("kinds", {kind: f"Kind: {kind}" for kind in get_args(SpanKind)}.items())
        statuses = sorted({span.status for span in spans} | wanted.statuses)
        self._list("statuses", ((status, f"Status: {STATUS[status].text}") for status in statuses))
        agents = sorted({span.name for span in spans if span.kind == "agent"} | wanted.agents)
        self._list("agents", ((name, f"Agent: {name}") for name in agents))

    def _list(self, part: str, titles: Iterable[tuple[str, str]]) -> None:
        """Add a section to the menu, with an item to tick for each value of one field of the filter."""
        chosen: frozenset[str] = getattr(self.wanted, part)
        self.choices.addSeparator()
        for value, title in titles:
            item = self.choices.addAction(plain_title(title))
            item.setCheckable(True)
            item.setChecked(value in chosen)
            item.triggered.connect(partial(self._toggle, part, chosen ^ {value}))

    def _toggle(self, part: str, values: frozenset[str], _checked: bool = False) -> None:
        self._change(**{part: values})
