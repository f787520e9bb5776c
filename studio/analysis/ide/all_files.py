"""Every file in a project's folder, whether or not an agent names it."""

import threading
from collections.abc import Collection
from pathlib import Path

from studio.project.eval_cases import RECORDING_ENDING
from studio.project.loading.disk import Disk, join

MAX_FOLDERS = 2000
MAX_FILES_PER_FOLDER = 200
_GENERATED_FOLDERS = ("node_modules", "__pycache__", "site-packages")


class AllFiles:
    """Lists a project's files, without hidden files, environments and the recordings of tests.

    It is safe to call from several threads.
    """

    def __init__(self, root: Path) -> None:
        self._disk = Disk(root)
        self._lock = threading.Lock()
        self._paths: frozenset[str] | None = None

    def paths(self, rescan: bool | Collection[str]) -> frozenset[str]:
        """The files' paths. `rescan` says whether to look at the disk again, or at which paths only."""
        if self._paths is not None and not rescan:
            return self._paths
        with self._lock:
            changed, _ = self._disk.refresh(None if isinstance(rescan, bool) else rescan)
            if changed or self._paths is None:
                self._paths = self._walk()
            return self._paths

    def _walk(self) -> frozenset[str]:
        paths: set[str] = set()
        folders = [""]  # it grows during the loop
        for folder in folders:
            listing = self._disk.listing(folder)
            if folder and listing.is_foreign:
                continue
            names = listing.files[:MAX_FILES_PER_FOLDER]
            paths.update(join(folder, name) for name in names if not name.endswith(RECORDING_ENDING))
            subfolders = [
                name for name in listing.folders if name not in _GENERATED_FOLDERS and name not in listing.links
            ]
            folders += (join(folder, name) for name in subfolders[: MAX_FOLDERS - len(folders)])
        self._disk.forget_unused(set(folders), set())
        return frozenset(paths)
