"""The text of an open file. Any number of views can share one buffer."""

from pathlib import Path
from typing import Literal, NamedTuple

from studio.analysis.workspace.events import Event
from studio.errors import StudioError
from studio.util.text_files import TextFile, UnreadableText, read_text, save_text

Conflict = Literal["", "changed", "deleted", "unreadable", "several_drafts"]

_CONFLICT_MESSAGES = {
    "changed": "Another program changed it. Choose in its tab which text to keep.",
    "deleted": "It was deleted or moved. Choose in its tab whether to bring it back.",
    "unreadable": "It can no longer be read as text. Choose in its tab whether to write over it.",
    "several_drafts": "Another window left unsaved text for it too. Choose in its tab which text to keep.",
}
_LANGUAGES = {".yaml": "yaml", ".yml": "yaml", ".py": "python", ".md": "markdown", ".json": "json", ".sql": "sql"}


class Keystroke(NamedTuple):
    """Where an editor changed the text. The editor chooses the unit; positions are only compared with each other."""

    position: int
    removed: int
    added: int
    is_line_break: bool = False


class Buffer:
    """An open file's text, and how it stands to the file on the disk."""

    def __init__(self, root: Path, path: str, disk: TextFile) -> None:
        self.edited = Event[[]]()
        self.undoable_edit = Event[[str, Keystroke | None]]()  # with the text before it
        self.state_changed = Event[[]]()  # `dirty`, `conflict` or `path`
        self.close_requested = Event[[]]()  # the user wants it closed, unsaved
        self.disk = disk  # as last read or saved
        self.text = disk.text
        self.path = path
        self.conflict: Conflict = ""  # what has become of the file since this text was read or saved
        # The texts that several crashed windows held, the newest first, until one is kept.
        self.recovered_texts: list[str] = []
        self._root = root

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
        return self.dirty or bool(self.recovered_texts)

    @property
    def encoding(self) -> str:
        """The file's encoding and line endings, as the status bar shows them."""
        ends = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}[self.disk.style.newline]
        encoding = "UTF-8 with BOM" if self.disk.style.bom else "UTF-8"
        return f"{encoding} · {ends}"

    def set_text(self, text: str) -> None:
        """Change the text without adding a step to the undo history."""
        was_dirty = self.dirty
        if text != self.text:
            self.text = text
            self._announce_edit(was_dirty)

    def replace_text(self, text: str, keystroke: Keystroke | None = None) -> None:
        """Change the text as one undoable step. Keystrokes that follow each other share a step."""
        before = self.text
        was_dirty = self.dirty
        if text != before:
            self.text = text
            self.undoable_edit.emit(before, keystroke)
            self._announce_edit(was_dirty)

    def save(self) -> None:
        """Write the text to its file. It never writes over an outside change or a deletion unasked."""
        self.notice_outside_change()
        if self.conflict:
            raise StudioError(_CONFLICT_MESSAGES[self.conflict])
        if self.dirty:
            self.overwrite()

    def overwrite(self) -> None:
        """Write the text to its file, whatever has become of that."""
        text = self.text
        self.file.parent.mkdir(parents=True, exist_ok=True)
        save_text(self.file, text, self.disk.style)
        self.mark_saved(TextFile(text, self.disk.style))

    def reload(self) -> None:
        """Take the file's text. Undo brings back what the buffer held."""
        disk = read_text(self.file)
        self.replace_text(disk.text)
        self.mark_saved(disk)

    def show_next_recovered(self) -> None:
        """Show the next of the recovered drafts. What was typed meanwhile becomes one of them."""
        if self.text not in self.recovered_texts:
            self.recovered_texts.insert(0, self.text)
        following = (self.recovered_texts.index(self.text) + 1) % len(self.recovered_texts)
        self.replace_text(self.recovered_texts[following])
        self.state_changed.emit()

    def keep_shown_text(self) -> None:
        """Choose the text that is shown, and give up the other recovered drafts."""
        self.recovered_texts = []
        self.notice_outside_change()

    def notice_outside_change(self) -> None:
        """Compare with the file, and take its text or set `conflict`."""
        conflict = "several_drafts" if self.recovered_texts else self._compare_with_file()
        if conflict != self.conflict:
            self.conflict = conflict
            self.state_changed.emit()

    def mark_saved(self, disk: TextFile) -> None:
        """Record what the file holds now, and give the buffer the same text."""
        self.disk = disk
        self.conflict = ""
        self.set_text(disk.text)
        self.state_changed.emit()

    def _compare_with_file(self) -> Conflict:
        """Find any conflict with the file. The buffer takes the file's text where that loses nothing."""
        try:
            disk = read_text(self.file)
        except (FileNotFoundError, NotADirectoryError):
            return "deleted"
        except (OSError, UnreadableText):
            return "unreadable"
        if disk.text == self.disk.text:
            self.disk = disk
        elif not self.dirty or disk.text == self.text:
            self.mark_saved(disk)
        else:
            return "changed"
        return ""

    def _announce_edit(self, was_dirty: bool) -> None:
        self.edited.emit()
        if self.dirty != was_dirty:
            self.state_changed.emit()
