"""The names that a Python file uses and never defines, which pyflakes finds."""

import ast
import logging
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyflakes.checker import Builtin, Checker, ClassScope, ModuleScope
from pyflakes.messages import UndefinedName

from studio.project.python.imports import PARSER_LOCK
from studio.util.spelling import nearest

logger = logging.getLogger(__name__)

_FUNCTIONS_THAT_DEFINE_NAMES = ("globals", "exec", "vars")

_MAX_SUGGESTIONS = 2
_BUILT_IN_CUTOFF = 0.8  # among so many short built-ins, one is like almost any name


class NamesInReach(NamedTuple):
    """The names that a line of Python can use."""

    local: list[str]  # of the functions around it, the latest first
    of_file: list[str]
    built_in: list[str]

    def suggestions(self, name: str) -> tuple[str, ...]:
        """Give the names that an undefined one may stand for, the likeliest first.

        A like name of the author's own wins. Otherwise it may be a misspelt built-in, or the short or long form of a
        local: `resp` finds `r` or `response`, and never `repr`.
        """
        abbreviations = [other for other in self.local if name.startswith(other) or other.startswith(name)]
        own = nearest(name, [*self.of_file, *self.local])
        if own:
            return tuple(own)
        misspelt = nearest(name, self.built_in, cutoff=_BUILT_IN_CUTOFF)
        return tuple([*misspelt, *abbreviations][:_MAX_SUGGESTIONS])


class UndefinedUse(NamedTuple):
    """The first use of a name that is not defined at that place."""

    node: ast.Name
    is_defined_elsewhere: bool  # in another scope of the file
    in_reach: NamesInReach


class _ScopeChecker(Checker):  # type: ignore[misc]
    """Notes which names were in reach of each undefined one. Afterwards, pyflakes no longer knows."""

    def __init__(self, module: ast.Module) -> None:
        self.in_reach: dict[tuple[int, int, str], NamesInReach] = {}  # by line, column and name
        super().__init__(module, withDoctest=False)

    def report(self, kind: type, *arguments: Any, **keywords: Any) -> None:
        super().report(kind, *arguments, **keywords)
        if kind is UndefinedName:
            node, name = arguments
            self.in_reach[node.lineno, node.col_offset, name] = self._names_in_reach()

    def _names_in_reach(self) -> NamesInReach:
        names = NamesInReach([], [], [])
        for scope in reversed(self.scopeStack):
            if isinstance(scope, ModuleScope):
                for name, binding in scope.items():
                    (names.built_in if isinstance(binding, Builtin) else names.of_file).append(name)
            elif scope is self.scope or not isinstance(scope, ClassScope):  # a method does not see its class's names
                names.local.extend(reversed(scope))
        return names


def undefined_names(module: ast.Module) -> Iterator[UndefinedUse]:
    """Give the first use of each name that is undefined where it is used."""
    checker = _analyse(module)
    if checker is None:
        return
    reported = {(one.lineno, one.col, *one.message_args) for one in checker.messages if type(one) is UndefinedName}
    if not reported:
        return
    uses = sorted(_names_that_run(module), key=lambda use: (use.lineno, use.col_offset))
    if any(use.id in _FUNCTIONS_THAT_DEFINE_NAMES for use in uses):
        return
    defined = set[str]().union(*checker.deadScopes)
    first_uses: dict[str, ast.Name] = {}
    for use in uses:
        if (use.lineno, use.col_offset, use.id) in reported and not use.id.startswith("__"):
            first_uses.setdefault(use.id, use)
    for use in first_uses.values():
        yield UndefinedUse(use, use.id in defined, checker.in_reach[use.lineno, use.col_offset, use.id])


def _analyse(module: ast.Module) -> _ScopeChecker | None:
    try:
        with PARSER_LOCK, warnings.catch_warnings(action="ignore"):  # it parses annotations that are strings
            return _ScopeChecker(module)
    except RecursionError:
        logger.debug("A file is nested too deeply for pyflakes, so its names are not checked")
        return None


def _names_that_run(module: ast.Module) -> Iterator[ast.Name]:
    """Give each name outside the annotations, which may be for type checkers alone."""
    stack: list[ast.AST] = [module]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name):
            yield node
        annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
        stack += [child for child in ast.iter_child_nodes(node) if child not in annotations]
