"""Every file in a project's folder, whether or not an agent names it."""

import threading
from collections.abc import Collection
from pathlib import Path

from studio.project.eval_cases import RECORDING_ENDING
from studio.project.loading.disk import Disk, join

MAX_FOLDERS = 2000
MAX_FILES_PER_FOLDER = 200
_NOT_THE_USERS = ("node_modules", "__pycache__", "site-packages")


class AllFiles:
    """Without hidden files, environments and the recordings of tests. Safe to call from several threads."""

    def __init__(self, root: Path) -> None:
        self._disk, self._lock = Disk(root), threading.Lock()
        self._paths: frozenset[str] | None = None

    def paths(self, rescan: bool | Collection[str]) -> frozenset[str]:
        """`rescan` is as for the loader."""
        if self._paths is not None and not rescan:
            return self._paths
        with self._lock:
            changed, _ = self._disk.refresh(None if isinstance(rescan, bool) else rescan)
            if changed or self._paths is None:
                self._paths = self._walk()
            return self._paths

    def _walk(self) -> frozenset[str]:
        folders, paths = [""], set[str]()
        for folder in folders:
            listing = self._disk.listing(folder)
            if folder and listing.is_foreign:
                continue
            names = listing.files[:MAX_FILES_PER_FOLDER]
            paths.update(join(folder, name) for name in names if not name.endswith(RECORDING_ENDING))
            inner = [name for name in listing.folders if name not in _NOT_THE_USERS and name not in listing.links]
            folders += (join(folder, name) for name in inner[: MAX_FOLDERS - len(folders)])
        self._disk.forget_unused(set(folders), set())
        return frozenset(paths)
