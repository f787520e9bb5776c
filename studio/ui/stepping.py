"""Takes one step of the history over the disk and the open buffers: all of it or, raising StudioError, none."""

from contextlib import suppress
from typing import TYPE_CHECKING

from studio.edits.changes import Change, CreateFile, DeleteFile, MoveFile, TextEdit, apply_change, edited
from studio.errors import StudioError
from studio.project.text import read_text
from studio.ui.history import Step

if TYPE_CHECKING:
    from studio.ui.workspace import Workspace


def plan(workspace: "Workspace", change: Change, save: bool) -> Step:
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
    return Step(change.title, texts, frozenset(saved), Change(change.title, others) if others else None)


def take(workspace: "Workspace", step: Step) -> Step:
    """Gives the step that reverses this one."""
    buffers, writes = workspace.buffers, []
    for path, buffer in list(buffers.items()):
        if path in step.saved or destination(step, path) != path:
            buffer.notice_outside_change()
    for path, (old, new) in step.texts.items():
        buffer = buffers.get(path)
        if _text(workspace, path) != old or (path in step.saved and buffer and buffer.conflict):
            raise StudioError(f"{path} has changed since.")
        if path in step.saved:
            on_disk = buffer.disk.text if buffer else old
            writes.append(TextEdit(path, 0, len(on_disk), new, on_disk))
    back = Step(step.title, {})
    if step.files or writes:
        back.files = step.files and _inverse(workspace.root, step.files)
        apply_change(workspace.root, Change(step.title, (*writes, *(step.files.edits if step.files else ()))))
    for path, buffer in list(buffers.items()):
        if (to := destination(step, path)) is None:
            back.reopen[path] = step.texts[path][1] if path in step.texts else buffer.text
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
            buffers[to].settle(read_text(buffers[to].file))
    for path, text in step.reopen.items():
        with suppress(OSError, StudioError):  # it had been deleted from outside
            workspace.open_buffer(path).set_text(text)
    return back


def destination(step: Step, path: str) -> str | None:
    """Where the step leaves a file; None if it deletes it."""
    for edit in step.files.edits if step.files else ():
        if isinstance(edit, MoveFile | DeleteFile) and (path == edit.path or path.startswith(f"{edit.path}/")):
            if isinstance(edit, DeleteFile):
                return None
            path = edit.to + path[len(edit.path) :]
    return path


def _text(workspace: "Workspace", path: str) -> str:
    try:
        return workspace.text(path)
    except OSError as error:
        raise StudioError(f"{path} cannot be read: {error.strerror}.") from error


def _inverse(root, change: Change) -> Change:
    edits = []
    for edit in reversed(change.edits):
        match edit:
            case CreateFile():
                edits.append(DeleteFile(edit.path))
            case MoveFile():
                edits.append(MoveFile(edit.to, edit.path))
            case DeleteFile():
                source = root / edit.path
                for file in [source] if source.is_file() else filter(type(source).is_file, source.rglob("*")):
                    edits.append(CreateFile(file.relative_to(root).as_posix(), read_text(file).text))
    return Change(change.title, tuple(edits))
