"""Importing Flows/ folders: each has its own namespace, and a module lives until it or what it imports changes."""

import builtins
import importlib
import itertools
import linecache
import site
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from studio.project.definitions import FlowDef
from studio.project.loading.disk import Disk
from studio.project.problems import Problem
from studio.project.python.environment import site_packages
from studio.project.python.flow_code import FlowCode
from studio.project.python.program_code import function_digest
from studio.runtime.flows.signature import LoadedFlow, describe
from studio.runtime.flows.thread_folders import move_flows
from studio.runtime.flows.threads import Home

_numbers = itertools.count(1)


class _Folder:
    """One Flows/ folder as it was at one moment."""

    def __init__(self, path: Path, sources: dict[str, str | Problem], earlier: "_Folder | None") -> None:
        self.path = path
        self.sources = sources  # by relative path
        self.flows: dict[tuple[str, str], LoadedFlow] = {}
        self._files = {_module_name(file): file for file in sources}
        self._names = {name.rsplit(".", up)[0] for name in self._files for up in range(name.count(".") + 1)}
        self._modules: dict[str, ModuleType] = {}
        self._importers: dict[str, set[str]] = {}
        self._prefix = f"studio_flows_{next(_numbers)}"
        self._lock = threading.RLock()
        self._code: FlowCode | None = None
        self._digests: dict[tuple[str, str], str] = {}  # by path and flow
        if earlier:
            self._keep_unchanged(earlier)

    def load(self, flow: FlowDef) -> LoadedFlow:
        module = self._module(_module_name(file := _file_of(flow)))
        loaded = self.flows[file, flow.name] = describe(getattr(module, flow.name), flow, vars(module))
        return loaded

    def digest(self, flow: FlowDef) -> str:
        key = (flow.path, flow.name)
        if key not in self._digests:
            if self._code is None:
                texts = {f"{flow.folder}/{file}": text for file, text in self.sources.items() if isinstance(text, str)}
                self._code = FlowCode(texts.get)
            self._digests[key] = self._code.digest(f"{flow.path}:{flow.name}")
        return self._digests[key]

    def _keep_unchanged(self, earlier: "_Folder") -> None:
        files = self.sources.keys() | earlier.sources.keys()
        stale = [_module_name(file) for file in files if self.sources.get(file) != earlier.sources.get(file)]
        for name in stale:
            stale += [user for user in earlier._importers.get(name, ()) if user not in stale]
        self._importers = {name: set(users) for name, users in list(earlier._importers.items())}
        for name, module in list(earlier._modules.items()):
            if name not in stale and module.__dict__.get("__imported__"):
                self._modules[name] = module
                module.__dict__["__builtins__"]["__import__"] = self._importer(name)

    def _module(self, name: str) -> ModuleType:
        with self._lock:
            if name in self._modules:
                return self._modules[name]
            parent_name, _, own_name = name.rpartition(".")
            parent = self._module(parent_name) if parent_name else None
            if name in self._modules:  # its package imported it
                return self._modules[name]
            module = self._modules[name] = ModuleType(f"{self._prefix}_{name}".replace(".", "_"))
            module.__dict__["__builtins__"] = vars(builtins) | {"__import__": self._importer(name)}
            sys.modules[module.__name__] = module  # dataclasses and type hints look there
            try:
                if file := self._files.get(name):
                    module.__file__ = str(self.path / file)
                    if isinstance(text := self.sources[file], Problem):
                        raise ImportError(f"{text.path}: {text.message}")
                    linecache.cache[module.__file__] = (len(text), None, text.splitlines(True), module.__file__)
                    exec(compile(text, module.__file__, "exec", dont_inherit=True), module.__dict__)
            except BaseException:
                del self._modules[name], sys.modules[module.__name__]
                raise
            module.__dict__["__imported__"] = True
            if parent:
                setattr(parent, own_name, module)
                self._importers.setdefault(name, set()).add(parent_name)
            return module

    def _importer(self, user: str) -> Callable[..., Any]:
        """The `__import__` of one module: its neighbours first, then everything else."""
        is_package = user not in self._files or self._files[user].endswith("__init__.py")
        package = user.split(".") if is_package else user.split(".")[:-1]

        def import_(
            name: str,
            globals: Mapping[str, object] | None = None,
            locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> Any:
            top = name.partition(".")[0]
            if level:
                base = package[: len(package) - level + 1]
            elif package and ".".join([*package, top]) in self._names - {user}:
                base = package
            elif top in self._names and top != user:  # Flows/calendar.py may import the real calendar
                base = []
            else:
                return builtins.__import__(name, globals, locals, fromlist or (), level)
            target = ".".join(filter(None, [*base, name]))
            if target and target not in self._names:
                raise ModuleNotFoundError(f"No module named {target!r} in {self.path.name}/", name=target)
            module = self._imported_by(user, target) if target else ModuleType(self._prefix)
            for attribute in fromlist or ():
                if (inner := f"{target}.{attribute}".lstrip(".")) in self._names:
                    setattr(module, attribute, self._imported_by(user, inner))
            return module if fromlist else self._imported_by(user, ".".join([*base, top]))

        return import_

    def _imported_by(self, user: str, name: str) -> ModuleType:
        self._importers.setdefault(name, set()).add(user)
        return self._module(name)


class Edition:
    """The flows as they were when a turn began, so that an edit never reaches a running turn."""

    def __init__(self, root: Path, folders: dict[str, _Folder], home: Home) -> None:
        self.home = home
        self._root = root
        self._folders = folders
        self._in_code: dict[int, LoadedFlow] = {}

    def loaded(self, flow: FlowDef) -> LoadedFlow | None:
        if flow.function:
            if id(flow) not in self._in_code:
                self._in_code[id(flow)] = describe(flow.function, flow)
            return self._in_code[id(flow)]
        return self._folders[flow.folder].flows.get((_file_of(flow), flow.name))

    def digest(self, flow: FlowDef) -> str | None:
        """Give a digest of the code that the flow can reach, where its source is known."""
        return function_digest(flow.function) if flow.function else self._folders[flow.folder].digest(flow)

    def load(self, flow: FlowDef) -> LoadedFlow:
        """Runs the author's code, so it may block or raise anything. Call it through `home`."""
        move_flows(str(self._root))
        packages = site_packages(self._root)
        if packages and str(packages) not in sys.path:
            site.addsitedir(str(packages))
        importlib.invalidate_caches()
        return self._folders[flow.folder].load(flow)


class Library:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._disk = Disk(root)
        self._folders: dict[str, _Folder] = {}
        self._current: set[str] = set()  # the folders that are known to be as the disk has them
        self._lock = threading.Lock()
        self._home, self._home_of_code = Home(apart=True), Home(apart=False)

    def edition(self, folders: Collection[str]) -> Edition:
        with self._lock:
            if any(self._disk.refresh()):
                self._current.clear()
            for name in set(folders) - self._current:
                known, sources = self._folders.get(name), dict(self._sources(name, ""))
                if known is None or known.sources != sources:
                    self._folders[name] = _Folder(self._root / name, sources, known)
                self._current.add(name)
            home = self._home if folders else self._home_of_code  # tools in code keep their program's folder
            return Edition(self._root, {name: self._folders[name] for name in folders}, home)

    def _sources(self, folder: str, prefix: str) -> Iterator[tuple[str, str | Problem]]:
        listing = self._disk.listing(folder, (".py",))
        for name in listing.files:
            if name.lower().endswith(".py") and (text := self._disk.text(f"{folder}/{name}")) is not None:
                yield prefix + name, text
        for name in listing.folders:
            if name != "__pycache__" and name not in listing.links:
                yield from self._sources(f"{folder}/{name}", f"{prefix}{name}/")


def _file_of(flow: FlowDef) -> str:
    return flow.path.removeprefix(f"{flow.folder}/")


def _module_name(file: str) -> str:
    return file[: -len(".py")].removesuffix("/__init__").replace(".", "_").replace("/", ".")
