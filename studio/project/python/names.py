"""The names that a Python file defines, and those that it uses and never defines, which pyflakes finds."""

import ast
import logging
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from pyflakes.checker import Checker
from pyflakes.messages import UndefinedName

from studio.project.python.global_names import global_names
from studio.project.python.imports import PARSER_LOCK, parse

logger = logging.getLogger(__name__)

_FUNCTIONS_THAT_DEFINE_NAMES = ("globals", "exec", "vars")
# With any of these, only running a file would tell which names it has.
_DYNAMIC = re.compile(r"import[\s\\]*\*|\b(?:globals|locals|vars|exec|setattr|__getattr__|global_enum|sys\.modules)\b")


@lru_cache(maxsize=256)
def importable_names(text: str) -> frozenset[str] | None:
    """Collect the names that other files can import from valid Python. Give None if only running it would tell."""
    if _DYNAMIC.search(text):
        return None
    return frozenset(global_names(parse(text)))


def undefined_names(module: ast.Module) -> Iterator[tuple[ast.Name, set[str]]]:
    """Give the first use of each name that is undefined where it is used, with the names of all scopes."""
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
        yield use, defined


def _analyse(module: ast.Module) -> Checker | None:
    try:
        with PARSER_LOCK, warnings.catch_warnings(action="ignore"):  # it parses annotations that are strings
            return Checker(module, withDoctest=False)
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
