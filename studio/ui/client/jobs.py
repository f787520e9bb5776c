"""Long work, each piece in a worker of its own.

So a test shares no module, breakpoint or crash with the chat, and one that hangs can be ended at no cost to it.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QProgressBar

from studio.errors import StudioError
from studio.protocol import messages
from studio.protocol.messages import JobProgress, Reply
from studio.ui.client.link import WorkerLink

GRACE_SECONDS = 2.0  # for a cancelled job to tidy up


class Cancelled(Exception):
    """The job was cancelled before it had a value."""


class JobFailed(StudioError):
    """The job ended with an error. `died` says that its worker ended too."""

    def __init__(self, reason: str, details: str, *, died: bool) -> None:
        super().__init__(reason)
        self.details = details  # the last of what a dying worker wrote
        self.died = died


class WorkerJob:
    """One request in a worker of its own. It starts at once; await `value`, which ends the worker."""

    def __init__(self, root: Path, request: messages.Job, on_advance: Callable[[JobProgress], object]) -> None:
        self.cancelled = False
        self.link = WorkerLink(root)
        self._details = ""
        self._reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._deadline: asyncio.TimerHandle | None = None
        self.link.advanced.connect(on_advance)
        self.link.ended.connect(self._note_details)
        self._number = self.link.call(request, self._reply.set_result)

    def cancel(self) -> None:
        if not (self.cancelled or self._reply.done()):
            self.cancelled = True
            self.link.call(messages.Cancel(self._number))
            self._deadline = asyncio.get_running_loop().call_later(GRACE_SECONDS, self._end)

    async def value(self) -> Any:
        """Wait for the job's value, or raise Cancelled or JobFailed.

        A job that finished in spite of `cancel` gives its value.
        """
        try:
            reply = await asyncio.shield(self._reply)
            died = not self.link.running
        except asyncio.CancelledError:  # the window is closing
            self.cancel()
            await asyncio.shield(self._reply)
            raise
        finally:
            self._end()
            self.link.deleteLater()
        if reply.error is None:
            return reply.value
        if self.cancelled:
            raise Cancelled
        raise JobFailed(reply.error, self._details, died=died)

    def _end(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        # After its reply it ends in good order, which closes its MCP servers and flushes what flows wrote.
        self.link.close("It was cancelled.", at_once=not self._reply.done())

    def _note_details(self, reason: str, details: str) -> None:
        self._details = details


class Progress(QProgressBar):
    """A progress bar that is hidden until it counts."""

    def __init__(self, name: str) -> None:
        super().__init__(textVisible=False)
        self.setAccessibleName(name)
        self.hide()

    def count(self, done: int = 0, total: int = 0) -> None:
        """Show how much is done. Without a total it only shows that work goes on."""
        self.setRange(0, total)
        self.setValue(done)
        self.show()
