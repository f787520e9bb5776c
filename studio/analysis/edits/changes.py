"""Changes to a project's files, as data. Paths are relative to the project."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from studio.errors import StudioError
from studio.project.loading.disk import is_inside, relative_path
from studio.util.atomic import write_atomically
from studio.util.text_files import TextStyle, encode, read_text


class TextEdit(Struct, frozen=True):
    """Offsets count code points of the text as `read_text` gives it, before any edit of the same change."""

    path: str
    start: int
    end: int
    text: str
    base: str | None = None  # the whole text that the offsets belong to; a file that differs is left alone


class CreateFile(Struct, frozen=True):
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
    """Text edits come first, so they name files as they were. The other edits follow in order."""

    title: str
    edits: tuple[Edit, ...]
    open_path: str | None = None  # the file to show afterwards
    open_line: int = 1


def is_under(path: str, folder: str) -> bool:
    """Or is the folder itself."""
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
    """By path."""
    by_path: dict[str, list[TextEdit]] = {}
    for edit in edits:
        if isinstance(edit, TextEdit):
            by_path.setdefault(edit.path, []).append(edit)
    return by_path


def edited(text: str, edits: Iterable[TextEdit]) -> str:
    parts: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.base not in (None, text) or not position <= edit.start <= edit.end <= len(text):
            raise StudioError(f"{edit.path} has changed in the meantime, so nothing was done. Save it and try again.")
        parts += text[position : edit.start], edit.text
        position = edit.end
    return "".join(parts) + text[position:]


def apply_change(root: Path, change: Change) -> None:
    """Make every edit or, raising StudioError, none."""
    work = _Work(root)
    try:
        work.run(change.edits)
    except BaseException as error:
        work.roll_back()
        if isinstance(error, OSError):
            raise StudioError(f"Nothing was changed, because of {error.filename}: {error.strerror}.") from error
        raise
    work.empty_bin()


class _Work:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.undo: list[Callable[[], object]] = []
        self.bin: list[Path] = []  # what is deleted waits here until all else has worked

    def run(self, edits: tuple[Edit, ...]) -> None:
        for path, its_edits in text_edits(edits).items():
            self.rewrite(self.inside(path), its_edits)
        for edit in edits:
            match edit:
                case CreateFile():
                    target = self.make_room(edit.path)
                    write_atomically(target, encode(edit.text, TextStyle()))
                    self.undo.append(target.unlink)
                case MoveFile():
                    source = self.inside(edit.path)
                    self.move(source, self.make_room(edit.to, source))
                case DeleteFile():
                    source = self.inside(edit.path)
                    self.bin.append(self.root / f".{os.urandom(6).hex()}.tmp")
                    self.move(source, self.bin[-1])
                case PutFile():
                    self.put(self.make_room(edit.path), edit)
                case DropFolder():
                    folder = self.inside(edit.path)
                    with contextlib.suppress(OSError):
                        folder.rmdir()
                        self.undo.append(folder.mkdir)

    def put(self, target: Path, edit: PutFile) -> None:
        if edit.link is not None:
            target.symlink_to(edit.link)
        elif edit.data is not None:
            write_atomically(target, edit.data)
        else:
            target.mkdir()
        self.undo.append(target.rmdir if edit.link is None and edit.data is None else target.unlink)
        if edit.mode is not None:
            target.chmod(edit.mode)

    def inside(self, path: str) -> Path:
        if relative_path("", path) in (None, ".") or not is_inside(self.root, path):
            raise StudioError(f"{path} is not inside the project, so nothing was changed.")
        return self.root / path

    def rewrite(self, target: Path, edits: list[TextEdit]) -> None:
        file, old = read_text(target), target.read_bytes()
        write_atomically(target, encode(edited(file.text, edits), file.style))
        self.undo.append(lambda: write_atomically(target, old))

    def make_room(self, path: str, source: Path | None = None) -> Path:
        target = self.inside(path)
        # Where letter case makes no difference, a file that only changes case seems to be in its own way.
        recased = source and str(source).lower() == str(target).lower() and target.exists() and source.samefile(target)
        if os.path.lexists(target) and not recased:
            raise StudioError(f"{path} already exists, so nothing was changed.")
        for folder in reversed([folder for folder in target.parents if not folder.exists()]):
            folder.mkdir()
            self.undo.append(folder.rmdir)
        return target

    def move(self, source: Path, target: Path) -> None:
        source.rename(target)
        self.undo.append(lambda: target.rename(source))

    def roll_back(self) -> None:
        for undo in reversed(self.undo):
            with contextlib.suppress(OSError):
                undo()

    def empty_bin(self) -> None:
        for path in self.bin:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
