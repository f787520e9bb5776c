"""What a change would do, file by file, for the user to look over."""

from typing import Literal

from msgspec import Struct

from studio.analysis.edits.changes import (
    Change,
    CreateFile,
    DeleteFile,
    MoveFile,
    PutFile,
    TextEdit,
    edited,
    text_edits,
)
from studio.project.snapshot import ProjectSnapshot
from studio.util.diffs import diff_blocks


class Hunk(Struct, frozen=True):
    """A run of lines that a change replaces."""

    line: int  # of the first line of `before`, from 1
    before: tuple[str, ...]
    after: tuple[str, ...]


class FilePreview(Struct, frozen=True):
    """What a change does to one file or folder."""

    path: str  # as it is now; a folder's too
    action: Literal["edit", "move", "create", "delete"]
    to: str | None = None
    hunks: tuple[Hunk, ...] = ()


def preview(project: ProjectSnapshot, change: Change) -> list[FilePreview]:
    """List what a change does to each file, the edited ones first. A file that is edited and moved comes twice."""
    by_path = text_edits(change.edits)
    files = [FilePreview(path, "edit", hunks=_hunks(project, path, by_path[path])) for path in sorted(by_path)]
    for edit in change.edits:
        match edit:
            case MoveFile():
                files.append(FilePreview(edit.path, "move", edit.to))
            case DeleteFile():
                files.append(FilePreview(edit.path, "delete"))
            case CreateFile() | PutFile(data=bytes()):
                files.append(FilePreview(edit.path, "create"))
    return files


def _hunks(project: ProjectSnapshot, path: str, edits: list[TextEdit]) -> tuple[Hunk, ...]:
    old = edits[0].base
    if old is None:
        old = project.sources[path].text
    blocks = diff_blocks(old.split("\n"), edited(old, edits).split("\n"), exact=True)
    return tuple(Hunk(block.old_start + 1, tuple(block.old), tuple(block.new)) for block in blocks if block.changed)
