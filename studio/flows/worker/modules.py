"""Imports the files of `Flows/` folders, from the text that Studio sent.

Each version of a folder is a package of its own, with a made-up name. So two Data Products can each have a
`helpers.py`, `Flows/email.py` hides nothing from libraries, and an edit never reaches a running turn. In a flow's file,
`import helpers` is looked up in that package first. A new version takes over the modules that the edit did not touch.
"""

import builtins
import importlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from studio.flows.worker.protocol import ROOT_VARIABLE

# By path in the folder: a file's text, or in a tuple the reason why it cannot be read.
Sources = Mapping[str, str | tuple[str]]

_PACKAGE = r"_flows_(\d+)_([0-9a-f]+)"  # the version, and the folder's name in hexadecimal
_folders: dict[str, "Folder"] = {}  # by package
_newest: dict[str, "Folder"] = {}  # by name
current_folder: ContextVar["Folder | None"] = ContextVar("current_folder", default=None)  # of the call that runs


def without_packages(text: str) -> str:
    """Take the made-up package names out of a text for people."""
    return re.sub(_PACKAGE + r"\.", "", text)


class Folder:
    """One `Flows/` folder as it was at one moment."""

    def __init__(self, name: str, version: int, sources: Sources) -> None:
        self.name = name
        self.package = f"_flows_{version}_{name.encode().hex()}"
        self._path = os.path.normpath(os.path.join(os.environ[ROOT_VARIABLE], name))
        self._sources = sources
        self._files = {module_name(file): file for file in sorted(sources)}  # `a/__init__.py` wins over `a.py`
        self._names = {name.rsplit(".", up)[0] for name in self._files for up in range(name.count(".") + 1)}
        self._imported: dict[str, ModuleType] = {}
        self._importers: dict[str, set[str]] = {}  # by module, those that must be reloaded with it
        _folders[self.package] = self
        if name in _newest:
            self._keep_unchanged(_newest[name])
        _newest[name] = self

    def module(self, name: str, importer: str | None = None) -> ModuleType:
        """Import a module of the folder, or with the empty name the folder itself."""
        if importer is not None:
            self._importers.setdefault(name, set()).add(importer)
        full_name = self.full_name(name)
        builtins.__import__(full_name)
        return sys.modules[full_name]

    def full_name(self, name: str) -> str:
        return f"{self.package}.{name}" if name else self.package

    def has(self, name: str) -> bool:
        return name in self._names

    def package_with(self, importer: str, name: str, level: int) -> list[str] | None:
        """Find the package of the folder in which an import is meant. None means an outside module."""
        package = importer.split(".") if self._is_package(importer) else importer.split(".")[:-1]
        top = name.partition(".")[0]
        if level:
            return package[: max(0, len(package) - level + 1)]
        for base in (package, []):
            candidate = ".".join([*base, top])
            if candidate in self._names and candidate != importer:  # Flows/calendar.py may import the real one
                return base
        return None

    def spec(self, name: str) -> ModuleSpec | None:
        if name and name not in self._names:
            return None
        file = self._files.get(name)
        origin = os.path.normpath(os.path.join(self._path, file)) if file else None
        spec = ModuleSpec(self.full_name(name), self, origin=origin)  # type: ignore[arg-type]
        spec.has_location = file is not None
        if self._is_package(name):
            spec.submodule_search_locations = [os.path.join(self._path, *name.split("."))]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make the module."""

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.partition(".")[2]
        if name in self._files:
            text = self._sources[self._files[name]]
            if not isinstance(text, str):
                raise ImportError(text[0])
            file = module.__file__ or ""
            linecache.cache[file] = (len(text), None, text.splitlines(True), file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": _Importer(self.name, name)}
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))
        if name:
            self._imported[name] = module
        if "." in name:
            self._importers.setdefault(name, set()).add(name.rpartition(".")[0])

    def _is_package(self, name: str) -> bool:
        return name not in self._files or self._files[name].endswith("__init__.py")

    def _keep_unchanged(self, earlier: "Folder") -> None:
        self._importers = {name: set(users) for name, users in list(earlier._importers.items())}
        files = self._sources.keys() | earlier._sources.keys()
        stale = [module_name(file) for file in files if self._sources.get(file) != earlier._sources.get(file)]
        for name in stale:  # the list grows as it is read
            stale += [user for user in self._importers.get(name, ()) if user not in stale]
        for name, module in list(earlier._imported.items()):
            if name not in stale:
                self._imported[name] = sys.modules[self.full_name(name)] = module


def module_name(file: str) -> str:
    return file[: -len(".py")].removesuffix("/__init__").replace(".", "_").replace("/", ".")


class _Importer:
    """The `__import__` of one module: its neighbours first, then everything else."""

    def __init__(self, folder: str, module: str) -> None:
        self._folder_name = folder
        self._module = module

    def __call__(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        folder = self._folder()
        base = folder.package_with(self._module, name, level)
        if base is None:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        target = ".".join(filter(None, [*base, name]))
        if target and not folder.has(target):
            raise ModuleNotFoundError(f"No module named {target!r} in Flows/", name=target)
        module = self._imported(folder, target)
        for attribute in fromlist or ():
            inner = f"{target}.{attribute}".lstrip(".")
            if folder.has(inner):
                setattr(module, attribute, folder.module(inner, self._module))
        return module if fromlist else folder.module(".".join([*base, name.partition(".")[0]]), self._module)

    def neighbour(self, name: str, package: str | None) -> str | None:
        """Give the full name of the folder's module that `importlib` is asked for. None means an outside module."""
        folder = self._folder()
        if name.startswith("."):
            name = importlib.util.resolve_name(name, package)
        if re.match(_PACKAGE + r"\.", name):
            return folder.full_name(without_packages(name))
        base = folder.package_with(self._module, name, 0)
        return None if base is None else folder.full_name(".".join([*base, name]))

    def import_module(self, name: str, package: str | None) -> ModuleType | None:
        full_name = self.neighbour(name, package)
        return self._folder().module(without_packages(full_name), self._module) if full_name else None

    def _imported(self, folder: Folder, name: str) -> ModuleType:
        """Import a module, and set it in its package, which may be newer than the module."""
        module = folder.module(name, self._module)
        parent, _, own_name = name.rpartition(".")
        if parent:
            vars(self._imported(folder, parent)).setdefault(own_name, module)
        return module

    def _folder(self) -> Folder:
        """Give the version that the running call belongs to, since a module may serve several."""
        folder = current_folder.get()
        return folder if folder and folder.name == self._folder_name else _newest[self._folder_name]


class _Finder:
    """Tells Python's import system of the folders' packages."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package not in _folders:
            match = re.fullmatch(_PACKAGE, package) if package.startswith("_flows_") else None
            if match is None:
                return None
            # In a child of a process pool, which was sent a function by its module's name.
            folder = bytes.fromhex(match[2]).decode()
            Folder(folder, int(match[1]), _read_folder(folder))
        return _folders[package].spec(inner)


def _read_folder(name: str) -> Sources:
    path = os.path.join(os.environ[ROOT_VARIABLE], name)
    sources = {}
    for folder, _, files in os.walk(path):
        for file in files:
            if file.lower().endswith(".py"):
                with open(os.path.join(folder, file), encoding="utf-8-sig", errors="replace") as opened:
                    sources[os.path.relpath(opened.name, path).replace(os.sep, "/")] = opened.read()
    return sources


def _callers_importer() -> _Importer | None:
    """Give the importer of the code that called `importlib`, if that is a file of a folder."""
    importer = sys._getframe(2).f_builtins.get("__import__")
    return importer if isinstance(importer, _Importer) else None


def install() -> None:
    """Let this process import the folders, also through `importlib`."""
    plain_import_module: Callable[..., ModuleType] = importlib.import_module
    plain_find_spec: Callable[..., ModuleSpec | None] = importlib.util.find_spec

    def import_module(name: str, package: str | None = None) -> ModuleType:
        importer = _callers_importer()
        module = importer.import_module(name, package) if importer else None
        return module or plain_import_module(name, package)

    def find_spec(name: str, package: str | None = None) -> ModuleSpec | None:
        importer = _callers_importer()
        full_name = importer.neighbour(name, package) if importer else None
        return plain_find_spec(full_name or name, package)

    sys.meta_path.insert(0, _Finder())
    importlib.import_module = import_module
    importlib.util.find_spec = find_spec
