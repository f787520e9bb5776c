"""Check how the modules of `studio/` import each other.

- No modules import each other in a circle, counting imports inside functions and under `TYPE_CHECKING`.
- From another package, a module imports only the modules that the package names in its `__all__`.

The order of the layers is checked by import-linter, from `pyproject.toml`.
"""

import ast
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp

ROOT = "studio"
Graph = dict[str, set[str]]  # by module, the modules that it imports


def import_graph() -> Graph:
    graph = grimp.build_graph(ROOT, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def circles(graph: Graph) -> Iterator[list[str]]:
    """Give circles until none is left, each as modules that import the next."""
    remaining = {module: set(imported) for module, imported in graph.items()}
    while True:
        try:
            TopologicalSorter(remaining).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            remaining[circle[0]].discard(circle[1])
            yield circle
        else:
            return


def public_modules(package: str) -> list[str]:
    """Read the package's `__all__`, without importing it."""
    path = Path(__file__).parents[1].joinpath(*package.split("."), "__init__.py")
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "__all__":
            return [f"{package}.{name}" for name in ast.literal_eval(statement.value)]
    return []


def private_imports(graph: Graph) -> Iterator[tuple[str, str]]:
    """Give each module with what it imports from behind another package's public surface."""
    packages = {module.rpartition(".")[0] for module in graph} - {"", ROOT}
    public = {name for package in packages for name in public_modules(package)}
    for module, imported_modules in sorted(graph.items()):
        for imported in sorted(imported_modules):
            parts = imported.split(".")
            if parts[:2] == module.split(".")[:2]:
                continue
            path = [".".join(parts[:length]) for length in range(3, len(parts) + 1)]
            if not public.issuperset(path):
                yield module, imported


def main() -> int:
    graph = import_graph()
    faults = [f"An import circle: {' -> '.join(circle)}" for circle in circles(graph)]
    for module, imported in private_imports(graph):
        faults.append(f"{module} imports {imported}, which its package does not name in `__all__`.")
    print("\n".join(faults) or "The imports keep to the rules.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
