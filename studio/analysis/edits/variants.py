"""Between a change that is not yet applied and the variant of an experiment that tries it."""

from studio.analysis.edits.changes import (
    Change,
    CreateFile,
    DeleteFile,
    Edit,
    MoveFile,
    TextEdit,
    edited,
    is_under,
    text_edits,
)
from studio.errors import StudioError
from studio.project.snapshot import ProjectSnapshot
from studio.traces.experiments.records import FileEdit, Variant
from studio.util.text_files import read_text


def variant_of(name: str, project: ProjectSnapshot, change: Change) -> Variant:
    """Make a variant that is the project with the change. Nothing is written."""
    after: dict[str, str | None] = {}
    for path, edits in text_edits(change.edits).items():
        after[path] = edited(_text_of(project, path) or "", edits)
    for edit in change.edits:
        if isinstance(edit, CreateFile):
            after[edit.path] = edit.text
        elif isinstance(edit, MoveFile | DeleteFile):
            for path in _files_under(project, edit.path, after):
                if isinstance(edit, MoveFile):
                    moved = after[path] if path in after else _text_of(project, path)
                    after[edit.to + path.removeprefix(edit.path)] = moved
                after[path] = None
        elif not isinstance(edit, TextEdit):
            raise StudioError(f"A variant can change only text files, and not {edit.path}.")
    files = (FileEdit(path, _text_of(project, path), text) for path, text in sorted(after.items()))
    return Variant(name, "edits", change.title, tuple(file for file in files if file.before != file.after))


def change_of(variant: Variant) -> Change:
    """Give the change that applies a variant's edits. It refuses to edit a file that has changed since."""
    edits: list[Edit] = []
    for file in variant.edits:
        if file.after is None:
            edits.append(DeleteFile(file.path))
        elif file.before is None:
            edits.append(CreateFile(file.path, file.after))
        else:
            start = _common_length(file.before, file.after)
            tail = _common_length(file.before[start:][::-1], file.after[start:][::-1])
            text = file.after[start : len(file.after) - tail]
            edits.append(TextEdit(file.path, start, len(file.before) - tail, text, file.before))
    return Change(f"Apply the variant {variant.name}", tuple(edits))


def _common_length(one: str, other: str) -> int:
    """Count the characters with which both texts begin."""
    shortest = min(len(one), len(other))
    return next((index for index in range(shortest) if one[index] != other[index]), shortest)


def _text_of(project: ProjectSnapshot, path: str) -> str | None:
    if path in project.sources:
        return project.sources[path].text
    return read_text(project.root / path).text if (project.root / path).is_file() else None


def _files_under(project: ProjectSnapshot, path: str, changed: dict[str, str | None]) -> list[str]:
    """List the files that are at or below the path, once the changes so far are made."""
    place = project.root / path
    on_disk = (file for file in (place, *place.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    paths = {file.relative_to(project.root).as_posix() for file in on_disk}
    paths.update(other for other in changed if is_under(other, path))
    return sorted(other for other in paths if changed.get(other, "") is not None)
