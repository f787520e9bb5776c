"""What one tab shows: a buffer's source, with its find bar and any choice about an outside change."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.buffer import Buffer, Conflict
from studio.ui.editor.find import FindBar
from studio.ui.editor.source import SourceEditor
from studio.ui.services.actions import Actions
from studio.ui.widgets import Button, Frame, IconLabel, Label, column, row

_CONFLICTS = {
    "changed": "Another program changed this file.",
    "deleted": "This file was deleted or moved.",
    "unreadable": "This file can no longer be read as text.",
}


class _Resolution(NamedTuple):
    """A button of the conflict banner."""

    title: str
    apply: Callable[[Buffer], None]
    conflicts: tuple[Conflict, ...]  # those for which it is offered


_RESOLUTIONS = (
    _Resolution("Take Theirs", Buffer.reload, ("changed",)),
    _Resolution("Discard Mine", lambda buffer: buffer.close_requested.emit(), ("deleted", "unreadable")),
    _Resolution("Save Mine", Buffer.overwrite, ("changed", "deleted", "unreadable")),
    _Resolution("Show the Next", Buffer.show_next_recovered, ("several_drafts",)),
    _Resolution("Keep This One", Buffer.keep_shown_text, ("several_drafts",)),
)


class EditorPage(QWidget):
    """One tab's source editor, with its conflict banner and find bar."""

    def __init__(self, buffer: Buffer, actions: Actions) -> None:
        super().__init__()
        self.buffer = buffer
        self.editor = SourceEditor(buffer)
        self.visual = False  # the tab shows the file as Tree or Form, where it has one
        self.banner = ConflictBanner(actions)
        self._parts = column(self.banner, self.editor)
        self.setLayout(self._parts)
        self.setFocusProxy(self.editor)
        self.editor.source.state_changed.connect(self._show_conflict)
        self._show_conflict()

    @cached_property
    def find_bar(self) -> FindBar:
        """The find bar. It is made on first use, which keeps opening a tab quick."""
        bar = FindBar(self.editor)
        self._parts.insertWidget(1, bar)
        return bar

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.find_bar.dismiss()
        else:
            super().keyPressEvent(event)

    def _show_conflict(self) -> None:
        self.banner.show_for(self.buffer)


class ConflictBanner(Frame):
    """Says that a buffer conflicts with its file or has several drafts, and offers ways to resolve that."""

    def __init__(self, actions: Actions) -> None:
        super().__init__("banner")

        def resolve(resolution: _Resolution) -> None:
            if self._buffer is not None:
                actions.call(partial(resolution.apply, self._buffer))

        self._buffer: Buffer | None = None
        self.notice = Label(wrap=True)
        self._buttons: dict[Button, _Resolution] = {}
        for resolution in _RESOLUTIONS:
            self._buttons[Button(resolution.title, on_click=partial(resolve, resolution))] = resolution
        layout = row(IconLabel("warning", "warning"), self.notice, *self._buttons)
        layout.setContentsMargins(14, 6, 10, 6)
        layout.setStretchFactor(self.notice, 1)
        self.setLayout(layout)
        self.show_for(None)

    def show_for(self, buffer: Buffer | None) -> None:
        self._buffer = buffer
        conflict = buffer.conflict if buffer else ""
        if buffer and buffer.recovered_texts:
            self.notice.setText(_about_drafts(buffer))
        else:
            self.notice.setText(_CONFLICTS.get(conflict, ""))
        for button, resolution in self._buttons.items():
            button.setVisible(conflict in resolution.conflicts)
        self.setVisible(bool(conflict))


def _about_drafts(buffer: Buffer) -> str:
    recovered_texts = buffer.recovered_texts
    number = recovered_texts.index(buffer.text) + 1 if buffer.text in recovered_texts else 1
    if number == 1:
        which = "the newest"
    elif number == len(recovered_texts):
        which = "the oldest"
    else:
        which = f"number {number}"
    return f"This file was left with {len(recovered_texts)} unsaved texts. This is {which}."
