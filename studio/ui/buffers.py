"""The text of an open file. Any number of views can share one buffer, and its undo history."""

from os.path import commonprefix
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QTextCursor, QTextDocument
from PySide6.QtWidgets import QPlainTextDocumentLayout

from studio.errors import StudioError
from studio.project.text import TextFile, UnreadableText, read_text, save_text
from studio.ui.positions import document_text, qt_length

Conflict = Literal["", "changed", "deleted", "unreadable"]

_LANGUAGES = {".yaml": "yaml", ".yml": "yaml", ".py": "python", ".md": "markdown", ".json": "json", ".sql": "sql"}
# Qt would turn the first of each pair into a line break, so the document holds a noncharacter in its place.
_STAND_INS = (("\u2029", "\ufded"), ("\ufdd0", "\ufdee"), ("\ufdd1", "\ufdef"))


class Buffer(QObject):
    edited = Signal()
    state_changed = Signal()  # `dirty` or `conflict`

    def __init__(self, root: Path, path: str, disk: TextFile, parent: QObject) -> None:
        super().__init__(parent)
        self.disk = disk  # as last read or saved
        self.path = path
        self.file = root / path
        self.language = _LANGUAGES.get(self.file.suffix.lower(), "text")
        self.conflict: Conflict = ""  # what has become of the file since this text was read or saved
        self.document = QTextDocument(self)
        self.document.setDocumentLayout(QPlainTextDocumentLayout(self.document))
        self.document.setDocumentMargin(8)  # here, because it would count as an edit later
        self.document.setPlainText(_for_document(self.disk.text))
        self.document.setModified(False)
        self.document.contentsChanged.connect(self.edited)
        self.document.modificationChanged.connect(self.state_changed)

    @property
    def text(self) -> str:
        text = document_text(self.document)
        for character, stand_in in _STAND_INS:
            text = text.replace(stand_in, character)
        return text

    @property
    def dirty(self) -> bool:
        return self.document.isModified()

    @property
    def encoding(self) -> str:
        ends = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}[self.disk.style.newline]
        return f"UTF-8{' with BOM' * self.disk.style.bom} · {ends}"

    def set_text(self, text: str) -> None:
        """One undoable step. Only the part that differs is replaced, so cursors elsewhere stay where they are."""
        old, new = document_text(self.document), _for_document(text)
        if old == new:
            return
        head = len(commonprefix((old, new)))  # noqa: RUF071 (these are not paths)
        tail = len(commonprefix((old[head:][::-1], new[head:][::-1])))  # noqa: RUF071
        cursor = QTextCursor(self.document)
        cursor.beginEditBlock()
        cursor.setPosition(qt_length(old[:head]))
        cursor.setPosition(qt_length(old[: len(old) - tail]), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(new[head : len(new) - tail])
        cursor.endEditBlock()

    def save(self) -> None:
        """Never writes over an outside change that the user has not seen."""
        self.notice_outside_change()
        if self.conflict in ("changed", "unreadable"):
            raise StudioError("Another program changed it. Choose in its tab which text to keep.")
        if self.dirty or self.conflict:
            self.overwrite()

    def overwrite(self) -> None:
        text = self.text
        self.file.parent.mkdir(parents=True, exist_ok=True)
        save_text(self.file, text, self.disk.style)
        self._settle(TextFile(text, self.disk.style))

    def reload(self) -> None:
        """Take the file's text. Undo brings back what the buffer held."""
        disk = read_text(self.file)
        self.set_text(disk.text)
        self._settle(disk)

    def notice_outside_change(self) -> None:
        conflict: Conflict = ""
        try:
            disk = read_text(self.file)
        except (FileNotFoundError, NotADirectoryError):
            conflict = "deleted"
        except (OSError, UnreadableText):
            conflict = "unreadable"
        else:
            if disk.text == self.disk.text:
                self.disk = disk
            elif not self.dirty or disk.text == self.text:
                self.set_text(disk.text)
                self._settle(disk)
            else:
                conflict = "changed"
        if conflict != self.conflict:
            self.conflict = conflict
            self.state_changed.emit()

    def _settle(self, disk: TextFile) -> None:
        self.disk, self.conflict = disk, ""
        self.document.setModified(False)
        self.state_changed.emit()


def _for_document(text: str) -> str:
    for character, stand_in in _STAND_INS:
        text = text.replace(character, stand_in)
    return text
