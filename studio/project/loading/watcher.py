"""Asks Linux which paths have changed, so that a large project need not be looked at file by file.

The kernel queues an inotify event before the call that made the change returns, and `changes` reads that queue on the
caller's thread. So it knows of every change that was finished before it was called. Libraries that deliver events from
a thread of their own cannot promise that.

A path is watched together with each folder above it. For `AI/Agents/desk/agent.yaml`:

    a write to the file, under any of its names    reports the path
    a new file is renamed over it                  reports the path, as an entry of `desk`
    `AI/Agents` is moved, replaced or closed       reports that anything may have changed
"""

import ctypes
import logging
import os
import posixpath
import select
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from weakref import finalize

from msgspec import Struct

log = logging.getLogger(__name__)

# From <sys/inotify.h>.
_MODIFY = 0x2
_ATTRIB = 0x4
_CLOSE_WRITE = 0x8
_MOVED_FROM = 0x40
_MOVED_TO = 0x80
_CREATE = 0x100
_DELETE = 0x200
_DELETE_SELF = 0x400
_MOVE_SELF = 0x800
_QUEUE_OVERFLOW = 0x4000
_WATCH_REMOVED = 0x8000
_DONT_FOLLOW = 0x2000000
_IS_FOLDER = 0x40000000
_EVENT_HEADER = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows

_FILE_EVENTS = _MODIFY | _CLOSE_WRITE | _ATTRIB | _DELETE_SELF | _MOVE_SELF
_FOLDER_EVENTS = _CREATE | _DELETE | _MOVED_FROM | _MOVED_TO | _ATTRIB | _DELETE_SELF | _MOVE_SELF

# From <linux/magic.h>. On any other, such as NFS or a folder shared with a virtual machine, a change can go unreported.
_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0x2FC12FC1: "zfs",
    0xF2F52010: "f2fs",
    0x01021994: "tmpfs",
    0x794C7630: "overlay",
}
_WATCH_LIMIT_FILE = Path("/proc/sys/fs/inotify/max_user_watches")
_SHARE_OF_WATCH_LIMIT = 0.25  # the user's editors need watches too


class PathEvent(Struct, frozen=True):
    """A watched path has changed, or an entry of a watched folder has come or gone."""

    path: str
    is_folder: bool


class Watcher:
    """Watches paths below one folder. They are relative to it, and need not exist. Not safe to share among threads."""

    def __init__(self, root: Path) -> None:
        """Raises OSError where the system cannot watch."""
        if sys.platform != "linux":
            raise OSError("Only Linux reports changes without delay.")
        self._prefix = f"{root}/"
        self._max_watches = int(_WATCH_LIMIT_FILE.read_text()) * _SHARE_OF_WATCH_LIMIT
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._queue: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._queue < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finalize(self, os.close, self._queue).atexit = False
        # A volume that is mounted over a watched path raises no event, but the table of mounts does.
        mount_table = os.open("/proc/self/mounts", os.O_RDONLY)
        finalize(self, os.close, mount_table).atexit = False
        self._mounts = select.poll()
        self._mounts.register(mount_table, select.POLLPRI)

        self._process = os.getpid()
        self._root_id = self._identify_root()
        self._paths: dict[int, set[str]] = {}  # by watch; hard links share one
        self._parents: dict[str, bool] = {}  # each folder above a path that was asked for, and whether it is watched
        self._is_local: dict[int, bool] = {}  # by device

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked process, which must leave the events to its parent."""
        return os.getpid() != self._process

    def watch(self, path: str) -> bool:
        """Watch what is at the path now. Call it again after an event for the path.

        False when changes could go unreported: behind a symbolic link, on a network disk, or past the limit.
        """
        if posixpath.isabs(path):
            return False
        if path and not self._watch_parent(posixpath.dirname(path)):
            return False
        return self._add_watch(path)

    def changes(self) -> set[PathEvent] | None:
        """Give the events since the last call. None means that anything may have changed, and nothing is watched."""
        root_id = self._identify_root()
        lost_track = root_id != self._root_id or bool(self._mounts.poll(0))
        events = set()
        for watch, mask, name in self._read_queue():
            if mask & _QUEUE_OVERFLOW:
                lost_track = True
            elif watch not in self._paths:  # left from before track was lost
                self._libc.inotify_rm_watch(self._queue, watch)
            else:
                for watched in self._paths[watch]:
                    path = posixpath.join(watched, name) if name else watched
                    events.add(PathEvent(path, bool(mask & _IS_FOLDER)))
                if mask & _WATCH_REMOVED:
                    del self._paths[watch]
        if lost_track or any(event.path in self._parents for event in events):
            self._root_id = root_id
            self._paths.clear()
            self._parents.clear()
            self._is_local.clear()
            return None
        return events

    def _watch_parent(self, folder: str) -> bool:
        if folder not in self._parents:
            self._parents[folder] = self.watch(folder)
        return self._parents[folder]

    def _add_watch(self, path: str) -> bool:
        full_path = os.fsencode(self._prefix + path)
        try:
            status = os.lstat(full_path)
        except (FileNotFoundError, NotADirectoryError):
            return bool(path)  # the folder above reports it when it comes
        except (OSError, ValueError) as error:
            log.debug("Cannot watch %s: %s", path, error)
            return False
        if stat.S_ISLNK(status.st_mode) or len(self._paths) >= self._max_watches:
            return False
        if status.st_dev not in self._is_local:
            self._is_local[status.st_dev] = self._file_system(full_path) in _LOCAL_FILE_SYSTEMS
        if not self._is_local[status.st_dev]:
            return False
        mask = _FOLDER_EVENTS if stat.S_ISDIR(status.st_mode) else _FILE_EVENTS
        watch = self._libc.inotify_add_watch(self._queue, full_path, mask | _DONT_FOLLOW)
        if watch < 0:
            log.debug("Cannot watch %s: %s", path, os.strerror(ctypes.get_errno()))
            return False
        self._paths.setdefault(watch, set()).add(path)
        return True

    def _file_system(self, full_path: bytes) -> int:
        """Give the type of the file system, which is the first field of `struct statfs`. 0 when it is unknown."""
        fields = (ctypes.c_ulong * 64)()
        self._libc.statfs(full_path, fields)
        return int(fields[0])

    def _identify_root(self) -> tuple[int, int] | None:
        """Give the root's device and inode, which change unreported when a folder above it is replaced."""
        try:
            status = os.stat(self._prefix)  # noqa: PTH116 (a hot path)
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _read_queue(self) -> Iterator[tuple[int, int, str]]:
        """Give the watch, mask and entry name of each queued event."""
        while True:
            try:
                data = os.read(self._queue, 65536)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT_HEADER.unpack_from(data, offset)
                name_start = offset + _EVENT_HEADER.size
                offset = name_start + length
                yield watch, mask, os.fsdecode(data[name_start:offset].rstrip(b"\0"))
