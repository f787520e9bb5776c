"""The text of an open file. Any number of views can share one buffer."""

from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QTextCursor, QTextDocument
from PySide6.QtWidgets import QPlainTextDocumentLayout

from studio.errors import StudioError
from studio.project.text import TextFile, UnreadableText, common_ends, read_text, save_text
from studio.ui.positions import document_text, qt_length

Conflict = Literal["", "changed", "deleted", "unreadable", "rivalled"]

_REFUSALS = {
    "changed": "Another program changed it. Choose in its tab which text to keep.",
    "deleted": "It was deleted or moved. Choose in its tab whether to bring it back.",
    "unreadable": "It can no longer be read as text. Choose in its tab whether to write over it.",
    "rivalled": "Another window left unsaved text for it too. Choose in its tab which text to keep.",
}
_LANGUAGES = {".yaml": "yaml", ".yml": "yaml", ".py": "python", ".md": "markdown", ".json": "json", ".sql": "sql"}
# Qt would turn the first of each pair into a line break, so the document holds a noncharacter in its place.
_STAND_INS = (("\u2029", "\ufded"), ("\ufdd0", "\ufdee"), ("\ufdd1", "\ufdef"))


class Buffer(QObject):
    edited = Signal()
    typed = Signal(str, int, int, int)  # not by `set_text`: the text before, and where how much went and came
    state_changed = Signal()  # `dirty`, `conflict` or `path`
    given_up = Signal()  # the user wants it closed, unsaved

    def __init__(self, root: Path, path: str, disk: TextFile, parent: QObject) -> None:
        super().__init__(parent)
        self.disk = disk  # as last read or saved
        self.text = disk.text
        self.path = path
        self.conflict: Conflict = ""  # what has become of the file since this text was read or saved
        self.rivals: list[str] = []  # the texts that several crashed windows held, the newest first, until one is kept
        self._root = root
        self._setting: str | None = None
        self.document = QTextDocument(self)
        self.document.setUndoRedoEnabled(False)  # the workspace has the history
        self.document.setDocumentLayout(QPlainTextDocumentLayout(self.document))
        self.document.setDocumentMargin(8)  # here, because it would count as an edit later
        self.document.setPlainText(_for_document(self.disk.text))
        self.document.contentsChange.connect(self._follow_document)

    @property
    def file(self) -> Path:
        return self._root / self.path

    @property
    def language(self) -> str:
        return _LANGUAGES.get(self.file.suffix.lower(), "text")

    @property
    def dirty(self) -> bool:
        return self.text != self.disk.text

    @property
    def unsaved(self) -> bool:
        """Whether closing it would lose text."""
        return self.dirty or bool(self.rivals)

    @property
    def encoding(self) -> str:
        ends = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}[self.disk.style.newline]
        return f"UTF-8{' with BOM' * self.disk.style.bom} · {ends}"

    def set_text(self, text: str) -> None:
        """Like `replace_text`, but no step in the history."""
        self._setting = text
        try:
            self.replace_text(text)
        finally:
            self._setting = None

    def replace_text(self, text: str) -> None:
        """One undoable step. Only the part that differs is replaced, so cursors elsewhere stay where they are."""
        old, new = _for_document(self.text), _for_document(text)
        if old == new:
            return
        head, tail = common_ends(old, new)
        cursor = QTextCursor(self.document)
        cursor.beginEditBlock()
        cursor.setPosition(qt_length(old[:head]))
        cursor.setPosition(qt_length(old[: len(old) - tail]), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(new[head : len(new) - tail])
        cursor.endEditBlock()

    def save(self) -> None:
        """Never writes over an outside change or a deletion before the user has chosen."""
        self.notice_outside_change()
        if self.conflict:
            raise StudioError(_REFUSALS[self.conflict])
        if self.dirty:
            self.overwrite()

    def overwrite(self) -> None:
        text = self.text
        self.file.parent.mkdir(parents=True, exist_ok=True)
        save_text(self.file, text, self.disk.style)
        self.settle(TextFile(text, self.disk.style))

    def reload(self) -> None:
        """Take the file's text. Undo brings back what the buffer held."""
        disk = read_text(self.file)
        self.replace_text(disk.text)
        self.settle(disk)

    def show_rival(self) -> None:
        """The next of them. What was typed meanwhile becomes one of them."""
        if self.text not in self.rivals:
            self.rivals.insert(0, self.text)
        self.replace_text(self.rivals[(self.rivals.index(self.text) + 1) % len(self.rivals)])
        self.state_changed.emit()

    def drop_rivals(self) -> None:
        self.rivals = []
        self.notice_outside_change()

    def notice_outside_change(self) -> None:
        conflict = "rivalled" if self.rivals else self._compare_with_file()
        if conflict != self.conflict:
            self.conflict = conflict
            self.state_changed.emit()

    def settle(self, disk: TextFile) -> None:
        """This is what the file holds now, and so does the buffer."""
        self.disk, self.conflict = disk, ""
        self.set_text(disk.text)
        self.state_changed.emit()

    def _compare_with_file(self) -> Conflict:
        """It takes the file's text where that loses nothing."""
        try:
            disk = read_text(self.file)
        except (FileNotFoundError, NotADirectoryError):
            return "deleted"
        except (OSError, UnreadableText):
            return "unreadable"
        if disk.text == self.disk.text:
            self.disk = disk
        elif not self.dirty or disk.text == self.text:
            self.settle(disk)
        else:
            return "changed"
        return ""

    def _follow_document(self, position: int, removed: int, added: int) -> None:
        before, was_dirty = self.text, self.dirty
        self.text = _from_document(document_text(self.document)) if self._setting is None else self._setting
        if self.text == before:
            return
        if self._setting is None:
            self.typed.emit(before, position, removed, added)
        self.edited.emit()
        if self.dirty != was_dirty:
            self.state_changed.emit()


def _from_document(text: str) -> str:
    for character, stand_in in _STAND_INS:
        text = text.replace(stand_in, character)
    return text


def _for_document(text: str) -> str:
    for character, stand_in in _STAND_INS:
        text = text.replace(character, stand_in)
    return text
