"""Deletes a skill or a plain file."""

import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from studio.analysis.edits.changes import DeleteFile, is_under
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.python_uses import importers_of
from studio.analysis.edits.refactor.rename_files import find_file_mentions
from studio.project.snapshot import ProjectSnapshot


def delete_file(project: ProjectSnapshot, path: str) -> Refactoring:
    """Delete a file, or a skill with its folder. `notes` name the files that refer to it, which stay as they are."""
    for folder, skills in project.layout.skills.items():
        if path in skills.values() and posixpath.dirname(path) != folder:
            path = posixpath.dirname(path)
    plan = Refactoring(project, f"Delete {posixpath.basename(path)}")
    plan.moves.append(DeleteFile(path))
    plan.notes += dict.fromkeys(f"{use}, and stays as it is." for use in _uses(project, path))
    plan.lost.tools.update(_lost_tools(project, path))
    return plan


def _uses(project: ProjectSnapshot, path: str) -> Iterator[str]:
    """Describe each reference, import and mention that a rename would find."""
    for reference in project.references():
        if reference.target:
            is_defined_here = is_under(project.symbols[reference.target].path, path)
            if is_defined_here and not is_under(reference.path, path):
                yield f"{reference.path} uses `{reference.name}`"
    if path.endswith(".py"):
        for importer in importers_of(project, path, PurePosixPath(path).stem):
            for imported in importer.imports:
                yield f"{importer.path}, line {imported.alias.lineno}, imports it"
    if (project.root / path).is_file():
        search = Refactoring(project, "")
        find_file_mentions(search, path, "")
        for mention in search.mentions:
            if mention.path != path:
                yield f"{mention.path}, line {mention.line}, mentions it"


def _lost_tools(project: ProjectSnapshot, path: str) -> Iterator[tuple[str, str]]:
    """The agent's id and the tool's name, for each tool that goes with this flow file or skill."""
    for agent in project.team.agents.values():
        still_listed = list(agent.tools)
        for skill in agent.skills:
            if not is_under(skill.path, path):
                still_listed += skill.tools
        for tool in agent.listed_tools:
            if tool not in still_listed or (tool.flow and is_under(tool.flow.path, path)):
                yield agent.id, tool.name
