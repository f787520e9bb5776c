"""The names that a Python file defines, and those that it uses and never defines."""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterator
from functools import lru_cache

_ANNOTATION_FIELDS = ("annotation", "returns")  # they may be for type checkers alone
_BINDING_FIELDS = ("name", "asname", "arg", "rest")  # of `def`, `class`, `import`, `except`, parameters and patterns
_FUNCTIONS_THAT_DEFINE_NAMES = {"globals", "exec", "vars"}
# With any of these, only running a file would tell which names it has.
_DYNAMIC = re.compile(r"import[\s\\]*\*|\b(?:globals|locals|vars|exec|setattr|__getattr__|global_enum|sys\.modules)\b")


@lru_cache(maxsize=256)
def global_names(text: str) -> frozenset[str] | None:
    """Collect the names that other files can import from valid Python. Give None if only running it would tell."""
    if _DYNAMIC.search(text):
        return None
    with warnings.catch_warnings(action="ignore"):
        symbols = symtable.symtable(text, "", "exec").get_symbols()
    bound = (one for one in symbols if one.is_assigned() or one.is_imported() or one.is_declared_global())
    return frozenset(one.get_name() for one in bound)


def undefined_names(module: ast.Module) -> Iterator[tuple[ast.Name, set[str]]]:
    """Give the first use of each undefined name, with the names that do exist.

    Scopes are ignored: a name that is bound anywhere in the file counts as defined. So in
    `def a(total): ...` and `def b(): return total + totl`, only `totl` is found. pyflakes would find both, but takes
    five times as long, and this runs on each keystroke.
    """
    bound = set(vars(builtins))
    used: dict[str, ast.Name] = {}
    stack: list[ast.AST] = [module]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                used[node.id] = node  # the last statement comes first, so the earliest use stays
            else:
                bound.add(node.id)
            continue
        for field, value in ast.iter_fields(node):
            if isinstance(value, str) and field in _BINDING_FIELDS:
                if not isinstance(node, ast.keyword):
                    bound.add(value.partition(".")[0])
            elif isinstance(value, list):
                stack += [item for item in value if isinstance(item, ast.AST)]
            elif isinstance(value, ast.AST) and field not in _ANNOTATION_FIELDS:
                stack.append(value)
    if "*" in bound or not _FUNCTIONS_THAT_DEFINE_NAMES.isdisjoint(used):
        return
    for name, use in used.items():
        if name not in bound and not name.startswith("__"):
            yield use, bound
