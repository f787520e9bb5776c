"""What the loader has read from the disk, and a cheap way to learn what changed since."""

import logging
import os
import posixpath
import stat
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from studio.project.problems import Problem, path_problem, problem_at
from studio.secrets.keys import KEYS_FILE
from studio.util.text_files import UnreadableText, read_text

if TYPE_CHECKING:
    from studio.project.loading.watcher import PathEvent, Watcher
    from studio.project.openapi.parsing import ApiFile

log = logging.getLogger(__name__)

MANIFEST = "studio-build.json"
# What marks a folder inside a project as no part of it: a virtual environment, or a build that was unpacked to serve.
FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta", MANIFEST)

# Watching has a cost too, so it starts only after several refreshes that each looked at many paths or entries.
_COSTLY_REFRESH = 50
_COSTLY_REFRESHES_BEFORE_WATCHING = 3
# How long two writes can share a time stamp. Some file systems count in hundredths of a second, or in two seconds.
_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_100_000_000

Content = TypeVar("Content")


class Listing(Struct, frozen=True):
    """A folder's entries by name, without hidden ones."""

    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # those of both that are symbolic links
    error: str | None = None

    @property
    def is_foreign(self) -> bool:
        """Whether the folder is a virtual environment or an unpacked build."""
        return any(mark in self.files or mark in self.folders for mark in FOREIGN_MARKS)


class DiskChanges(NamedTuple):
    """Whether any folder's listing has changed, and whether any file has."""

    listings: bool
    files: bool


class _Stamp(Struct, gc=False):
    changed_ns: int
    modified_ns: int
    size: int
    inode: int


class _Entry(Struct, Generic[Content]):
    content: Content
    stamp: _Stamp | None
    settled: bool  # any later write is sure to change the stamp


class _Cache(Struct, Generic[Content]):
    """The answers to one kind of question, by path."""

    read: Callable[[str], Content]
    entries: dict[str, _Entry[Content]] = {}
    with_links: set[str] = set()  # the folders whose listing holds a symbolic link

    def put(self, path: str, entry: _Entry[Content]) -> None:
        self.entries[path] = entry
        if isinstance(entry.content, Listing) and entry.content.links:
            self.with_links.add(path)
        else:
            self.with_links.discard(path)

    def keep_only(self, paths: set[str]) -> None:
        for path in self.entries.keys() - paths:
            del self.entries[path]
        self.with_links &= paths


def join(folder: str, name: str) -> str:
    """Join two parts of a path in the project, whose own folder is the empty path."""
    return f"{folder}/{name}" if folder else name


def relative_path(folder: str, written: str) -> str | None:
    """Make a path that a file in `folder` gives relative to the project. None when its spelling leads outside."""
    written = written.replace("\\", "/")
    path = posixpath.normpath(join(folder, written))
    is_absolute = written.startswith(("/", "~/")) or written[1:2] == ":"
    climbs_out = path == ".." or path.startswith("../")
    return None if is_absolute or climbs_out or "\0" in path else path


def holds_keys(path: str) -> bool:
    """Whether the file is named like `.env`, in any letter case, since Windows and macOS ignore that."""
    return posixpath.basename(path).lower().startswith(KEYS_FILE)


def is_inside(root: str | Path, path: str) -> bool:
    """Whether the path stays in the project once symbolic links are followed."""
    return Path(os.path.realpath(Path(root, path))).is_relative_to(os.path.realpath(root))


def outside_problem(path: str) -> Problem:
    """Make the Problem for a link that leads out of the project."""
    return path_problem(path, "outside-project", "This link leads out of the project. Replace it with a copy.")


def unreadable_problem(path: str, error: UnreadableText) -> Problem:
    """Make a Problem at the place where a file stops being text."""
    return problem_at(path, error.before, len(error.before), len(error.before), error.code, str(error))


class Disk:
    """A cache of the project's folders and files. Not safe to share among threads.

    Each answer is read once, and stays until `refresh` finds it changed or `forget_unused` drops it.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}{os.sep}"
        self._listings: dict[tuple[str, ...] | None, _Cache[Listing]] = {}  # by the endings that were asked for
        self._texts = _Cache(self._read_inside)
        self._presence = _Cache(self._probe)
        self._sizes = _Cache(self._measure)
        self._tables = _Cache(self._read_tables)
        self._apis = _Cache(self._read_api)
        self._versions = _Cache(self._version_inside)
        self._file_caches: list[_Cache[Any]] = [
            self._texts, self._presence, self._sizes, self._tables, self._apis, self._versions,
        ]  # fmt: skip
        self._watcher: Watcher | None = None
        self._unwatched: set[str] = set()  # with a watcher: the paths that a refresh must still look at
        self._work = 0  # the paths and entries that the current refresh has looked at
        self._costly_refreshes = 0

    def listing(self, folder: str, endings: tuple[str, ...] | None = None) -> Listing:
        """List a folder.

        With `endings`, other ordinary files are left out, except FOREIGN_MARKS. Their coming and going is then no
        change, so a folder into which flows write is not listed again for every turn.
        """
        if endings not in self._listings:
            self._listings[endings] = _Cache(partial(self._list, endings=endings))
        return self._get(self._listings[endings], folder)

    def text(self, path: str, known_inside: bool = False) -> str | Problem | None:
        """Read a file. None when there is none. `known_inside` says that the caller knows it to be no link."""
        return self._get(self._texts, path, self._read if known_inside else None)

    def has_file(self, path: str) -> bool | Problem:
        """Whether there is a file at the path. A link that leads outside gives a Problem."""
        return self._get(self._presence, path)

    def size(self, path: str) -> int:
        """Give a file's size in bytes, or 0 when there is no such file."""
        return self._get(self._sizes, path)

    def version(self, path: str, known_inside: bool = False) -> str | Problem | None:
        """Give a text that changes whenever the file may have, without opening the file. Otherwise like `text`."""
        return self._get(self._versions, path, self._version if known_inside else None)

    def tables(self, path: str) -> frozenset[str] | None:
        """Name a SQLite file's tables and views, in lower case. None when they cannot be told."""
        return self._get(self._tables, path)

    def api(self, path: str) -> "ApiFile | None":
        """Read an OpenAPI file, or one that it refers to. None when there is none."""
        return self._get(self._apis, path)

    def refresh(self, near: Collection[str] | None = None) -> DiskChanges:
        """Bring the cache up to date with every change that was finished before this call.

        With `near`, it looks only at those paths, at what they hold and at the folders above them.
        """
        if near is not None:
            return self._check(self._paths_near(near))
        if self._watcher and self._watcher.is_inherited:
            self._watcher = None
            self._costly_refreshes = 0
        if self._watcher:
            return self._check(self._paths_in_doubt(self._watcher))
        self._work = 0
        changes = self._check(self._all_paths())
        if self._work > _COSTLY_REFRESH:
            self._costly_refreshes += 1
            if self._costly_refreshes == _COSTLY_REFRESHES_BEFORE_WATCHING:
                self._start_watching()
        return changes

    def forget_unused(self, folders: set[str], files: set[str]) -> None:
        """Drop what is known of every other folder and file."""
        for cache in self._listings.values():
            cache.keep_only(folders)
        for cache in self._file_caches:
            cache.keep_only(files)

    def _get(self, cache: _Cache[Content], path: str, read: Callable[[str], Content] | None = None) -> Content:
        if path not in cache.entries:
            stamp = self._stamp(path)
            settled = _is_settled(stamp)  # judged before the reading, which a write may follow at once
            cache.put(path, _Entry((read or cache.read)(path), stamp, settled))
            if self._watcher:
                self._unwatched.add(path)
        return cache.entries[path].content

    # Which paths a refresh looks at

    def _caches(self) -> list[_Cache[Any]]:
        return [*self._listings.values(), *self._file_caches]

    def _all_paths(self) -> set[str]:
        return set().union(*(cache.entries for cache in self._caches()))

    def _paths_near(self, near: Collection[str]) -> set[str]:
        with_parents = {""}
        for path in near:
            parts = path.split("/")
            with_parents.update("/".join(parts[:count]) for count in range(1, len(parts) + 1))
        prefixes = tuple(f"{path}/" for path in near)
        return {path for path in self._all_paths() if path in with_parents or path.startswith(prefixes)}

    def _start_watching(self) -> None:
        from studio.project.loading.watcher import Watcher

        try:
            self._watcher = Watcher(self.root)
        except OSError as error:
            log.info("Every refresh of %s looks at each file. %s", self.root, error)
        else:
            self._unwatched = self._all_paths()

    def _paths_in_doubt(self, watcher: "Watcher") -> set[str]:
        """Find the paths that have changed or are not watched, and watch them before they are read again."""
        events = watcher.changes()
        if events is None:
            paths = self._all_paths()
        else:
            paths = self._unwatched | {event.path for event in events}
            paths.update(posixpath.dirname(event.path) for event in events if self._may_change_listing(event))
            caches = self._caches()
            paths = {path for path in paths if any(path in cache.entries for cache in caches)}
        self._unwatched = {path for path in paths if not watcher.watch(path)}
        return paths

    def _may_change_listing(self, event: "PathEvent") -> bool:
        folder, name = posixpath.split(event.path)
        if name.startswith("."):
            return False
        for endings, cache in self._listings.items():
            if folder not in cache.entries:
                continue
            if event.is_folder or _is_wanted(name, endings) or name in cache.entries[folder].content.links:
                return True
        return os.path.islink(self._full(event.path))  # noqa: PTH114 (never raises)

    # Whether a path has changed

    def _check(self, paths: set[str]) -> DiskChanges:
        paths = paths | self._folders_with_changed_links()
        self._work += len(paths)
        listings_changed = self._update(self._listings.values(), paths)
        return DiskChanges(listings_changed, self._update(self._file_caches, paths))

    def _update(self, caches: Iterable[_Cache[Any]], paths: set[str]) -> bool:
        """Read again those of the paths whose stamp leaves a doubt. Gives whether any content has changed."""
        changed = False
        for cache in caches:
            for path in cache.entries.keys() & paths:
                entry = cache.entries[path]
                stamp = self._stamp(path)
                if stamp == entry.stamp and entry.settled:
                    continue
                entry.stamp = stamp
                entry.settled = _is_settled(stamp)
                content = cache.read(path)
                if content != entry.content:
                    cache.put(path, _Entry(content, stamp, entry.settled))
                    changed = True
        return changed

    def _folders_with_changed_links(self) -> set[str]:
        """Find where a link now leads to a folder and did not, or the reverse, and have those listed again.

        Neither the stamp of the link's own folder nor a watcher shows that.
        """
        folders = set()
        for cache in self._listings.values():
            for folder in cache.with_links:
                entry = cache.entries[folder]
                for name in entry.content.links:
                    is_folder = os.path.isdir(self._full(join(folder, name)))  # noqa: PTH112 (never raises)
                    if is_folder != (name in entry.content.folders):
                        entry.settled = False
                        folders.add(folder)
        return folders

    def _stamp(self, path: str) -> _Stamp | None:
        try:
            status = os.stat(self._full(path))  # noqa: PTH116 (a hot path)
        except (OSError, ValueError):
            return None
        return _Stamp(max(status.st_mtime_ns, status.st_ctime_ns), status.st_mtime_ns, status.st_size, status.st_ino)

    # Reading

    def _full(self, path: str) -> str:
        return path if os.path.isabs(path) else self._prefix + path  # noqa: PTH117 (a hot path)

    def _list(self, folder: str, endings: tuple[str, ...] | None) -> Listing:
        files = []
        folders = []
        links = []
        try:
            with os.scandir(self._full(folder)) as entries:
                for entry in entries:
                    self._work += 1
                    if entry.name.startswith("."):
                        continue
                    is_link = entry.is_symlink()
                    if is_link:
                        links.append(entry.name)
                    is_folder = Path(entry).is_dir() if is_link else entry.is_dir()
                    if is_folder:
                        folders.append(entry.name)
                    elif is_link or _is_wanted(entry.name, endings):
                        files.append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            return Listing()
        except OSError as error:
            return Listing(error=error.strerror or str(error))
        return Listing(tuple(sorted(files)), tuple(sorted(folders)), tuple(sorted(links)))

    def _measure(self, path: str) -> int:
        stamp = self._stamp(path)
        return stamp.size if stamp else 0

    def _read_tables(self, path: str) -> frozenset[str] | None:
        from studio.project.loading.sqlite_tables import table_names

        return table_names(self.root / path) if self._probe(path) is True else None

    def _read_api(self, path: str) -> "ApiFile | None":
        from studio.project.openapi.parsing import ApiFile, read_api_file

        found = self._probe(path)
        if isinstance(found, Problem):
            return ApiFile(error=found.message)
        return read_api_file(self.root / path) if found and not self._leads_to_keys(path) else None

    def _leads_outside(self, path: str) -> bool:
        # Only the user's own `--config` is absolute, and it may lie anywhere.
        return not Path(path).is_absolute() and not is_inside(self.root, path)

    def _probe(self, path: str) -> bool | Problem:
        if self._leads_outside(path):
            return outside_problem(path)
        return os.path.isfile(self._full(path))  # noqa: PTH113 (never raises)

    def _version_inside(self, path: str) -> str | Problem | None:
        return self._why_forbidden(path) or self._version(path)

    def _version(self, path: str) -> str | None:
        stamp = self._stamp(path)
        if stamp is None:
            return None
        version = f"{stamp.changed_ns} {stamp.modified_ns} {stamp.size} {stamp.inode}"
        return version if _is_settled(stamp) else f"{version} seen at {time.time_ns()}"

    def _read_inside(self, path: str) -> str | Problem | None:
        return self._why_forbidden(path) or self._read(path)

    def _why_forbidden(self, path: str) -> Problem | None:
        if self._leads_outside(path):
            return outside_problem(path)
        if path != KEYS_FILE and self._leads_to_keys(path):
            message = "This file holds keys, or is a link to one that does. Remove it."
            return path_problem(path, "invalid-value", message)
        return None

    def _leads_to_keys(self, path: str) -> bool:
        """Whether the path ends at a file of keys. `.env` may itself be a link, and then its target is one."""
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
        except (OSError, ValueError) as error:
            log.debug("%s counts as absent: %s", path, error)
            return None


def _is_wanted(name: str, endings: tuple[str, ...] | None) -> bool:
    return endings is None or name in FOREIGN_MARKS or name.lower().endswith(endings)


def _is_settled(stamp: _Stamp | None) -> bool:
    """Whether the stamp is older than one tick of the file system's clock. Until then, a write may not change it."""
    if stamp is None:
        return True
    has_coarse_clock = stamp.modified_ns % 10_000_000 == 0
    return time.time_ns() - stamp.changed_ns > (_COARSE_TICK_NS if has_coarse_clock else _FINE_TICK_NS)
