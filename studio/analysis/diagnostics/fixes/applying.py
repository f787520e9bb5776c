"""Applies every unambiguous fix to the files on disk."""

from collections.abc import Iterator
from contextlib import suppress

from studio.analysis.diagnostics import check, fixes_for
from studio.analysis.diagnostics.fix import Fix
from studio.analysis.edits.changes import Change, apply_change
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.project.problems import Problem
from studio.project.snapshot import Project


def apply_fixes(loader: ProjectLoader) -> Iterator[tuple[Problem, Fix]]:
    """Yields each fix once it is saved. One fix may uncover or settle another, so a file gets one a round."""
    seen: set[tuple[str, str]] = set()
    while chosen := _round(loader.load(), seen):
        apply_change(loader.root, Change("Fix", tuple(edit for _, fix in chosen for edit in fix.change.edits)))
        yield from chosen


def _round(project: Project, seen: set[tuple[str, str]]) -> list[tuple[Problem, Fix]]:
    by_path: dict[str, list[Problem]] = {}
    for problem in check(project):
        by_path.setdefault(problem.path, []).append(problem)
    chosen = []
    for path in by_path.keys() & project.sources.keys():
        state = path, project.sources[path].text
        # Only the user's own `--config` can lie outside the project.
        if state not in seen and (project.root / path).is_relative_to(project.root):
            seen.add(state)
            if found := _first(project, by_path[path]):
                chosen.append(found)
    return sorted(chosen, key=lambda found: found[0])


def _first(project: Project, problems: list[Problem]) -> tuple[Problem, Fix] | None:
    for problem in problems:
        for fix in fixes_for(project, problem):
            with suppress(StudioError):  # the Problem then stays, for the author to mend
                if fix.unambiguous and fix.change.edits:
                    return problem, fix
    return None
