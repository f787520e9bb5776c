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
    """The change that undoes this one. Call it just before applying that, since it reads what will be deleted.

    For "edit a.yaml, then move it to b.yaml", the inverse is "edit b.yaml back, then move it to a.yaml".

    `buffers` are unsaved texts by path; a deleted file comes back with its unsaved text. To redo, take the inverse of
    the inverse just before undoing, so that nothing typed in between is lost. A text that has changed since is refused.
    """
    file_edits: list[Edit] = [edit for edit in change.edits if not isinstance(edit, TextEdit)]
    undoing: list[Edit] = []
    try:
        for path, edits in text_edits(change.edits).items():
            new_path = path_after(file_edits, path)
            if new_path is None:
                continue
            old = edits[0].base
            if old is None:
                old = buffers[path] if path in buffers else read_text(root / path).text
            undoing += edits_between(new_path, edited(old, edits), old)
        for index in reversed(range(len(file_edits))):
            undoing += _inverse_edits(root, file_edits[index], file_edits[:index], buffers)
    except OSError as error:
        raise StudioError(f"Nothing was changed, because of {error.filename}: {error.strerror}.") from error
    return Change(change.title, tuple(undoing))


def _inverse_edits(root: Path, edit: Edit, earlier: list[Edit], buffers: Mapping[str, str]) -> Iterator[Edit]:
    """The edits that undo one file edit. The `earlier` edits of its change are not on the disk yet."""
    moves_back = [MoveFile(move.to, move.path) for move in reversed(earlier) if isinstance(move, MoveFile)]

    def on_disk(path: str) -> str:
        return path_after(moves_back, path) or path

    created = edit.path
    match edit:
        case DeleteFile():
            origin = on_disk(edit.path)
            for backup in back_up(root, origin, buffers):
                yield replace(backup, path=edit.path + backup.path.removeprefix(origin))
            return
        case MoveFile():
            created = edit.to
            yield MoveFile(edit.to, edit.path)
        case PutFile(data=None, link=None):
            yield DropFolder(edit.path)
        case CreateFile() | PutFile():
            yield DeleteFile(edit.path)
        case _:
            return
    for folder in map(str, PurePosixPath(created).parents):
        if not (root / on_disk(folder)).exists():
            yield DropFolder(folder)


def back_up(root: Path, path: str, texts: Mapping[str, str]) -> list[PutFile]:
    """The edits that make a file or folder again, with `texts` in place of what is on disk. Raises OSError."""
    backups = []
    size = 0
    queue = [path]
    for name in queue:
        file = root / name
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            backups.append(PutFile(name, link=os.fspath(file.readlink())))
        elif stat.S_ISDIR(status.st_mode):
            backups.append(PutFile(name))
            queue += sorted(f"{name}/{entry.name}" for entry in file.iterdir())
        elif stat.S_ISREG(status.st_mode):
            size += status.st_size
            if size > MAX_BACKUP_BYTES:
                raise StudioError(f"{path} holds over {MAX_BACKUP_BYTES // 10**6} MB. Use your file manager for this.")
            data = encode(texts[name], read_text(file).style) if name in texts else file.read_bytes()
            backups.append(PutFile(name, data, mode=stat.S_IMODE(status.st_mode)))
    return backups
