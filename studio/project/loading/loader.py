"""Loads a project again and again, doing only the work that changes call for."""

import gc
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from types import MappingProxyType

from studio.errors import StudioError
from studio.project.loading.disk import Disk, Listing
from studio.project.loading.layout import Layout, scan
from studio.project.loading.snapshot_builder import ParseCache, SnapshotBuilder
from studio.project.python.environment import installed_modules, site_packages
from studio.project.snapshot import Project


def load_once(root: Path, config_file: Path | None = None) -> Project:
    return first_load(ProjectLoader(root, config_file))


def first_load(loader: "ProjectLoader") -> Project:
    """For a command that ends soon. All that it makes stays in use, so collecting garbage would only cost time."""
    gc.disable()
    try:
        return loader.load()
    finally:
        gc.freeze()
        gc.enable()


class ProjectLoader:
    """Safe to call from several threads."""

    def __init__(self, root: Path, config_file: Path | None = None) -> None:
        self.root = root.resolve()
        self._config_file = config_file.resolve() if config_file else None
        self._lock = threading.Lock()
        self._disk = Disk(self.root)
        self._layout: Layout | None = None
        self._site: tuple[str, Listing] | None = None
        self._installed: Mapping[str, str] = {}
        self._cache: ParseCache = {}
        self._buffers: dict[str, str] = {}
        self._project: Project | None = None

    def load(
        self, buffers: Mapping[str, str] = MappingProxyType({}), *, rescan: bool | Collection[str] = True
    ) -> Project:
        """The project now; the very same object if nothing has changed.

        `buffers` are unsaved texts of existing files, by relative path. Without `rescan`, the disk is taken to be as
        last seen, and only a file that a buffer names for the first time is looked for. `rescan` may also be the
        paths of the only files and folders that have changed.
        """
        with self._lock:
            near = None if isinstance(rescan, bool) or self._layout is None else rescan
            changed = self._rescan(near) if rescan or self._layout is None else False
            if changed or self._project is None or buffers != self._buffers:
                typed = {path for path, _ in buffers.items() ^ self._buffers.items()}
                self._buffers = dict(buffers)
                previous, self._project = self._project, None
                revised = self._assembly().revised(previous, typed) if previous and not changed else None
                self._project = revised or self._assemble(previous)
            return self._project

    def _assembly(self) -> SnapshotBuilder:
        assert self._layout is not None
        return SnapshotBuilder(self._disk, self._layout, self._buffers, self._cache)

    def _rescan(self, near: Collection[str] | None) -> bool:
        if not self.root.is_dir():
            cause = "is a file. Give the project's folder" if self.root.exists() else "does not exist"
            raise StudioError(f"{self.root} {cause}.")
        if self._config_file and not self._config_file.is_file():
            raise StudioError(f"The config file {self._config_file} does not exist.")
        folders_changed, changed = self._disk.refresh(near)
        if folders_changed or self._layout is None:
            layout = scan(self._disk)
            if layout != self._layout:
                self._layout, changed = layout, True
        folder = site_packages(self.root)
        site = (path := folder.relative_to(self.root).as_posix(), self._disk.listing(path)) if folder else None
        if site != self._site:
            self._site, self._installed, changed = site, installed_modules(self.root), True
        return changed

    def _assemble(self, previous: Project | None) -> Project:
        assembly = self._assembly()
        config_files = list(assembly.layout.config_files)
        if extra := self._config_file:
            path = (extra.relative_to(self.root) if extra.is_relative_to(self.root) else extra).as_posix()
            config_files = [*(other for other in config_files if other != path), path]
        project = assembly.project(config_files, self._installed, previous)
        for unused in self._cache.keys() - assembly.parsed:
            del self._cache[unused]
        site = self._site[:1] if self._site else ()
        self._disk.forget_unused({*assembly.layout.folders, *site}, assembly.named.union(project.sources))
        return project
