"""Unsaved text is copied to the user's data folder, so that it outlives a crash."""

import asyncio
import hashlib
import logging
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.util import user_state
from studio.util.atomic import write_atomically
from studio.util.text_files import TextFile, read_text

if TYPE_CHECKING:
    from filelock import BaseFileLock

_SAVE_INTERVAL = 0.5  # seconds

log = logging.getLogger(__name__)


class _Draft(msgspec.Struct):
    path: str
    base: TextFile  # the file as it was, to tell whether it has changed since
    text: str
    typed: float = 0  # when it was first seen as it is


class Drafts:
    """Stores a window's unsaved text, and recovers that of windows which crashed.

    Each window has its own file, and holds a lock on it for as long as its process lives.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._project = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
        self._file = user_state.data_folder() / "drafts" / f"{self._project}-{os.urandom(4).hex()}.json"
        self._lock: BaseFileLock | None = None  # made with the first draft
        self._stored: list[_Draft] = []
        self._writing = asyncio.Lock()
        self._closed = False

    def recover(self) -> list[str]:
        """Put back, as unsaved changes, what the windows that crashed held.

        Returns the files' paths. The last is the one to show: it needs a choice, or was edited last.
        """
        with ExitStack() as locks:
            files = self._read_abandoned_files(locks)
            by_path: dict[str, list[_Draft]] = {}
            for draft in sorted(self._stored, key=lambda draft: draft.typed, reverse=True):
                by_path.setdefault(draft.path, []).append(draft)
            paths = []
            for path, drafts in reversed(by_path.items()):
                if self._restore(path, drafts):
                    paths.append(path)
            try:
                if files:
                    self._store(self._unsaved())  # first, so that a second crash loses nothing
                for file in files:
                    file.unlink()
            except OSError as error:
                log.info("The recovered drafts stay in their old files: %s", error)
        return sorted(paths, key=lambda path: bool(self._workspace.buffers[path].conflict))

    def _read_abandoned_files(self, locks: ExitStack) -> list[Path]:
        """Lock and read this project's draft files that no live window holds, and return those that were read."""
        files = []
        for file in sorted(self._file.parent.glob(f"{self._project}-*.json")):
            lock = _lock_for(file)
            if not _try_lock(lock):
                continue
            locks.callback(_remove_lock, lock)
            try:
                self._stored += msgspec.json.decode(file.read_bytes(), type=list[_Draft])
            except (OSError, msgspec.DecodeError) as error:
                log.info("The drafts in %s cannot be read: %s", file, type(error).__name__)
            else:
                files.append(file)
        return files

    async def keep(self) -> None:
        """Store the unsaved text whenever it has changed, until cancelled."""
        while True:
            await asyncio.sleep(_SAVE_INTERVAL)
            async with self._writing:
                drafts = self._unsaved()
                if self._closed or drafts == self._stored:
                    continue
                try:
                    await asyncio.to_thread(self._store, drafts)
                except (OSError, UnicodeError) as error:
                    log.debug("The drafts were not stored, and are tried again: %s", type(error).__name__)

    async def discard(self) -> None:
        """Delete the stored drafts. The window is closing, so the user has saved or given up every one."""
        async with self._writing:
            self._closed = True
            _remove_file(self._file)
            if self._lock:
                _remove_lock(self._lock)

    def _restore(self, path: str, drafts: list[_Draft]) -> bool:
        """Give a buffer its drafts, the newest first. Returns False if the file already holds them."""
        saved = None
        try:
            saved = read_text(self._workspace.root / path).text
        except (OSError, StudioError) as error:  # the buffer says what has become of the file
            log.debug("%s has a draft and cannot be read: %s", path, type(error).__name__)
        drafts = [draft for draft in drafts if draft.text != saved]
        if not drafts:
            return False
        # If the file has changed under any of them, the user is asked before it is written.
        base = next((draft.base for draft in drafts if draft.base.text != saved), drafts[0].base)
        buffer = self._workspace.open_buffer(path, base)
        texts = [draft.text for draft in drafts]
        if buffer.dirty:  # the user was quicker, and has typed in it
            texts.insert(0, buffer.text)
        texts = list(dict.fromkeys(texts))
        buffer.disk = base
        buffer.replace_text(texts[0])
        buffer.recovered_texts = texts if len(texts) > 1 else []
        buffer.notice_outside_change()
        return True

    def _unsaved(self) -> list[_Draft]:
        first_seen = {(draft.path, draft.text): draft.typed for draft in self._stored}
        now = time.time()
        drafts = []
        for path, buffer in self._workspace.buffers.items():
            if buffer.unsaved:
                for text in dict.fromkeys((buffer.text, *buffer.recovered_texts)):
                    drafts.append(_Draft(path, buffer.disk, text, first_seen.get((path, text), now)))
        return drafts

    def _store(self, drafts: list[_Draft]) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = self._lock or _lock_for(self._file)
        if not self._lock.is_locked:
            _try_lock(self._lock)
        write_atomically(self._file, msgspec.json.encode(drafts))
        self._stored = drafts


def _lock_for(file: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(file.with_suffix(".lock"), thread_local=False)  # drafts are stored from a thread


def _try_lock(lock: "BaseFileLock") -> bool:
    try:
        lock.acquire(blocking=False)
    except OSError as error:  # also when another window holds it
        log.debug("%s was not locked: %s", lock.lock_file, type(error).__name__)
        return False
    return True


def _remove_lock(lock: "BaseFileLock") -> None:
    if lock.is_locked:
        lock.release()
        _remove_file(Path(lock.lock_file))


def _remove_file(file: Path) -> None:
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        log.debug("%s was not removed: %s", file, error.strerror)
