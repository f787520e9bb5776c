"""Unsaved text is copied to the user's data folder, so that it outlives a crash."""

import asyncio
import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from PySide6.QtCore import QLockFile

from studio.project import home
from studio.project.text import TextFile, save_bytes
from studio.ui.workspace import Workspace

_PAUSE = 0.5


class _Draft(msgspec.Struct):
    path: str
    base: TextFile  # the file as it was, to tell whether it has changed since
    text: str


class Drafts:
    """Each window has its own file, and holds a lock on it for as long as its process lives."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._project = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
        self._file = home.data_folder() / "drafts" / f"{self._project}-{os.urandom(4).hex()}.json"
        self._lock = _lock_for(self._file)
        self._stored: list[_Draft] = []
        self._writing = asyncio.Lock()
        self._closed = False

    def recover(self) -> list[str]:
        """Put back, as unsaved changes, what a window that crashed held. Gives the files' paths."""
        for file in sorted(self._file.parent.glob(f"{self._project}-*.json")):
            if (lock := _lock_for(file)).tryLock(0):
                with suppress(OSError, msgspec.DecodeError):
                    drafts = msgspec.json.decode(file.read_bytes(), type=list[_Draft])
                    # Another crash's draft of the same file waits for the next start.
                    if not any(draft.path in self._workspace.buffers for draft in drafts):
                        for draft in drafts:
                            buffer = self._workspace.open_buffer(draft.path, draft.base)
                            buffer.replace_text(draft.text)
                            buffer.notice_outside_change()
                        self._store(self._unsaved())
                        file.unlink()
                lock.unlock()
        return list(self._workspace.buffers)

    async def keep(self) -> None:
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
            self._lock.unlock()

    def _unsaved(self) -> list[_Draft]:
        return [_Draft(path, it.disk, it.text) for path, it in self._workspace.buffers.items() if it.dirty]

    def _store(self, drafts: list[_Draft]) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        save_bytes(self._file, msgspec.json.encode(drafts))
        self._stored = drafts


def _lock_for(file: Path) -> QLockFile:
    lock = QLockFile(str(file.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # only a process that has ended loses its lock
    return lock
