"""What a quick fix is, and the fixes that several families share.

Fixes import `studio.analysis.edits` inside their functions. Every run checks its project, and must not pay for that
import.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import YamlSource
from studio.project.problems import Problem, UnknownName, offsets_of
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import KeyPath, Mapping, Node, Scalar, Sequence, follow
from studio.util.lazy import lazy_pattern
from studio.util.spelling import fold, is_typo, nearest

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change, TextEdit

Steps = tuple[str | int, ...]  # a key path
_NEEDS_NO_QUOTES = lazy_pattern(r"\w[\w./-]*")
_MAX_RESPELLINGS = 2
_MIN_PREFIX_LENGTH = 4  # a shorter name is not taken for the start of a longer one


class Fix:
    """One way to fix a Problem.

    An unambiguous fix does only what the author plainly meant: it drops no guard and invents no behaviour.
    """

    def __init__(self, title: str, make: Callable[[], "Change"], unambiguous: bool = False) -> None:
        self.title = title
        self.unambiguous = unambiguous
        self.creates = False  # it makes the thing that a name refers to
        self._make = make

    @staticmethod
    def creating(change: "Change") -> "Fix":
        """Wrap a change that creates what a name refers to."""
        fix = Fix.of(change, "Create it")
        fix.creates = True
        return fix

    @staticmethod
    def of(change: "Change", title: str = "") -> "Fix":
        """Wrap a change that is already computed."""
        return Fix(title or change.title, lambda: change)

    @cached_property
    def change(self) -> "Change":
        """The edits, computed on first use. Raises StudioError where the file's layout allows no clean edit."""
        return self._make()

    def __repr__(self) -> str:
        return f"Fix({self.title!r}, unambiguous={self.unambiguous})"


class FixContext:
    """A Problem in a YAML file: what it marks there, and ways to make fixes that edit that file."""

    def __init__(self, project: ProjectSnapshot, problem: Problem, source: YamlSource) -> None:
        self.project = project
        self.problem = problem
        self.source = source
        self.document = source.document
        self.path = source.path

    @cached_property
    def start(self) -> int:
        """The offset at which the marked text starts."""
        start, _ = offsets_of(self.problem, self.source.text)
        return start

    @cached_property
    def steps(self) -> Steps:
        """The path of the key or value that is marked; empty when there is none."""
        root = self.document.root
        if root is None:
            return ()
        return next(_paths_to(root, self.start, ()), ())

    @property
    def agent(self) -> AgentNode | None:
        """The agent whose file this is."""
        return self.project.node_at(self.path)

    @property
    def list_item(self) -> Steps | None:
        """The path of the innermost list item around the marked text."""
        for length in range(len(self.steps), 0, -1):
            if isinstance(self.steps[length - 1], int):
                return self.steps[:length]
        return None

    @property
    def marked_key(self) -> Scalar | None:
        found = self.document.entry(self.steps) if self.steps else None
        if found is None:
            return None
        key, _ = found
        return key if isinstance(key, Scalar) else None

    @property
    def marked_scalar(self) -> Scalar | None:
        """The value at the marked path, if it is a single value."""
        value = self.value_at(self.steps)
        return value if isinstance(value, Scalar) else None

    def value_at(self, steps: Steps) -> Node | None:
        found = self.document.find(steps)
        return follow(found) if found else None

    def keys_at(self, steps: Steps) -> set[str]:
        value = self.value_at(steps)
        return set(value.merged()) if isinstance(value, Mapping) else set()

    def edit(self, title: str, make_edits: Callable[[str], "list[TextEdit]"], unambiguous: bool = False) -> Fix:
        """Make a fix from a function that takes the file's text and gives the edits to it."""
        from studio.analysis.edits.changes import Change

        return Fix(title, lambda: Change(title, tuple(make_edits(self.source.text))), unambiguous)

    def set_value(self, title: str, steps: KeyPath, value: object, unambiguous: bool = False) -> Fix:
        from studio.analysis.edits.values import set_value

        return self.edit(title, lambda text: set_value(text, steps, value, self.path), unambiguous)

    def remove(self, title: str, steps: KeyPath, unambiguous: bool = False) -> Fix:
        from studio.analysis.edits.values import remove_value

        return self.edit(title, lambda text: remove_value(text, steps, self.path), unambiguous)

    def respell(self, scalar: Scalar, old: str, new: str, unambiguous: bool) -> Fix:
        """Make a fix that replaces `old`, which is all or part of the scalar, as `shop` is of `LU__shop__refund`.

        The scalar changes where it is written, so one in an anchor is fixed for all its uses.
        """
        from studio.analysis.edits.values import replace_scalars

        value = scalar.value.strip()
        if value.endswith(old):  # noqa: SIM108
            start = value.rindex(old)
        else:
            start = value.index(old, value.find("__") + 1)
        replacements = {scalar.start: value[:start] + new + value[start + len(old) :]}
        return self.edit(f"Change to {new}", lambda text: replace_scalars(text, replacements, self.path), unambiguous)

    def respellings(self, scalar: Scalar, name: str, known: Iterable[str], taken: Iterable[str] = ()) -> Iterator[Fix]:
        """Offer the known names that `name` may stand for, except those that are `taken` and would appear twice.

        With `refund` known, `Refund` and `refnd` get an unambiguous fix. `defund` and `refu` get one that is not.
        """
        folded = {other: fold(other) for other in known}
        written = fold(name)
        certain = [other for other in folded if folded[other] == written]
        if not certain:
            certain = [other for other in folded if is_typo(written, folded[other])]
        offered = certain or nearest(name, folded, _MAX_RESPELLINGS)
        if not certain and len(name) >= _MIN_PREFIX_LENGTH:
            longer = [other for other in folded if folded[other].startswith(written) and other not in offered]
            offered += sorted(longer, key=len)
        taken = set(taken)
        for other in offered[:_MAX_RESPELLINGS]:
            if other not in taken:
                yield self.respell(scalar, name, other, unambiguous=certain == [other])


def remove_key(context: FixContext) -> Iterator[Fix]:
    """Offer to remove the marked key."""
    key = context.steps[-1] if context.steps else None
    if isinstance(key, str):
        yield context.remove(f"Remove {key[:40]}", context.steps)


def remove_entry(context: FixContext) -> Iterator[Fix]:
    """Offer to remove the list item that holds the marked text."""
    if context.list_item:
        yield context.remove("Remove the entry", context.list_item)


def use_suggestion(project: ProjectSnapshot, problem: Problem) -> Iterator[Fix]:
    """Offer each suggestion of the Problem's `UnknownName` in place of that name."""
    from studio.analysis.edits.changes import Change, TextEdit
    from studio.analysis.edits.refactor.plan import word_pattern

    unknown = problem.data
    if not isinstance(unknown, UnknownName) or not unknown.name:
        return
    text = project.sources[problem.path].text
    found = word_pattern(unknown.name).search(text, *offsets_of(problem, text))
    if found is None:
        return
    for suggestion in unknown.suggestions:
        if _NEEDS_NO_QUOTES.fullmatch(suggestion):
            edit = TextEdit(problem.path, found.start(), found.end(), suggestion, text)
            yield Fix.of(Change(f"Change to {suggestion}", (edit,)))


def _paths_to(node: Node, start: int, steps: Steps) -> Iterator[Steps]:
    """Give the path of each key or value that starts at an offset, innermost first.

    Aliases are followed and `x-` keys skipped, so that a path names the place where the value takes effect. In
    `{x-a: &a [pay], tools: *a}`, the offset of `pay` gives `("tools", 0)`.
    """
    value = follow(node)
    if isinstance(value, Mapping):
        for name, (key, inner) in value.merged().items():
            if key.start == start:
                yield (*steps, name)
            elif not name.startswith("x-"):
                yield from _paths_to(inner, start, (*steps, name))
    elif isinstance(value, Sequence):
        for index, item in enumerate(value.items):
            yield from _paths_to(item, start, (*steps, index))
    if start in (node.start, value.start):
        yield steps
