"""Files with a slightly wrong name or place, and Markdown files that do not say what they cover."""

import logging
import posixpath
from collections.abc import Iterator

from studio.analysis.diagnostics.quick_fixes import Fix, FixContext
from studio.analysis.diagnostics.registry import file_check, fix, yaml_fix
from studio.errors import StudioError
from studio.project.loading.sources import MarkdownSource, Source, front_matter
from studio.project.problems import Misplaced, Problem, define_code, path_problem
from studio.project.schema.fields import REFERENCE
from studio.project.schema.file_types import record_of
from studio.project.snapshot import ProjectSnapshot

logger = logging.getLogger(__name__)

REFERENCE_FRONT_MATTER = define_code(
    "reference-front-matter", "warning", "A reference has no `title` or no `description` in its front matter."
)

_MAX_DESCRIPTION_LENGTH = 200


@fix("near-miss", "unread-reference")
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


@file_check
def check_reference_front_matter(source: Source) -> Iterator[Problem]:
    if not isinstance(source, MarkdownSource) or record_of(source.path) is not REFERENCE or source.problems:
        return
    missing = [f"`{name}`" for name in REFERENCE.keys if not source.values.get(name, "").strip()]
    if missing:
        message = f"This reference has no {' or '.join(missing)} to be found by. Add that as front matter."
        yield path_problem(source.path, REFERENCE_FRONT_MATTER, message)


@yaml_fix(REFERENCE_FRONT_MATTER, "front-matter", "missing-key")
def add_front_matter(context: FixContext) -> Iterator[Fix]:
    """Offer the first heading as the title, and the first line of text as the description."""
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
    fields = {}
    if context.problem.code == REFERENCE_FRONT_MATTER:
        fields["title"] = title
    fields["description"] = first_text[:_MAX_DESCRIPTION_LENGTH] or title
    if source.front_matter_end:
        for name, value in fields.items():
            if not source.values.get(name, "").strip():
                yield context.set_value(f"Add a {name}", [name], value)
    else:
        written = "".join(f"{name}: {quoted(value)}\n" for name, value in fields.items())
        edit = TextEdit(source.path, 0, 0, f"---\n{written}---\n", source.text)
        yield Fix.of(Change("Add front matter", (edit,), source.path))
