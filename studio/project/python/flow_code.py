"""Digests of the code that a flow can reach. Comments, docstrings, layout and the Python version do not count."""

import ast
import inspect
import posixpath
import textwrap
import warnings
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path

from studio.project.loading.disk import is_inside

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_OTHER = "its other statements"


class FlowCode:
    """Tells whether a flow's code has changed. A flow is named `path:flow`, and each file is read once."""

    def __init__(self, read: Callable[[str], str | bytes | None]) -> None:
        """`read` gives the source at a path of the project, or None where there is no such file."""
        self._read = read
        self._modules: dict[str, list[ast.stmt] | None] = {}
        self._reached: dict[str, dict[str, list[ast.stmt]]] = {}
        self._digests: dict[str, dict[str, str]] = {}

    @classmethod
    def on_disk(cls, root: Path) -> "FlowCode":
        return cls(lambda path: (root / path).read_bytes() if is_inside(root, path) else None)

    def digest(self, flow: str) -> str:
        """Give one digest of all the code that the flow can reach."""
        return _digest(sorted(self.digests(flow).items()))

    def digests(self, flow: str) -> dict[str, str]:
        """Give a digest of each definition that the flow can reach, by a name such as `storage.py: connect`."""
        if flow not in self._digests:
            folder = posixpath.dirname(flow.rpartition(":")[0])
            units: dict[str, list[object]] = {}
            for path, statements in sorted(self._reach(flow).items()):
                for statement in statements:
                    unit = f"{path.removeprefix(f'{folder}/')}: {_name_of(statement)}"
                    units.setdefault(unit, []).append(_essence(statement))
            self._digests[flow] = {unit: _digest(code) for unit, code in units.items()}
        return self._digests[flow]

    def files(self, flow: str) -> list[str]:
        return list(self._reach(flow))

    def _reach(self, flow: str) -> dict[str, list[ast.stmt]]:
        """Find what the flow uses of its own file, and the whole of each neighbour that this imports."""
        if flow not in self._reached:
            path, _, name = flow.rpartition(":")
            reached = {path: _used_by(name, self._module(path) or [])}
            waiting, whole = [path], set()
            for user in waiting:
                for imported in _imported_files(posixpath.dirname(path), user, reached[user]):
                    if imported not in whole and imported != user and (module := self._module(imported)) is not None:
                        reached[imported] = module
                        whole.add(imported)
                        waiting.append(imported)
            self._reached[flow] = reached
        return self._reached[flow]

    def _module(self, path: str) -> list[ast.stmt] | None:
        if path not in self._modules:
            self._modules[path] = self._parse(path)
        return self._modules[path]

    def _parse(self, path: str) -> list[ast.stmt] | None:
        """Give the file's statements, or None where there is no such file or Python could not import it."""
        try:
            source = self._read(path)
            if source is None:
                return None
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(source).body
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None
        return [statement for statement in body if not _is_docstring(statement)]


def function_digest(function: Callable[..., object]) -> str | None:
    """Give a digest of a function that a program defines, or None where its source cannot be found."""
    try:
        source = inspect.getsource(getattr(function, "func", function))
        return _digest(_essence(ast.parse(textwrap.dedent(source)).body))
    except (OSError, TypeError, SyntaxError):
        return None


def _digest(essence: object) -> str:
    return sha256(ascii(essence).encode()).hexdigest()[:12]


def _used_by(flow: str, module: list[ast.stmt]) -> list[ast.stmt]:
    """All but the plain functions that the flow never names, and the imports that only those need."""
    spare = [statement for statement in module if isinstance(statement, _FUNCTIONS) and not statement.decorator_list]
    used = {flow}.union(*(_names_in(statement) for statement in module if statement not in spare))
    while needed := [function for function in spare if function.name in used]:
        spare = [function for function in spare if function not in needed]
        used = used.union(*map(_names_in, needed))
    idle = set().union(*map(_names_in, spare)) - used
    kept: list[ast.stmt] = []
    for statement in module:
        if isinstance(statement, _IMPORTS):
            names = [alias for alias in statement.names if (alias.asname or alias.name.partition(".")[0]) not in idle]
            if names:
                kept.append(type(statement)(**{**dict(ast.iter_fields(statement)), "names": names}))
        elif statement not in spare:
            kept.append(statement)
    return kept


def _names_in(statement: ast.stmt) -> set[str]:
    """Text counts too, since `globals()[…]` can call a function by it."""
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
    return names


def _imported_files(folder: str, user: str, statements: list[ast.stmt]) -> Iterator[str]:
    """Every file under `folder` that an import among the statements may stand for."""
    own = posixpath.dirname(user)
    for node in (node for statement in statements for node in ast.walk(statement) if isinstance(node, _IMPORTS)):
        if isinstance(node, ast.Import):
            bases, modules = {own, folder}, [alias.name for alias in node.names]
        else:
            bases = {posixpath.normpath(own + "/.." * (node.level - 1))} if node.level else {own, folder}
            modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        for base in bases:
            for parts in (module.split(".") for module in modules if f"{base}/".startswith(f"{folder}/")):
                for stem in (posixpath.join(base, *parts[: length + 1]) for length in range(len(parts))):
                    yield from (f"{stem}.py", f"{stem}/__init__.py")


def _name_of(statement: ast.stmt) -> str:
    if isinstance(statement, _DEFINITIONS):
        return statement.name
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    is_constant = isinstance(statement, ast.Assign | ast.AnnAssign)
    return targets[0].id if is_constant and isinstance(targets[0], ast.Name) else _OTHER


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _essence(node: object) -> object:
    """Unlike `ast.dump`, the same in every version of Python: empty fields are left out."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return (node.value,)
    if isinstance(node, ast.JoinedStr):
        return "f", [_essence(part) for part in node.values if not isinstance(part, ast.Constant) or part.value]
    if isinstance(node, ast.AST):
        fields = {name: _essence(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return type(node).__name__, fields
    return node
