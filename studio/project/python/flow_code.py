"""Digests of the code that a flow can reach. Comments, docstrings, layout and the Python version do not count.

Recordings store these digests, so a change to what goes into one makes users' tests stale.
"""

import ast
import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from studio.project.loading.disk import is_inside
from studio.project.python.global_names import bound_name
from studio.project.python.imports import ReadSource, imports_in, possible_files, read_statements

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OTHER_STATEMENTS = "its other statements"


class ReachedStatement(NamedTuple):
    """A top-level statement that a flow can reach."""

    definition: str  # a key of `FlowCode.digests`
    path: str
    statement: ast.stmt


class FlowCode:
    """Tells whether a flow's code has changed. A flow is named `path:flow`, and each file is read once."""

    def __init__(self, read: ReadSource) -> None:
        self._read = read
        self._modules: dict[str, list[ast.stmt] | None] = {}
        self._reached: dict[str, dict[str, list[ast.stmt]]] = {}
        self._digests: dict[str, dict[str, str]] = {}

    @classmethod
    def on_disk(cls, root: Path) -> "FlowCode":
        """Read the code from the project's saved files."""
        return cls(lambda path: (root / path).read_bytes() if is_inside(root, path) else None)

    def digest(self, flow: str) -> str:
        """Give one digest of all the code that the flow can reach."""
        return digest_of(sorted(self.digests(flow).items()))

    def digests(self, flow: str) -> dict[str, str]:
        """Give a digest of each definition that the flow can reach, by a name such as `storage.py: connect`."""
        if flow not in self._digests:
            units: dict[str, list[object]] = {}
            for unit, _, statement in self.statements(flow):
                units.setdefault(unit, []).append(_normalize(statement))
            self._digests[flow] = {unit: digest_of(code) for unit, code in units.items()}
        return self._digests[flow]

    def statements(self, flow: str) -> Iterator[ReachedStatement]:
        """Give each top-level statement that the flow can reach."""
        folder = posixpath.dirname(flow.rpartition(":")[0])
        for path, statements in sorted(self._reachable_code(flow).items()):
            file = path.removeprefix(f"{folder}/")
            for statement in statements:
                yield ReachedStatement(f"{file}: {_name_of(statement)}", path, statement)

    def digest_from(self, path: str, statements: list[ast.stmt]) -> str:
        """Give one digest of some statements of a file, and of all that they import from the top folder."""
        reached = self._with_imports("", path, statements)
        return digest_of([_normalize(reached[file]) for file in sorted(reached)])

    def files(self, flow: str) -> list[str]:
        """List the files whose code goes into the flow's digests."""
        return list(self._reachable_code(flow))

    def _reachable_code(self, flow: str) -> dict[str, list[ast.stmt]]:
        """Find what the flow uses of its own file, and the whole of each file that this may import."""
        if flow not in self._reached:
            path, _, name = flow.rpartition(":")
            used = _statements_used_by(name, self._module(path) or [])
            self._reached[flow] = self._with_imports(posixpath.dirname(path), path, used)
        return self._reached[flow]

    def _with_imports(self, folder: str, first_path: str, used: list[ast.stmt]) -> dict[str, list[ast.stmt]]:
        """Give the statements by file: those given, and the whole of each file in the folder that they may import."""
        reached = {first_path: used}
        imported: set[str] = set()
        queue = deque([first_path])
        while queue:
            importer = queue.popleft()
            for path in _possible_imports(folder, importer, reached[importer]):
                if path == importer or path in imported:
                    continue
                statements = self._module(path)
                if statements is not None:
                    reached[path] = statements
                    imported.add(path)
                    queue.append(path)
        return reached

    def _module(self, path: str) -> list[ast.stmt] | None:
        """Give a file's statements without its docstring, or None where Python could not import it."""
        if path not in self._modules:
            statements = read_statements(self._read, path)
            if statements is not None:
                statements = [statement for statement in statements if not _is_docstring(statement)]
            self._modules[path] = statements
        return self._modules[path]


def digest_of(value: object) -> str:
    """Give a short digest of plain data."""
    return sha256(ascii(value).encode()).hexdigest()[:12]


def _possible_imports(folder: str, importer: str, statements: list[ast.stmt]) -> Iterator[str]:
    for imported in imports_in(statements):
        yield from possible_files(folder, importer, imported)


def _statements_used_by(flow: str, module: list[ast.stmt]) -> list[ast.stmt]:
    """Drop the undecorated functions that the flow never names, and the imports that only those need.

    For the flow `guard`, this drops `report` and `csv`:

        import csv, re
        def guard(text): return _clean(text)
        def _clean(text): return re.sub(...)
        def report(): return csv.writer(...)
    """
    unused = [statement for statement in module if isinstance(statement, _FUNCTIONS) and not statement.decorator_list]
    used_names = {flow} | names_in(statement for statement in module if statement not in unused)
    while called := [function for function in unused if function.name in used_names]:
        unused = [function for function in unused if function not in called]
        used_names |= names_in(called)
    unused_names = names_in(unused) - used_names

    statements: list[ast.stmt] = []
    for statement in module:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            aliases = [alias for alias in statement.names if bound_name(alias) not in unused_names]
            if aliases:
                narrowed = copy(statement)
                narrowed.names = aliases
                statements.append(narrowed)
        elif statement not in unused:
            statements.append(statement)
    return statements


def names_in(statements: Iterable[ast.stmt]) -> set[str]:
    """Collect the names that the statements mention. Strings count too, since `globals()[…]` calls by them."""
    names = set()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.add(node.value)
    return names


def _name_of(statement: ast.stmt) -> str:
    """Give the name of the function, class or constant that the statement defines."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return statement.name
        case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return _OTHER_STATEMENTS


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _normalize(node: object) -> object:
    """Turn a syntax tree into plain data without docstrings.

    Unlike `ast.dump`, the result is the same in every version of Python, because empty fields are left out.
    """
    if isinstance(node, list):
        return [_normalize(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return (node.value,)
    if isinstance(node, ast.JoinedStr):
        return "f", [_normalize(part) for part in node.values if not isinstance(part, ast.Constant) or part.value]
    if isinstance(node, ast.AST):
        fields = {name: _normalize(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return type(node).__name__, fields
    return node
