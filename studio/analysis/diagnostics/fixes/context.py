"""Where a Problem stands in its file, and the fixes that can be made there."""

from collections.abc import Callable, Iterator
from functools import cached_property

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.edits.changes import Change, TextEdit
from studio.analysis.edits.values import remove_value, set_value
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import YamlSource
from studio.project.problems import Problem, offsets_of
from studio.project.snapshot import Project
from studio.project.yaml.tree import KeyPath, Mapping, Node, Sequence, follow

Steps = tuple[str | int, ...]
# Takes a YAML text, and gives the edits to it.
Editing = Callable[[str], list[TextEdit]]


class FixContext:
    def __init__(self, project: Project, problem: Problem, source: YamlSource) -> None:
        self.project = project
        self.problem = problem
        self.source = source
        self.document = source.document
        self.path = source.path

    @cached_property
    def start(self) -> int:
        return offsets_of(self.problem, self.source.text)[0]

    @cached_property
    def steps(self) -> Steps:
        """The path of the key or value that is marked; empty when there is none."""
        root = self.document.root
        return next(_paths_to(root, self.start, ()), ()) if root else ()

    @property
    def node(self) -> AgentNode | None:
        """The agent whose file this is."""
        return self.project.node_at(self.path)

    @property
    def entry(self) -> Steps:
        """The list item that holds the marked name."""
        indexes = [at for at, step in enumerate(self.steps) if isinstance(step, int)]
        return self.steps[: indexes[-1] + 1] if indexes else self.steps

    def fix(self, title: str, editing: Editing, unambiguous: bool = False) -> Fix:
        return Fix(title, lambda: Change(title, tuple(editing(self.source.text))), unambiguous)

    def setting(self, title: str, steps: KeyPath, value: object, unambiguous: bool = False) -> Fix:
        return self.fix(title, lambda text: set_value(text, steps, value, self.path), unambiguous)

    def removing(self, title: str, steps: KeyPath, unambiguous: bool = False) -> Fix:
        return self.fix(title, lambda text: remove_value(text, steps, self.path), unambiguous)


def _paths_to(node: Node, start: int, steps: Steps) -> Iterator[Steps]:
    """Innermost first. Aliases are followed, so that a path names the place where the value takes effect."""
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
