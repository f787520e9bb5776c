"""What a Python file of the project imports: other files of its folder, and outside packages.

The rules are those that flows run under. Take this folder:

    Flows/orders.py         import csv, shop.prices
    Flows/calendar.py       import calendar
    Flows/shop/__init__.py
    Flows/shop/prices.py    import tax; from ..calendar import today
    Flows/shop/tax.py

A name is looked for beside the importing file, then at the top of the folder, and last among installed packages.
So `import tax` means `shop/tax.py`, and `csv` is an outside package. A file never means itself, so `calendar.py`
gets the standard `calendar`. Importing `shop.prices` runs `shop/__init__.py` first.
"""

import ast
import logging
import os
import posixpath
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)
PARSER_LOCK = threading.RLock()  # Python 3.11 counts the parser's depth in one place for all threads
_IMPORT_ERROR = lazy_pattern(r"\b(ImportError|ModuleNotFoundError)\b")

# Gives the source at a path of the project, or None where there is no such file.
ReadSource = Callable[[str], str | bytes | None]


class ImportedName(Struct, frozen=True):
    """One name of an import statement. `from a import b, c` has two."""

    statement: ast.Import | ast.ImportFrom
    alias: ast.alias
    optional: bool = False  # under `if TYPE_CHECKING`, or in a `try` that catches ImportError

    @property
    def module(self) -> str:
        """The `a.b` of `import a.b` or `from a.b import c`. Empty for `from . import c`."""
        if isinstance(self.statement, ast.Import):
            return self.alias.name
        return self.statement.module or ""

    @property
    def member(self) -> str | None:
        """The `c` of `from a.b import c`."""
        return self.alias.name if isinstance(self.statement, ast.ImportFrom) else None

    @property
    def level(self) -> int:
        """The number of leading dots."""
        return self.statement.level if isinstance(self.statement, ast.ImportFrom) else 0

    @property
    def top_level_name(self) -> str:
        """The `a` of `a.b`."""
        return self.module.partition(".")[0]


class ImportTarget(Struct, frozen=True):
    """The files of the project that an import means. All are absent when the folder lacks the module."""

    files: tuple[str, ...] = ()  # all that it runs, outer packages first
    module_file: str | None = None  # that of `a.b` in `import a.b` or `from a.b import c`
    member_file: str | None = None  # that of `c` in `from a.b import c`, when `c` is a module


class ImportGraph:
    """The imports among the Python files in and below one folder. Paths are relative to the project.

    A file is read when it is first asked about. One that cannot be read or parsed imports nothing.
    """

    def __init__(self, folder: str, paths: Iterable[str], read: ReadSource) -> None:
        self._folder = folder
        self._read = read
        self._imports: dict[str, list[ImportedName]] = {}
        self.paths = sorted(paths)
        # `a/__init__.py` sorts after `a.py`, and wins over it.
        self._files = {self._module_at(path): path for path in self.paths}
        self._modules: set[str] = set()  # also folders without an `__init__.py`
        for module in self._files:
            self._modules.update(_with_parents(module))

    @classmethod
    def on_disk(cls, root: Path, folder: str) -> "ImportGraph":
        """Make the graph of a folder as it is saved."""
        return cls(folder, python_files(root, folder), lambda path: (root / path).read_bytes())

    def imports(self, path: str) -> list[ImportedName]:
        """List the imports of a file, also those inside functions."""
        if path not in self._imports:
            self._imports[path] = list(imports_in(read_statements(self._read, path) or []))
        return self._imports[path]

    def resolve(self, path: str, imported: ImportedName) -> ImportTarget | None:
        """Find the files that an import in the file at `path` means. None means an outside package."""
        package = self._package_with(path, imported)
        if package is None:
            return None
        module = _dotted(package, imported.module)
        if module and module not in self._modules:
            return ImportTarget()
        member = _dotted(module, imported.member) if imported.member else None
        files = [self._files[name] for name in _with_parents(member or module) if name in self._files]
        return ImportTarget(tuple(files), self._files.get(module), self._files.get(member or ""))

    def reachable(self, paths: Iterable[str], *, optional: bool = True) -> list[str]:
        """List these files and all that they import, at any depth. `optional` also follows optional imports."""
        found = dict.fromkeys(paths)
        queue = deque(found)
        while queue:
            path = queue.popleft()
            for imported in self.imports(path):
                target = self.resolve(path, imported)
                if target is None or (imported.optional and not optional):
                    continue
                queue.extend(file for file in target.files if file not in found)
                found.update(dict.fromkeys(target.files))
        return list(found)

    def outside_imports(self, path: str) -> list[ImportedName]:
        """List a file's imports of the standard library and of installed packages."""
        return [imported for imported in self.imports(path) if self.resolve(path, imported) is None]

    def _module_at(self, path: str) -> str:
        return module_name(_below(self._folder, path))

    def _package_with(self, path: str, imported: ImportedName) -> str | None:
        """Find the package that an import starts from. The folder itself is the empty name."""
        packages = [".".join(parts) for parts in _packages_to_search(self._folder, path, imported)]
        if imported.level:
            return packages[0] if packages else ""  # surplus dots stop at the folder
        for package in packages:
            module = _dotted(package, imported.top_level_name)
            if module in self._modules and module != self._module_at(path):
                return package
        return None


def imports_in(statements: Iterable[ast.stmt]) -> Iterator[ImportedName]:
    """Find the imports among the statements at any depth, the outermost first."""
    queue: deque[tuple[ast.AST, bool]] = deque((statement, False) for statement in statements)
    while queue:
        node, optional = queue.popleft()
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield ImportedName(node, alias, optional)
            continue
        optional_children = _optional_children(node)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                queue.append((child, optional or child in optional_children))


def possible_files(folder: str, path: str, imported: ImportedName) -> Iterator[str]:
    """Name every file that an import could mean, without knowing which files exist.

    This includes a file at the top of the folder that a neighbour of the same name would hide.
    """
    parts = _dotted(imported.module, imported.member or "").split(".")
    for package in _packages_to_search(folder, path, imported):
        for count in range(1, len(parts) + 1):
            stem = posixpath.join(folder, *package, *parts[:count])
            yield f"{stem}.py"
            yield f"{stem}/__init__.py"


def module_name(file: str) -> str:
    """Give the dotted name of a file, from its path within the folder."""
    return file[: -len(".py")].removesuffix("/__init__").replace(".", "_").replace("/", ".")


def python_files(root: Path, folder: str) -> list[str]:
    """List the files that can be imported from a folder. Hidden files and linked sub-folders cannot."""
    paths = []
    for parent, folders, files in os.walk(root / folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        for name in files:
            file = Path(parent, name)
            if name.lower().endswith(".py") and not name.startswith(".") and file.is_file():
                paths.append(file.relative_to(root).as_posix())
    return paths


def parse(source: str | bytes, *, compile_as: str | None = None) -> ast.Module:
    """Parse Python without printing warnings. Raises one of NOT_PYTHON.

    With `compile_as`, a path, it also finds what only the compiler refuses, such as `return` outside a function.
    """
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
        if compile_as is not None:
            compile(module, compile_as, "exec", dont_inherit=True)
    return module


def read_statements(read: ReadSource, path: str) -> list[ast.stmt] | None:
    """Give a file's statements, or None where there is no such file or it is not Python."""
    try:
        source = read(path)
        return None if source is None else parse(source).body
    except (OSError, *NOT_PYTHON) as error:
        log.debug("Skipped %s: %s", path, type(error).__name__)
        return None


def is_type_checking_block(node: ast.If) -> bool:
    """Whether this is `if TYPE_CHECKING:`, whose body never runs."""
    return isinstance(node.test, ast.Name | ast.Attribute) and ast.unparse(node.test).endswith("TYPE_CHECKING")


def _optional_children(node: ast.AST) -> set[ast.AST]:
    """Give the parts of a statement whose imports the code can do without."""
    if isinstance(node, ast.If) and is_type_checking_block(node):
        return {*node.body}
    if isinstance(node, ast.Try):
        caught = [ast.unparse(handler.type) for handler in node.handlers if handler.type]
        if any(map(_IMPORT_ERROR.search, caught)):
            return {*node.body, *node.handlers, *node.orelse}
    return set()


def _packages_to_search(folder: str, path: str, imported: ImportedName) -> list[list[str]]:
    """List where an import is looked for, in order. Each package is the folder names that lead to it."""
    own = _below(folder, path).split("/")[:-1]
    if not imported.level:
        return [own, []] if own else [[]]
    depth = len(own) - (imported.level - 1)
    return [own[:depth]] if depth >= 0 else []


def _below(folder: str, path: str) -> str:
    return path.removeprefix(f"{folder}/")


def _dotted(package: str, name: str) -> str:
    return f"{package}.{name}".strip(".")


def _with_parents(module: str) -> list[str]:
    """Turn `a.b.c` into `a`, `a.b` and `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
