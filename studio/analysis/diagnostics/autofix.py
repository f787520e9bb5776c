"""Applies every unambiguous fix to the files on disk."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from studio.analysis.diagnostics import check, fixes_for
from studio.analysis.diagnostics.quick_fixes import Fix
from studio.analysis.edits.changes import Change, Edit, apply_change
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.project.problems import Problem
from studio.project.snapshot import ProjectSnapshot

logger = logging.getLogger(__name__)


class ChosenFix(NamedTuple):
    """A Problem, and the fix that is applied for it."""

    problem: Problem
    fix: Fix


def apply_fixes(loader: ProjectLoader) -> Iterator[ChosenFix]:
    """Apply fixes until none is left, and yield each once it is saved.

    One fix may uncover or settle another, so each file gets one fix a round, and is then checked again.
    """
    seen: set[tuple[str, str]] = set()  # each path with a text that it has had, so that fixes cannot loop
    while chosen := _choose_fixes(loader.load(), seen):
        edits: list[Edit] = []
        for one in chosen:
            edits += one.fix.change.edits
        apply_change(loader.root, Change("Fix", tuple(edits)))
        yield from chosen


def _choose_fixes(project: ProjectSnapshot, seen: set[tuple[str, str]]) -> list[ChosenFix]:
    """Choose at most one fix for each file whose text is new, in the order of their paths."""
    by_path: dict[str, list[Problem]] = {}
    for problem in check(project):
        by_path.setdefault(problem.path, []).append(problem)
    chosen = []
    for path, problems in by_path.items():
        # Only the user's own `--config` can lie outside the project.
        if path not in project.sources or not (project.root / path).is_relative_to(project.root):
            continue
        state = path, project.sources[path].text
        if state in seen:
            continue
        seen.add(state)
        if found := _first_unambiguous_fix(project, problems):
            chosen.append(found)
    return chosen


def _first_unambiguous_fix(project: ProjectSnapshot, problems: list[Problem]) -> ChosenFix | None:
    for problem in problems:
        for fix in fixes_for(project, problem):
            try:
                if fix.unambiguous and fix.change.edits:
                    return ChosenFix(problem, fix)
            except StudioError:
                logger.debug("No clean edit fixes %s in %s, line %d", problem.code, problem.path, problem.line)
    return None
