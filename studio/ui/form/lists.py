"""Editors of lists: chips for names, and a row for each text."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from studio.analysis.ide.live_values import FieldPath
from studio.project.schema.types import Kind, Name, Text
from studio.ui.form.model import FormModel
from studio.ui.form.parts import FlowFrame, discard
from studio.ui.form.picker import pick_name
from studio.ui.form.scalars import LineEditor, MultilineEditor, ValueEditor
from studio.ui.form.titles import title_of
from studio.ui.widgets import Button, ElidedLabel, Frame, column, restyle, row

_MOST_ITEMS = 100  # a longer list is for the source view
_MARKS = {
    "enabled": (False, "off"),
    "approve": (True, "asks"),
    "auto_load": (True, "auto-loaded"),
    "read_only": (True, "read-only"),
}


class ChipList(QWidget, ValueEditor):
    """Pressing a chip shows its options under the list. Delete removes it. Typing adds another."""

    def __init__(
        self, sheet: FormModel, at: FieldPath, kind: Name, options: Callable[[FieldPath], ValueEditor] | None = None
    ) -> None:
        super().__init__()
        self.sheet, self.at, self._kind, self._make_options = sheet, at, kind, options
        self._chips: list[_Chip] = []
        self._open: tuple[str, str] | None = None  # a path and a name
        self._options: tuple[Frame, ValueEditor | None] | None = None
        self._wrap = FlowFrame()
        self._wrap.setCursor(Qt.CursorShape.IBeamCursor)
        self._wrap.pressed.connect(self._pick)
        self._add = Button("+ Add", "link", on_click=self._pick)
        self._add.setParent(self._wrap)
        self._add.setProperty("tone", "muted")
        self._add.setAccessibleName(f"Add to {title_of(str(at[-1]))}")
        self._parts = column(self._wrap, spacing=6)
        self.setLayout(self._parts)

    def refresh(self) -> None:
        sheet, names = self.sheet, self.sheet.now.names(self.at)
        shown = names[:_MOST_ITEMS]
        while len(self._chips) < len(shown):
            self._chips.append(chip := _Chip())
            chip.clicked.connect(partial(self._toggle, len(self._chips) - 1))
            chip.removed.connect(partial(self._remove, len(self._chips) - 1))
        for chip in self._chips[len(shown) :]:
            chip.hide()
        if self._open and (self._open[0] != sheet.path or self._open[1] not in names):
            self._close()
        for index, (chip, name) in enumerate(zip(self._chips, shown, strict=False)):
            chip.set_title(" · ".join([name[:48], *self._marks(index, name)]))
            chip.setAccessibleName(name)
            chip.setChecked(self._open == (sheet.path, name))
            broken = any(problem.severity == "error" for problem in sheet.problems((*self.at, name)))
            restyle(chip, tone="error" if broken else "")
        self._add.setText(f"+ Add ({len(names) - len(shown):,} more in Source)" if shown != names else "+ Add")
        self._wrap.arrange([*self._chips[: len(shown)], self._add])
        if self._options and self._options[1]:
            self._options[1].refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.text().isalnum() and self._wrap.isAncestorOf(self.focusWidget()):
            self._pick(event.text())
        else:
            super().keyPressEvent(event)

    def _marks(self, index: int, name: str) -> list[str]:
        """A few words for the entry's options, its own and those that it inherits."""
        own = self.sheet.now.value((*self.at, index))
        options = self.sheet.inherited_values((*self.at, name))
        if isinstance(own, dict):
            options |= own
        marks = [mark for key, (value, mark) in _MARKS.items() if options.get(key) is value]
        guards = (self.sheet.now.written((*self.at, name, key)) or options.get(key) for key in ("before", "after"))
        if any(guard not in (None, "none") for guard in guards):
            marks.append("hooked")
        if options.get("bind"):
            marks.append("bound")
        return marks

    def _toggle(self, index: int) -> None:
        name = self.sheet.now.names(self.at)[index]
        was_open = self._open == (self.sheet.path, name)
        self._close()
        if not was_open:
            title = ElidedLabel(name, "strong")
            remove = Button("Remove", "link", on_click=lambda: self._remove(self.sheet.now.names(self.at).index(name)))
            remove.setAccessibleName(f"Remove {name}")
            top = row(title, remove)
            top.setStretchFactor(title, 1)
            if place := self.sheet.definition_of(name):
                top.insertWidget(
                    1, Button("Open", "link", on_click=lambda: self.sheet.services.navigator.open_location(*place))
                )
            editor = self._make_options((*self.at, name)) if self._make_options else None
            frame = Frame("nested", column(top, *([editor.widget] if editor else []), margins=(10, 0, 0, 4), spacing=8))
            self._parts.addWidget(frame)
            self._open, self._options = (self.sheet.path, name), (frame, editor)
        self.sheet.changed.emit()

    def _close(self) -> None:
        if self._options:
            discard(self._options[0])
        self._open = self._options = None

    def _remove(self, index: int) -> None:
        self._add.setFocus()
        self.sheet.remove((*self.at, index))

    def _pick(self, typed: str = "") -> None:
        pick_name(self._add, self.sheet, self.at, self._kind, partial(self.sheet.add, self.at), typed)


class _Chip(Button):
    removed = Signal()

    def __init__(self) -> None:
        super().__init__("", "chip")
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleDescription("Space shows its options. Delete removes it.")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.removed.emit()
        else:
            super().keyPressEvent(event)


class TextList(QWidget, ValueEditor):
    """The last row is empty. Typing in it adds an item, and another empty row."""

    def __init__(self, sheet: FormModel, at: FieldPath, kind: Kind) -> None:
        super().__init__()
        self.sheet, self.at, self._kind = sheet, at, kind
        self._rows: list[tuple[QWidget, MultilineEditor | LineEditor, Button]] = []
        self._parts = column(spacing=4)
        self.setLayout(self._parts)

    def refresh(self) -> None:
        count = len(self.sheet.now.items(self.at))
        shown = min(count + 1, _MOST_ITEMS)
        while len(self._rows) < shown:
            self._add_row(len(self._rows))
        alone = count == 1 and isinstance(self.sheet.now.written(self.at), str)  # written without a list
        for index, (line, editor, remove) in enumerate(self._rows):
            line.setVisible(index < shown)
            if index < shown:
                editor.at = self.at if alone and not index else (*self.at, index)
                editor.hint = "+ Add" if index == count else "Empty"
                editor.refresh()
                remove.setVisible(index < count)

    def _add_row(self, index: int) -> None:
        kind, at, name = self._kind, (*self.at, index), f"{title_of(str(self.at[-1]))} {index + 1}"
        make = MultilineEditor if isinstance(kind, Text) and kind.long else LineEditor
        editor = make(self.sheet, at, kind, stays=True)
        editor.setAccessibleName(name)
        remove = Button(f"Remove {name}", "icon", icon="close", on_click=lambda: self.sheet.remove(editor.at))
        line = Frame("", row(editor, remove, spacing=2))
        self._parts.addWidget(line)
        self._rows.append((line, editor, remove))
