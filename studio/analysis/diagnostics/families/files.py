"""Files with a slightly wrong name or place, and skills that do not say what they cover."""

import logging
import posixpath
from collections.abc import Iterator

from studio.analysis.diagnostics.quick_fixes import Fix, FixContext
from studio.analysis.diagnostics.registry import fix, yaml_fix
from studio.errors import StudioError
from studio.project.loading.sources import MarkdownSource, front_matter
from studio.project.problems import Misplaced, Problem
from studio.project.snapshot import ProjectSnapshot

logger = logging.getLogger(__name__)

_MAX_DESCRIPTION_LENGTH = 200


@fix("near-miss")
def move_into_place(project: ProjectSnapshot, problem: Problem) -> Iterator[Fix]:
    from studio.analysis.edits.refactor.plan import Refactoring

    misplaced = problem.data
    if not isinstance(misplaced, Misplaced):
        return
    folder, name = posixpath.split(misplaced.right_path)
    title = f"Rename to {name}" if folder == posixpath.dirname(misplaced.path) else "Move it there"
    refactoring = Refactoring(project, title)
    try:
        refactoring.move(misplaced.path, misplaced.right_path)
        yield Fix.of(refactoring.change())
    except (StudioError, OSError):  # the place is taken, so the two must be joined by hand
        logger.debug("Cannot move %s to %s", misplaced.path, misplaced.right_path)


@yaml_fix("front-matter", "missing-key")
def add_front_matter(context: FixContext) -> Iterator[Fix]:
    """Offer the first line of text as the description."""
    from studio.analysis.edits.changes import Change, TextEdit
    from studio.analysis.edits.yaml.writer import quoted

    source = context.source
    if not isinstance(source, MarkdownSource):
        return
    if front_matter(source.text)[0] and not source.front_matter_end:
        return  # it is opened and never closed, so nobody knows where the body starts
    lines = [line.strip() for line in source.body.split("\n") if line.strip()]
    heading = next((line.lstrip("# ") for line in lines if line.startswith("#")), "")
    title = heading or posixpath.basename(source.path).rpartition(".")[0]
    first_text = next((line for line in lines if not line.startswith(("#", "<!--"))), "")
    description = first_text[:_MAX_DESCRIPTION_LENGTH] or title
    if not source.front_matter_end:
        edit = TextEdit(source.path, 0, 0, f"---\ndescription: {quoted(description)}\n---\n", source.text)
        yield Fix.of(Change("Add front matter", (edit,), source.path))
    elif not source.values.get("description", "").strip():
        yield context.set_value("Add a description", ["description"], description)
