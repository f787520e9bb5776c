"""Unsaved text is copied to the user's data folder, so that it outlives a crash."""

import asyncio
import hashlib
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock

from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.util import user_state
from studio.util.atomic import write_atomically
from studio.util.text_files import TextFile, read_text

_PAUSE = 0.5


class _Draft(msgspec.Struct):
    path: str
    base: TextFile  # the file as it was, to tell whether it has changed since
    text: str
    typed: float = 0  # when it was first seen as it is


class Drafts:
    """Each window has its own file, and holds a lock on it for as long as its process lives."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._project = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
        self._file = user_state.data_folder() / "drafts" / f"{self._project}-{os.urandom(4).hex()}.json"
        self._lock = _lock_for(self._file)
        self._stored: list[_Draft] = []
        self._writing = asyncio.Lock()
        self._closed = False

    def recover(self) -> list[str]:
        """Put back, as unsaved changes, what the windows that crashed held.

        Gives the files' paths. The last is the one to show: it needs a choice, or was edited last.
        """
        files, by_path = [], dict[str, list[_Draft]]()
        with ExitStack() as locks:
            for file in sorted(self._file.parent.glob(f"{self._project}-*.json")):
                lock = _lock_for(file)
                if _try_lock(lock):
                    locks.callback(_remove_lock, lock)
                    with suppress(OSError, msgspec.DecodeError):
                        self._stored += msgspec.json.decode(file.read_bytes(), type=list[_Draft])
                        files.append(file)
            for draft in sorted(self._stored, key=lambda draft: -draft.typed):
                by_path.setdefault(draft.path, []).append(draft)
            paths = [path for path, drafts in reversed(by_path.items()) if self._put_back(path, drafts)]
            with suppress(OSError):
                if files:
                    self._store(self._unsaved())
                for file in files:
                    file.unlink()
        return sorted(paths, key=lambda path: bool(self._workspace.buffers[path].conflict))

    async def keep(self) -> None:
        """Store the unsaved text whenever it has changed, until cancelled."""
        while True:
            await asyncio.sleep(_PAUSE)
            async with self._writing:
                if not self._closed and (drafts := self._unsaved()) != self._stored:
                    with suppress(OSError, UnicodeError):  # tried again after the next pause
                        await asyncio.to_thread(self._store, drafts)

    async def discard(self) -> None:
        """The window is closing, so the user has saved or given up every draft."""
        async with self._writing:
            self._closed = True
            with suppress(OSError):
                self._file.unlink()
            _remove_lock(self._lock)

    def _put_back(self, path: str, drafts: list[_Draft]) -> bool:
        """Give a buffer its drafts, the newest first. Returns False if the file already holds them."""
        saved = None
        with suppress(OSError, StudioError):  # the buffer says what has become of the file
            saved = read_text(self._workspace.root / path).text
        if not (drafts := [draft for draft in drafts if draft.text != saved]):
            return False
        # If the file has changed under any of them, the user is asked before it is written.
        base = next((draft.base for draft in drafts if draft.base.text != saved), drafts[0].base)
        buffer = self._workspace.open_buffer(path, base)  # the user may have been quicker, and typed in it
        texts = list(dict.fromkeys([buffer.text] * buffer.dirty + [draft.text for draft in drafts]))
        buffer.disk = base
        buffer.replace_text(texts[0])
        buffer.recovered_texts = texts if len(texts) > 1 else []
        buffer.notice_outside_change()
        return True

    def _unsaved(self) -> list[_Draft]:
        times, now = {(draft.path, draft.text): draft.typed for draft in self._stored}, time.time()
        return [
            _Draft(path, buffer.disk, text, times.get((path, text), now))
            for path, buffer in self._workspace.buffers.items()
            if buffer.unsaved
            for text in dict.fromkeys((buffer.text, *buffer.recovered_texts))
        ]

    def _store(self, drafts: list[_Draft]) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._lock.is_locked:
            _try_lock(self._lock)
        write_atomically(self._file, msgspec.json.encode(drafts))
        self._stored = drafts


def _lock_for(file: Path) -> BaseFileLock:
    return FileLock(file.with_suffix(".lock"), thread_local=False)  # drafts are stored from a thread


def _try_lock(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except OSError:  # also when another window holds it
        return False
    return True


def _remove_lock(lock: BaseFileLock) -> None:
    if lock.is_locked:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
