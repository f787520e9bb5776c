"""Deletes a skill or a plain file."""

import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from studio.analysis.edits.changes import DeleteFile, is_under
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.python_uses import python_beside, taken_from
from studio.analysis.edits.refactor.rename_files import find_file_mentions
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
    work.notes += (
        f"{user}, line {line}, {verb} it, and stays as it is." for user, line, verb in _uses_in_text(project, path)
    )
    work.lost.tools.update(_tools_from(project, path))
    return work


def _uses_in_text(project: Project, path: str) -> Iterator[tuple[str, int, str]]:
    """The imports and mentions that a rename would find."""
    if path.endswith(".py"):
        for other, _, module in python_beside(project, path, PurePosixPath(path).stem):
            yield from dict.fromkeys((other, alias.lineno, "imports") for alias, _ in taken_from(module, path))
    if (project.root / path).is_file():
        search = Refactoring(project, "")
        find_file_mentions(search, path, "")
        yield from dict.fromkeys((it.path, it.line, "mentions") for it in search.mentions if it.path != path)


def _tools_from(project: Project, path: str) -> Iterator[tuple[str, str]]:
    for agent in project.team.agents.values():
        kept = [*agent.tools, *(tool for it in agent.skills if not is_under(it.path, path) for tool in it.tools)]
        for tool in agent.listed_tools:
            if tool not in kept or (tool.flow and is_under(tool.flow.path, path)):
                yield agent.id, tool.name
