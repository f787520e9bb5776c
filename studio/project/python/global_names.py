"""Which global names a Python module binds when it runs."""

import ast
from collections import deque
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from studio.project.python.imports import is_type_checking_block, parse
from studio.util.lazy import lazy_pattern

# With any of these, only running a file would tell which names it has.
_DYNAMIC = lazy_pattern(
    r"import[\s\\]*\*|\b(?:globals|locals|vars|exec|setattr|__getattr__|global_enum|sys\.modules)\b"
)


class GlobalName(Struct, frozen=True):
    """What the text of a module tells of one of its names."""

    imported_from: str | None = None  # `numpy.ndarray` for `from numpy import ndarray as Array`
    class_node: ast.ClassDef | None = None


def global_names(module: ast.Module) -> dict[str, GlobalName]:
    """Find the names that a module binds, also those that a function declares `global`.

    `from x import *` gives the name `*`. What only a type checker sees is left out.
    """
    names: dict[str, GlobalName] = {}
    queue: deque[ast.AST] = deque(module.body)
    declared: list[str] = []
    while queue:
        node = queue.popleft()
        match node:
            case ast.Import():
                for alias in node.names:
                    names[bound_name(alias)] = GlobalName(alias.name if alias.asname else bound_name(alias))
            case ast.ImportFrom():
                for alias in node.names:
                    names[bound_name(alias)] = GlobalName(f"{node.module}.{alias.name}")
            case ast.ClassDef():
                names[node.name] = GlobalName(class_node=node)
                declared += _declared_global(node.body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names[node.name] = GlobalName()
                declared += _declared_global(node.body)
            case ast.Name(ctx=ast.Store()):
                names[node.id] = GlobalName()
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
                names[name] = GlobalName()
                queue += ast.iter_child_nodes(node)
            case ast.If() if is_type_checking_block(node):
                queue += node.orelse
            case _:
                queue += ast.iter_child_nodes(node)
    return dict.fromkeys(declared, GlobalName()) | names


def bound_name(alias: ast.alias) -> str:
    """Give the name that an import binds: `a` for `import a.b`, and `c` for `import a.b as c`."""
    return alias.asname or alias.name.partition(".")[0]


def _declared_global(statements: Iterable[ast.stmt]) -> list[str]:
    names = []
    pending: list[ast.AST] = list(statements)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Global):
            names += node.names
        pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return names


@lru_cache(maxsize=256)
def importable_names(text: str) -> frozenset[str] | None:
    """Collect the names that other files can import from valid Python. Give None if only running it would tell."""
    if _DYNAMIC.search(text):
        return None
    return frozenset(global_names(parse(text)))
