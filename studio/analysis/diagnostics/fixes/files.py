"""Fixes for a file or folder whose name or place is slightly wrong."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.edits.refactor.plan import Refactoring
from studio.errors import StudioError
from studio.project.problems import Problem
from studio.project.snapshot import Project


def move_into_place(project: Project, problem: Problem) -> Iterator[Fix]:
    if move := project.layout.moves.get(problem):
        path, meant = move
        folder, name = posixpath.split(meant)
        work = Refactoring(project, f"Rename to {name}" if folder == posixpath.dirname(path) else "Move it there")
        with suppress(StudioError, OSError):  # the place is taken, so the two must be joined by hand
            work.move(path, meant)
            yield Fix.of(work.change())
