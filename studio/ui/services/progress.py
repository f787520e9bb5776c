"""Progress indicators for slow work, each with a way to cancel it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import shiboken6
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from studio.errors import StudioError
from studio.ui.services.actions import Actions
from studio.ui.widgets import Button, Dialog, Label, row

T = TypeVar("T")
UNNOTICED_MS = 250  # work that ends sooner shows no indicator


def _progress_bar(name: str) -> QProgressBar:
    bar = QProgressBar(minimum=0, maximum=0, textVisible=False)
    bar.setAccessibleName(name)
    return bar


async def with_progress(parent: QWidget, title: str, work: Coroutine[Any, Any, T], note: str = "") -> T:
    """Await `work`, with a progress dialog if it is slow. Its Cancel button cancels the awaiting task."""
    caller = asyncio.current_task()
    task = asyncio.ensure_future(work)
    assert caller
    dialog = Dialog(parent, title)
    dialog.accept_button.hide()
    dialog.body.addWidget(_progress_bar(title))
    dialog.body.addWidget(Label(note, "muted", wrap=True))
    dialog.rejected.connect(lambda: caller.cancel())

    def open_if_running() -> None:
        if not task.done():
            dialog.open()

    QTimer.singleShot(UNNOTICED_MS, dialog, open_if_running)
    try:
        return await task
    finally:
        if shiboken6.isValid(dialog):  # Cancel has deleted it
            dialog.accept()


class BusyIndicator(QWidget):
    """Runs a view's background work, one task at a time, and shows a progress bar while that is slow."""

    def __init__(self, actions: Actions, doing: str, on_stop: Callable[[str], object]) -> None:
        """`doing` is the label. `on_stop` is called with the reason when the work fails or is cancelled."""
        super().__init__()
        self._actions = actions
        self._on_stop = on_stop
        self._task: asyncio.Task[None] | None = None
        bar = _progress_bar(doing)
        bar.setFixedWidth(64)
        self.setLayout(row(Label(f"{doing}…", "muted"), bar, Button("Cancel", "link", on_click=self._cancel_by_user)))
        self._delay = QTimer(self, interval=UNNOTICED_MS, singleShot=True)
        self._delay.timeout.connect(self.show)
        self.hide()

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Callable[[], Coroutine[Any, Any, None]], *, quietly: bool = False) -> None:
        """Cancel the current work and start this. With `quietly`, no progress bar shows."""
        self.cancel()
        self._task = self._actions.spawn(self._run(work))
        if not quietly:
            self._delay.start()

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self._task = None
        self._delay.stop()
        self.hide()

    async def _run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await work()
        except StudioError as error:
            self._on_stop(str(error))
        self._delay.stop()
        self.hide()

    def _cancel_by_user(self) -> None:
        self.cancel()
        self._on_stop("It was cancelled.")
