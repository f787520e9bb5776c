"""The change that takes another one back."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from msgspec.structs import replace

from studio.analysis.edits.changes import (
    Change,
    CreateFile,
    DeleteFile,
    DropFolder,
    Edit,
    MoveFile,
    PutFile,
    TextEdit,
    edited,
    path_after,
    text_edits,
)
from studio.analysis.edits.values import edits_between
from studio.errors import StudioError
from studio.util.text_files import encode, read_text

MAX_BACKUP_BYTES = 200_000_000


def inverse(root: Path, change: Change, buffers: Mapping[str, str] = MappingProxyType({})) -> Change:
    """Call it just before the change is applied: it reads what will be deleted, binary files too.

    `buffers` are unsaved texts by path; a deleted file comes back with its unsaved text. To redo, take the inverse of
    the inverse just before undoing, so that nothing typed in between is lost. A text that has changed since is refused.
    """
    moves: list[Edit] = [edit for edit in change.edits if not isinstance(edit, TextEdit)]
    back: list[Edit] = []
    try:
        for path, edits in text_edits(change.edits).items():
            if (now := path_after(moves, path)) is not None:
                old = edits[0].base
                if old is None:
                    old = buffers[path] if path in buffers else read_text(root / path).text
                back += edits_between(now, edited(old, edits), old)
        for index in reversed(range(len(moves))):
            back += _taken_back(root, moves[index], moves[:index], buffers)
    except OSError as error:
        raise StudioError(f"Nothing was changed, because of {error.filename}: {error.strerror}.") from error
    return Change(change.title, tuple(back))


def _taken_back(root: Path, edit: Edit, earlier: list[Edit], buffers: Mapping[str, str]) -> Iterator[Edit]:
    rewind = [MoveFile(move.to, move.path) for move in reversed(earlier) if isinstance(move, MoveFile)]
    match edit:
        case DeleteFile():
            origin = path_after(rewind, edit.path) or edit.path
            for saved in contents(root, origin, buffers):
                yield replace(saved, path=edit.path + saved.path.removeprefix(origin))
            return
        case MoveFile():
            yield MoveFile(edit.to, edit.path)
        case PutFile(data=None, link=None):
            yield DropFolder(edit.path)
        case CreateFile() | PutFile():
            yield DeleteFile(edit.path)
        case _:
            return
    for folder in map(str, PurePosixPath(edit.to if isinstance(edit, MoveFile) else edit.path).parents):
        if not (root / (path_after(rewind, folder) or folder)).exists():
            yield DropFolder(folder)


def contents(root: Path, path: str, texts: Mapping[str, str]) -> list[PutFile]:
    """What makes that file or folder again, with `texts` in place of what is on disk. Raises OSError."""
    found, size, waiting = [], 0, [path]
    for name in waiting:
        file = root / name
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            found.append(PutFile(name, link=os.fspath(file.readlink())))
        elif stat.S_ISDIR(status.st_mode):
            found.append(PutFile(name))
            waiting += sorted(f"{name}/{entry.name}" for entry in file.iterdir())
        elif stat.S_ISREG(status.st_mode):
            if (size := size + status.st_size) > MAX_BACKUP_BYTES:
                raise StudioError(f"{path} holds over {MAX_BACKUP_BYTES // 10**6} MB. Use your file manager for this.")
            data = encode(texts[name], read_text(file).style) if name in texts else file.read_bytes()
            found.append(PutFile(name, data, mode=stat.S_IMODE(status.st_mode)))
    return found
