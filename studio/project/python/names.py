"""Names that a Python file uses and never defines."""

import ast
import builtins
from collections.abc import Iterator

_ANNOTATIONS = ("annotation", "returns")  # they may be for type checkers alone
_MAKE_NAMES = {"globals", "exec", "vars"}


def undefined_names(module: ast.Module) -> Iterator[tuple[ast.Name, set[str]]]:
    """The first use of each, with the names that do exist. A name that is bound in any scope counts as defined."""
    bound, used = set(vars(builtins)), dict[str, ast.Name]()
    nodes: list[ast.AST] = [module]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                used[node.id] = node  # the last statement comes first, so the earliest use stays
            else:
                bound.add(node.id)
            continue
        for field, value in ast.iter_fields(node):
            if isinstance(value, str) and field in ("name", "asname", "arg", "rest"):
                if not isinstance(node, ast.keyword):
                    bound.add(value.partition(".")[0])
            elif isinstance(value, list):
                nodes += [item for item in value if isinstance(item, ast.AST)]
            elif isinstance(value, ast.AST) and field not in _ANNOTATIONS:
                nodes.append(value)
    if "*" not in bound and _MAKE_NAMES.isdisjoint(used):
        yield from ((node, bound) for name, node in used.items() if name not in bound and not name.startswith("__"))
