"""Takes the nearest name."""

import re
from collections.abc import Iterable, Iterator

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.edits.changes import Change, TextEdit
from studio.analysis.edits.refactor.plan import word_pattern
from studio.analysis.edits.values import replace_scalars
from studio.project.problems import Problem, offsets_of
from studio.project.snapshot import Project
from studio.project.yaml.tree import Scalar
from studio.util.spelling import fold, is_slip, nearest, suggested

_NEEDS_NO_QUOTES = re.compile(r"\w[\w./-]*")


def respellings(
    spot: FixContext, word: Scalar, name: str, names: Iterable[str], taken: Iterable[str] = ()
) -> Iterator[Fix]:
    """Replaces `name`, which is all or part of the word. A name that is `taken` would then be there twice."""
    names, taken = list(names), set(taken)
    written, folded = fold(name), {other: fold(other) for other in names}
    meant = [other for other in names if folded[other] == written]
    meant = meant or [other for other in names if is_slip(written, folded[other])]
    longer = [other for other in names if len(name) > 3 and folded[other].startswith(written)]
    for other in list(dict.fromkeys(meant or [*nearest(name, names, 2), *sorted(longer, key=len)]))[:2]:
        if other not in taken:
            yield respelling(spot, word, name, other, meant == [other])


def respelling(spot: FixContext, word: Scalar, name: str, other: str, unambiguous: bool) -> Fix:
    """Changes the word where it is written, so that one in an anchor is mended for all its uses."""
    value = word.value.strip()
    at = value.rindex(name) if value.endswith(name) else value.index(name, value.find("__") + 1)
    new = value[:at] + other + value[at + len(name) :]
    return spot.fix(f"Change to {other}", lambda text: replace_scalars(text, {word.start: new}, spot.path), unambiguous)


def take_suggestion(project: Project, problem: Problem) -> Iterator[Fix]:
    """Puts what the message suggests in place of the name that it marks, in a file of any kind."""
    text, (name, others) = project.sources[problem.path].text, suggested(problem.message)
    start, end = offsets_of(problem, text)
    if found := name and word_pattern(name).search(text, start, end):
        for other in filter(_NEEDS_NO_QUOTES.fullmatch, others):
            change = Change(f"Change to {other}", (TextEdit(problem.path, *found.span(), other, text),))
            yield Fix.of(change)
