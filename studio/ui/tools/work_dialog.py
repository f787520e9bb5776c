"""A dialog that waits for one piece of work at a time, and says how it went."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.ui.client.jobs import Progress
from studio.ui.services.actions import Actions
from studio.ui.widgets import Dialog, Label, quoted_names, restyle

_MOST_CHARS = 900


class WorkDialog(Dialog):
    """While work goes on, Escape and the Stop button cancel it. A subclass places `progress` and `message`."""

    def __init__(self, parent: QWidget, actions: Actions, title: str, accept: str, reject: str) -> None:
        super().__init__(parent, title, accept, reject)
        self._actions = actions
        self._reject_title = reject
        self._task: asyncio.Task[None] | None = None
        self.progress = Progress("Progress")
        self.message = Label(wrap=True)
        self.message.setAccessibleName("Outcome")
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.finished.connect(self._abandon)

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start(self, doing: str, work: Callable[[], Awaitable[None]]) -> None:
        """Begin the work, unless other work goes on. An error that the user can fix becomes the message."""
        if not self.busy:
            self.say(doing, "muted")
            self._task = self._actions.spawn(self._attempt(work))
            self._task.add_done_callback(self._ended)
            self.show_state()

    def say(self, text: str, tone: str = "") -> None:
        if len(text) > _MOST_CHARS:  # a server's last words say the most
            text = f"{text[: _MOST_CHARS // 3]}\n…{text[-_MOST_CHARS * 2 // 3 :]}"
        self.message.setText(quoted_names(text))
        restyle(self.message, tone=tone)

    def show_state(self) -> None:
        """Enable what can be used now. A subclass adds its own controls."""
        self.accept_button.setEnabled(not self.busy)
        self.reject_button.set_title("Stop" if self.busy else self._reject_title)
        if self.busy:
            self.progress.count()
        else:
            self.progress.hide()

    def focus_after_work(self) -> QWidget:
        """Give the control that the user most likely wants next."""
        return self.accept_button

    def reject(self) -> None:
        if self._task:
            self._task.cancel()
        else:
            super().reject()

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest and (layout := self.layout()):
            # Qt does not grow a dialog for a label that wraps, and would squeeze the fields instead.
            self.setMinimumHeight(layout.totalMinimumHeightForWidth(self.width()))
        return handled

    def closeEvent(self, event: QCloseEvent) -> None:
        super().reject()

    async def _attempt(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except (StudioError, OSError) as error:
            self.say(str(error), "error")

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task is not self._task:  # the dialog has closed
            return
        self._task = None
        if task.cancelled():
            self.say("Stopped.", "muted")
        self.show_state()
        if self.focusWidget() in (None, self.reject_button):  # it went there when the other controls were disabled
            self.focus_after_work().setFocus()

    def _abandon(self) -> None:
        task = self._task
        self._task = None
        if task:
            task.cancel()
