"""What the loader has seen of the disk, and a cheap way to learn what changed since."""

import os
import posixpath
import stat
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from studio.project.problems import Problem, path_problem, problem_at
from studio.secrets.keys import KEYS_FILE
from studio.util.text_files import UnreadableText, read_text

MANIFEST = "studio-build.json"
# What marks a folder inside a project as no part of it: a virtual environment, or a build that was unpacked to serve.
FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta", MANIFEST)
Content = TypeVar("Content")
Stamp = tuple[int, int, int, int] | None


class Listing(Struct, frozen=True):
    """A folder's entries by name, without hidden ones."""

    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # those of both that are symbolic links
    error: str | None = None

    @property
    def is_foreign(self) -> bool:
        return any(mark in self.files or mark in self.folders for mark in FOREIGN_MARKS)


class _Seen(Struct, Generic[Content]):
    content: Content
    stamp: Stamp
    settled: bool  # any later write is sure to change the stamp


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def relative_path(folder: str, written: str) -> str | None:
    """A path as a file gives it, made relative to the project. None when its spelling leads outside."""
    written = written.replace("\\", "/")
    path = posixpath.normpath(join(folder, written))
    absolute = written.startswith(("/", "~/")) or written[1:2] == ":"
    return None if absolute or path == ".." or path.startswith("../") or "\0" in path else path


def holds_keys(path: str) -> bool:
    """Windows and macOS ignore letter case."""
    return posixpath.basename(path).lower().startswith(KEYS_FILE)


def is_inside(root: str | Path, path: str) -> bool:
    """Whether the path stays in the project once symbolic links are followed."""
    return Path(os.path.realpath(Path(root, path))).is_relative_to(os.path.realpath(root))


def outside_problem(path: str) -> Problem:
    return path_problem(path, "outside-project", "This link leads out of the project. Replace it with a copy.")


class Disk:
    """Each answer is read once and kept until `refresh` finds it changed or `forget_unused` drops it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}{os.sep}"
        self._listings: dict[str, _Seen[Listing]] = {}
        self._texts: dict[str, _Seen[str | Problem | None]] = {}
        self._presence: dict[str, _Seen[bool | Problem]] = {}
        self._sizes: dict[str, _Seen[int]] = {}
        self._tables: dict[str, _Seen[frozenset[str] | None]] = {}

    def listing(self, folder: str) -> Listing:
        return self._recall(self._listings, folder, self._list)

    def text(self, path: str, vetted: bool = False) -> str | Problem | None:
        """None when there is no such file. `vetted` says that the caller knows it to be no link."""
        return self._recall(self._texts, path, self._read if vetted else self._read_inside)

    def has_file(self, path: str) -> bool | Problem:
        return self._recall(self._presence, path, self._probe)

    def size(self, path: str) -> int:
        """0 when there is no such file."""
        return self._recall(self._sizes, path, self._measure)

    def tables(self, path: str) -> frozenset[str] | None:
        """Of a database for which `has_file` holds."""
        return self._recall(self._tables, path, self._read_tables)

    def refresh(self, near: Collection[str] | None = None) -> tuple[bool, bool]:
        """Whether any listing has changed, and whether any file has.

        With `near`, it looks only at those paths, at what they hold and at the folders above them.
        """
        above = {path[:at] for path in near or () for at in range(len(path) + 1) if not at or f"{path}/"[at] == "/"}
        below = tuple(f"{path}/" for path in near or ())

        def again(seen: dict[str, _Seen[Content]], read: Callable[[str], Content]) -> bool:
            paths = seen if near is None else [path for path in seen if path in above or path.startswith(below)]
            return any([self._reread(path, seen[path], read) for path in paths])  # noqa: C419 (none may be skipped)

        listings = again(self._listings, self._list)
        texts = again(self._texts, self._read_inside)
        files = again(self._presence, self._probe) | again(self._sizes, self._measure)
        return listings, texts | files | again(self._tables, self._read_tables)

    def forget_unused(self, folders: set[str], files: set[str]) -> None:
        for seen in (self._listings, self._texts, self._presence, self._sizes, self._tables):
            used = folders if seen is self._listings else files
            for path in seen.keys() - used:
                del seen[path]

    def _recall(self, seen: dict[str, _Seen[Content]], path: str, read: Callable[[str], Content]) -> Content:
        if path not in seen:
            stamp = self._stamp(path)
            settled = _is_settled(stamp)
            seen[path] = _Seen(read(path), stamp, settled)
        return seen[path].content

    def _reread(self, path: str, old: _Seen[Content], read: Callable[[str], Content]) -> bool:
        stamp = self._stamp(path)
        # Where a link leads can change while its folder does not.
        if stamp == old.stamp and old.settled and not (isinstance(old.content, Listing) and old.content.links):
            return False
        old.stamp, old.settled = stamp, _is_settled(stamp)
        if changed := (content := read(path)) != old.content:
            old.content = content
        return changed

    def _measure(self, path: str) -> int:
        return stamp[2] if (stamp := self._stamp(path)) else 0

    def _read_tables(self, path: str) -> frozenset[str] | None:
        from studio.project.loading.sqlite_tables import table_names

        return table_names(self.root / path) if self._probe(path) is True else None

    def _full(self, path: str) -> str:
        return path if os.path.isabs(path) else self._prefix + path  # noqa: PTH117 (a hot path)

    def _stamp(self, path: str) -> Stamp:
        try:
            found = os.stat(self._full(path))  # noqa: PTH116 (a hot path)
        except (OSError, ValueError):
            return None
        return max(found.st_mtime_ns, found.st_ctime_ns), found.st_mtime_ns, found.st_size, found.st_ino

    def _list(self, folder: str) -> Listing:
        files: list[str] = []
        folders: list[str] = []
        links = []
        try:
            with os.scandir(self._full(folder)) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if entry.is_symlink():
                        links.append(entry.name)
                    is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
                    (folders if is_folder else files).append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            return Listing()
        except OSError as error:
            return Listing(error=error.strerror or str(error))
        return Listing(tuple(sorted(files)), tuple(sorted(folders)), tuple(sorted(links)))

    def _leaves(self, path: str) -> bool:
        # Only the user's own `--config` is absolute, and it may lie anywhere.
        return not Path(path).is_absolute() and not is_inside(self.root, path)

    def _probe(self, path: str) -> bool | Problem:
        return outside_problem(path) if self._leaves(path) else os.path.isfile(self._full(path))  # noqa: PTH113

    def _read_inside(self, path: str) -> str | Problem | None:
        if self._leaves(path):
            return outside_problem(path)
        if path != KEYS_FILE and self._leads_to_keys(path):
            return path_problem(
                path, "invalid-value", "This file holds keys, or is a link to one that does. Remove it."
            )
        return self._read(path)

    def _leads_to_keys(self, path: str) -> bool:
        """`.env` may itself be a link, and then its target holds the keys."""
        target = Path(os.path.realpath(self._full(path)))
        return holds_keys(target.name) or target == Path(os.path.realpath(self._full(KEYS_FILE)))

    def _read(self, path: str) -> str | Problem | None:
        try:
            if not stat.S_ISREG(os.stat(self._full(path)).st_mode):  # noqa: PTH116 (reading a pipe would never end)
                return None
            return read_text(self._full(path)).text
        except UnreadableText as error:
            return unreadable_problem(path, error)
        except PermissionError as error:
            return path_problem(path, "unreadable-file", f"The file cannot be opened: {error.strerror}.")
        except (OSError, ValueError):
            return None


def unreadable_problem(path: str, error: UnreadableText) -> Problem:
    return problem_at(path, error.before, len(error.before), len(error.before), error.code, str(error))


def _is_settled(stamp: Stamp) -> bool:
    """Two writes in one tick of the file system's clock share a stamp, so a fresh file is read again to be sure."""
    if stamp is None:
        return True
    whole_seconds = stamp[1] % 10_000_000 == 0
    return time.time_ns() - stamp[0] > (2_100_000_000 if whole_seconds else 50_000_000)
