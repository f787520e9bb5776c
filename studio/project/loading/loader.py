"""Loads a project again and again, doing only the work that changes call for."""

import logging
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from types import MappingProxyType

from msgspec import Struct

from studio.errors import StudioError
from studio.project.loading.disk import Disk, Listing
from studio.project.loading.layout import Layout
from studio.project.loading.scanner import scan
from studio.project.loading.snapshot_builder import ParseCache, SnapshotBuilder
from studio.project.python.environment import installed_modules, site_packages
from studio.project.snapshot import ProjectSnapshot

log = logging.getLogger(__name__)


class _SitePackages(Struct, frozen=True):
    """The folder of installed packages in `.venv`. Its listing changes when a package does."""

    path: str
    listing: Listing


class ProjectLoader:
    """Makes snapshots of one project. Safe to call from several threads."""

    def __init__(self, root: Path, config_file: Path | None = None) -> None:
        self.root = root.resolve()
        self._config_file = config_file.resolve() if config_file else None
        self._lock = threading.Lock()
        self._disk = Disk(self.root)
        self._layout: Layout | None = None
        self._site: _SitePackages | None = None
        self._installed: Mapping[str, str] = {}
        self._cache: ParseCache = {}
        self._buffers: dict[str, str] = {}
        self._project: ProjectSnapshot | None = None

    def load(
        self, buffers: Mapping[str, str] = MappingProxyType({}), *, rescan: bool | Collection[str] = True
    ) -> ProjectSnapshot:
        """Give the project as it is now: the very same object if nothing has changed.

        `buffers` are unsaved texts of existing files, by relative path. Without `rescan`, the disk is taken to be as
        last seen, and only a file that a buffer names for the first time is looked for. `rescan` may also be the
        paths of the only files and folders that have changed.
        """
        with self._lock:
            if rescan is True or self._layout is None:
                disk_changed = self._rescan(None)
            elif rescan:
                disk_changed = self._rescan(rescan)
            else:
                disk_changed = False
            if self._project and not disk_changed and buffers == self._buffers:
                return self._project

            edited = {path for path, _ in buffers.items() ^ self._buffers.items()}
            self._buffers = dict(buffers)
            previous = self._project
            self._project = None  # if building fails, the next call must not give the outdated snapshot
            if previous and not disk_changed:
                self._project = self._builder().update(previous, edited)
            if self._project is None:
                self._project = self._build(previous)
            return self._project

    def _builder(self) -> SnapshotBuilder:
        assert self._layout is not None
        return SnapshotBuilder(self._disk, self._layout, self._buffers, self._cache)

    def _rescan(self, near: Collection[str] | None) -> bool:
        """Look at the disk again, and tell whether anything that a snapshot rests on has changed."""
        if not self.root.is_dir():
            cause = "is a file. Give the project's folder" if self.root.exists() else "does not exist"
            raise StudioError(f"{self.root} {cause}.")
        if self._config_file and not self._config_file.is_file():
            raise StudioError(f"The config file {self._config_file} does not exist.")
        changes = self._disk.refresh(near)
        changed = changes.files
        if changes.listings or self._layout is None:
            layout = scan(self._disk)
            if layout != self._layout:
                self._layout = layout
                changed = True
        site = self._site_packages()
        if site != self._site:
            self._site = site
            self._installed = installed_modules(self.root)
            changed = True
        return changed

    def _site_packages(self) -> _SitePackages | None:
        folder = site_packages(self.root)
        if folder is None:
            return None
        path = folder.relative_to(self.root).as_posix()
        return _SitePackages(path, self._disk.listing(path))

    def _build(self, previous: ProjectSnapshot | None) -> ProjectSnapshot:
        """Build a whole snapshot, and drop from the caches what it does not use."""
        builder = self._builder()
        project = builder.build(self._config_files(builder.layout), self._installed, previous)
        for unused in self._cache.keys() - builder.parsed:
            del self._cache[unused]
        folders = set(builder.layout.folders)
        if self._site:
            folders.add(self._site.path)
        self._disk.forget_unused(folders, builder.named_paths.union(project.sources))
        log.debug("Loaded %d agents from %d files in %s", len(project.nodes), len(project.sources), self.root)
        return project

    def _config_files(self, layout: Layout) -> list[str]:
        """List the config files in the order in which they override each other. `--config` comes last."""
        extra = self._config_file
        if extra is None:
            return layout.config_files
        if extra.is_relative_to(self.root):
            extra = extra.relative_to(self.root)
        last = extra.as_posix()
        return [*(path for path in layout.config_files if path != last), last]
