"""Deletes a skill or a plain file."""

import posixpath

from studio.edits.changes import DeleteFile, is_under
from studio.edits.refactoring import Refactoring
from studio.project.snapshot import Project


def delete_file(project: Project, path: str) -> Refactoring:
    """A skill that has a folder goes with it. `notes` name the files that refer to it, which stay as they are."""
    for folder, skills in project.layout.skills.items():
        if path in skills.values() and posixpath.dirname(path) != folder:
            path = posixpath.dirname(path)
    work = Refactoring(project, f"Delete {posixpath.basename(path)}")
    work.moves.append(DeleteFile(path))
    uses = (
        (found.path, found.name)
        for found in project.references()
        if found.target and is_under(project.symbols[found.target].path, path) and not is_under(found.path, path)
    )
    work.notes += (f"{user} uses `{name}`, and stays as it is." for user, name in dict.fromkeys(uses))
    return work
