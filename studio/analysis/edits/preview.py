"""What a change would do, file by file, for the user to look over."""

from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from studio.analysis.edits.changes import Change, CreateFile, DeleteFile, MoveFile, PutFile, edited, text_edits
from studio.project.snapshot import Project


class Hunk(Struct, frozen=True):
    line: int  # of the first line of `before`, from 1
    before: tuple[str, ...]
    after: tuple[str, ...]


class FilePreview(Struct, frozen=True):
    path: str  # as it is now; a folder's too
    action: Literal["edit", "move", "create", "delete"]
    to: str | None = None
    hunks: tuple[Hunk, ...] = ()


def preview(project: Project, change: Change) -> list[FilePreview]:
    """Edited files first, by path. A file that is edited and moved comes twice."""
    others = []
    for edit in change.edits:
        match edit:
            case MoveFile():
                others.append(FilePreview(edit.path, "move", edit.to))
            case DeleteFile():
                others.append(FilePreview(edit.path, "delete"))
            case CreateFile() | PutFile(data=bytes()):
                others.append(FilePreview(edit.path, "create"))
    files = []
    for path, edits in sorted(text_edits(change.edits).items()):
        old = project.sources[path].text if edits[0].base is None else edits[0].base
        before, after = old.split("\n"), edited(old, edits).split("\n")
        hunks = tuple(
            Hunk(start + 1, tuple(before[start:stop]), tuple(after[new_start:new_stop]))
            for tag, start, stop, new_start, new_stop in SequenceMatcher(None, before, after).get_opcodes()
            if tag != "equal"
        )
        files.append(FilePreview(path, "edit", hunks=hunks))
    return files + others
