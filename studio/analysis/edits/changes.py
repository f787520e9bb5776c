"""Changes to a project's files, as data. Paths are relative to the project."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from studio.errors import StudioError
from studio.project.loading.disk import is_inside, relative_path
from studio.util.atomic import write_atomically
from studio.util.text_files import TextStyle, encode, read_text

log = logging.getLogger(__name__)


class TextEdit(Struct, frozen=True):
    """Replaces a range of a file's text.

    Offsets count code points of the text as `read_text` gives it, before any edit of the same change.
    """

    path: str
    start: int
    end: int
    text: str
    base: str | None = None  # the whole text that the offsets belong to; a file that differs is left alone


class CreateFile(Struct, frozen=True):
    """Makes a text file where there is none."""

    path: str
    text: str


class MoveFile(Struct, frozen=True):
    """Moves a file or a folder."""

    path: str
    to: str


class DeleteFile(Struct, frozen=True):
    """Deletes a file or a folder."""

    path: str


class PutFile(Struct, frozen=True):
    """Makes a file of exactly these bytes, a symbolic link to `link` or, with neither, a folder."""

    path: str
    data: bytes | None = None
    link: str | None = None
    mode: int | None = None


class DropFolder(Struct, frozen=True):
    """Removes a folder if it is empty."""

    path: str


Edit = TextEdit | CreateFile | MoveFile | DeleteFile | PutFile | DropFolder


class Change(Struct, frozen=True):
    """Edits that are made together, or not at all.

    Text edits are made first, so they name files as they were. The other edits follow in order.
    """

    title: str
    edits: tuple[Edit, ...]
    open_path: str | None = None  # the file to show afterwards
    open_line: int = 1


def is_under(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies inside it."""
    return path == folder or path.startswith(f"{folder}/")


def path_after(edits: Iterable[Edit], path: str) -> str | None:
    """Where a file is once the edits are made. None when they delete it."""
    for edit in edits:
        if isinstance(edit, MoveFile | DeleteFile) and is_under(path, edit.path):
            if isinstance(edit, DeleteFile):
                return None
            path = edit.to + path.removeprefix(edit.path)
    return path


def text_edits(edits: Iterable[Edit]) -> dict[str, list[TextEdit]]:
    """The text edits among these, by path."""
    by_path: dict[str, list[TextEdit]] = {}
    for edit in edits:
        if isinstance(edit, TextEdit):
            by_path.setdefault(edit.path, []).append(edit)
    return by_path


def edited(text: str, edits: Iterable[TextEdit]) -> str:
    """The text with the edits made. Raises StudioError if they overlap or were made for another text."""
    parts: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.base not in (None, text) or not position <= edit.start <= edit.end <= len(text):
            raise StudioError(f"{edit.path} has changed in the meantime, so nothing was done. Save it and try again.")
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join(parts) + text[position:]


def apply_change(root: Path, change: Change) -> None:
    """Make every edit or, raising StudioError, none."""
    transaction = _Transaction(root)
    try:
        transaction.run(change.edits)
    except BaseException as error:
        transaction.roll_back()
        if isinstance(error, OSError):
            raise StudioError(f"Nothing was changed, because of {error.filename}: {error.strerror}.") from error
        raise
    transaction.commit()
    log.debug("Applied %d edits in %s", len(change.edits), root)


class _Transaction:
    """Makes edits on the disk, and remembers how to take each one back."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.undo_steps: list[Callable[[], object]] = []
        self.trash: list[Path] = []  # what is deleted waits here until all else has worked

    def run(self, edits: tuple[Edit, ...]) -> None:
        for path, file_edits in text_edits(edits).items():
            self.rewrite(self.resolve(path), file_edits)
        for edit in edits:
            match edit:
                case CreateFile():
                    target = self.prepare_target(edit.path)
                    write_atomically(target, encode(edit.text, TextStyle()))
                    self.undo_steps.append(target.unlink)
                case MoveFile():
                    source = self.resolve(edit.path)
                    self.move(source, self.prepare_target(edit.to, source))
                case DeleteFile():
                    source = self.resolve(edit.path)
                    self.trash.append(self.root / f".{os.urandom(6).hex()}.tmp")
                    self.move(source, self.trash[-1])
                case PutFile():
                    self.put(self.prepare_target(edit.path), edit)
                case DropFolder():
                    folder = self.resolve(edit.path)
                    try:
                        folder.rmdir()
                    except OSError as error:
                        log.debug("The folder %s stays: %s", edit.path, error.strerror)
                    else:
                        self.undo_steps.append(folder.mkdir)

    def put(self, target: Path, edit: PutFile) -> None:
        if edit.link is not None:
            target.symlink_to(edit.link)
            self.undo_steps.append(target.unlink)
        elif edit.data is not None:
            write_atomically(target, edit.data)
            self.undo_steps.append(target.unlink)
        else:
            target.mkdir()
            self.undo_steps.append(target.rmdir)
        if edit.mode is not None:
            target.chmod(edit.mode)

    def resolve(self, path: str) -> Path:
        """The file at a project path. Raises StudioError if it lies outside the project."""
        if relative_path("", path) in (None, ".") or not is_inside(self.root, path):
            raise StudioError(f"{path} is not inside the project, so nothing was changed.")
        return self.root / path

    def rewrite(self, target: Path, edits: list[TextEdit]) -> None:
        file = read_text(target)
        old_bytes = target.read_bytes()
        write_atomically(target, encode(edited(file.text, edits), file.style))
        self.undo_steps.append(lambda: write_atomically(target, old_bytes))

    def prepare_target(self, path: str, source: Path | None = None) -> Path:
        """Check that nothing is at this path yet, and make its folders. `source` is the file that is to move there."""
        target = self.resolve(path)
        # Where letter case makes no difference, a file that only changes case seems to be in its own way.
        differs_in_case = source is not None and str(source).lower() == str(target).lower()
        is_same_file = source is not None and differs_in_case and target.exists() and source.samefile(target)
        if os.path.lexists(target) and not is_same_file:
            raise StudioError(f"{path} already exists, so nothing was changed.")
        missing_folders = [folder for folder in target.parents if not folder.exists()]
        for folder in reversed(missing_folders):
            folder.mkdir()
            self.undo_steps.append(folder.rmdir)
        return target

    def move(self, source: Path, target: Path) -> None:
        source.rename(target)
        self.undo_steps.append(lambda: target.rename(source))

    def roll_back(self) -> None:
        for undo in reversed(self.undo_steps):
            try:
                undo()
            except OSError as error:
                log.info("A step of a failed change could not be taken back: %s", error)

    def commit(self) -> None:
        for path in self.trash:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
                if path.exists():
                    log.info("Part of a deleted folder remains in %s", path)
            else:
                path.unlink()
