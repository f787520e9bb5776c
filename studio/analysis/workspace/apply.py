"""Applies one step of the history over the disk and the open buffers: all of it or, raising StudioError, none."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

from studio.analysis.edits.changes import Change, DeleteFile, TextEdit, apply_change, edited, path_after
from studio.analysis.edits.undo import inverse
from studio.analysis.workspace.buffer import Buffer
from studio.analysis.workspace.history import UndoStep
from studio.errors import StudioError
from studio.util.text_files import UnreadableText, read_text


class OpenFiles(Protocol):
    """What a step needs of the workspace."""

    root: Path
    buffers: dict[str, Buffer]

    def text(self, path: str) -> str: ...
    def open_buffer(self, path: str) -> Buffer: ...
    def close_buffer(self, path: str) -> None: ...
    def move_buffer(self, path: str, to: str) -> None: ...


def plan_step(workspace: OpenFiles, change: Change, save: bool) -> UndoStep:
    """Turn a change into a step. With `save`, files that hold no unsaved work go to the disk."""
    by_path: dict[str, list[TextEdit]] = {}
    for edit in change.edits:
        if isinstance(edit, TextEdit):
            by_path.setdefault(edit.path, []).append(edit)
    texts, saved = {}, set()
    for path, edits in by_path.items():
        if (buffer := workspace.buffers.get(path)) and save:
            buffer.notice_outside_change()
        old = _text(workspace, path)
        if (new := edited(old, edits)) != old:
            texts[path] = old, new
            if save and not (buffer and (buffer.dirty or buffer.conflict)):
                saved.add(path)
    others = tuple(edit for edit in change.edits if not isinstance(edit, TextEdit))
    return UndoStep(change.title, texts, frozenset(saved), Change(change.title, others) if others else None)


def apply_step(workspace: OpenFiles, step: UndoStep) -> UndoStep:
    """Carry out a step, and return the step that reverses it."""
    buffers, writes = workspace.buffers, []
    for path, buffer in list(buffers.items()):
        if path in step.saved or destination(step, path) != path:
            buffer.notice_outside_change()
    for path, (old, new) in step.texts.items():
        held = buffers.get(path)
        if _text(workspace, path) != old or (path in step.saved and held and held.conflict):
            raise StudioError(f"{path} has changed since.")
        if path in step.saved:
            on_disk = held.disk.text if held else old
            writes.append(TextEdit(path, 0, len(on_disk), new, on_disk))
    for path, fingerprint in step.to_delete.items():
        if _fingerprint(workspace, path) != fingerprint or (path in buffers and buffers[path].conflict):
            raise StudioError(f"{path} has changed since.")
    back = UndoStep(step.title, {})
    if step.files or writes:
        back.files = step.files and inverse(workspace.root, step.files)
        apply_change(workspace.root, Change(step.title, (*writes, *(step.files.edits if step.files else ()))))
    for path, buffer in list(buffers.items()):
        if (to := destination(step, path)) is None:
            back.reopen[path] = buffer.text
            workspace.close_buffer(path)
        elif to != path:
            workspace.move_buffer(path, to)
    for path, (old, new) in step.texts.items():
        if (to := destination(step, path)) is None:
            continue
        back.texts[to] = new, old
        if path not in step.saved:
            workspace.open_buffer(to).set_text(new)
            continue
        back.saved |= {to}
        if to in buffers:
            buffers[to].mark_saved(read_text(buffers[to].file))
    for path, text in step.reopen.items():
        with suppress(OSError, StudioError):  # it had been deleted from outside
            workspace.open_buffer(path).set_text(text)
    for edit in back.files.edits if back.files else ():
        if isinstance(edit, DeleteFile):
            back.to_delete[edit.path] = _fingerprint(workspace, edit.path)
    return back


def destination(step: UndoStep, path: str) -> str | None:
    """Where the step leaves a file; None if it deletes it."""
    return path_after(step.files.edits, path) if step.files else path


def _text(workspace: OpenFiles, path: str) -> str:
    try:
        return workspace.text(path)
    except OSError as error:
        raise StudioError(f"{path} cannot be read: {error.strerror}.") from error


def _fingerprint(workspace: OpenFiles, path: str) -> int | None:
    try:
        return hash(workspace.text(path))
    except UnreadableText:
        return hash((workspace.root / path).read_bytes())
    except OSError:
        return None
