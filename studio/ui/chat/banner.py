"""What is wrong with the runtime process, above the chat."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from studio.ui.chat.cards import Notice, Stack
from studio.ui.client.runs import Runs
from studio.ui.widgets import Button
from studio.ui.widgets.values import WholeText

STUCK = "The runtime does not respond. A flow may be blocking it. Restarting ends the turn and keeps your files."


class Banner(Stack[Notice]):
    """A notice that the runtime failed, refused something or does not respond."""

    raised = Signal()

    def __init__(self, runs: Runs, fixes: Callable[[], list[QWidget]]) -> None:
        super().__init__()
        self._runs = runs
        self._fixes = fixes
        self.setContentsMargins(14, 10, 14, 0)
        runs.error_reported.connect(self._show_error)
        runs.link.stuck_changed.connect(self._show_stuck)

    def clear(self) -> None:
        self.keep([], Notice)

    def restart(self) -> None:
        self.clear()
        self._runs.restart()

    def _show_stuck(self) -> None:
        if self._runs.link.stuck:
            restart = Button("Restart Runtime", "primary", on_click=self.restart)
            self.keep([STUCK], lambda text: Notice(text, restart, tone="warning"))
            self.raised.emit()
        elif STUCK in self.items:
            self.clear()

    def _show_error(self, text: str, details: str) -> None:
        def notice(text: str) -> Notice:
            buttons = self._fixes()
            if details:
                buttons.append(Button("Details", on_click=lambda: WholeText(self.window(), "Details", details).open()))
            if not self._runs.link.running:
                buttons.append(Button("Restart Runtime", on_click=self.restart))
            return Notice(text, *buttons, Button("Dismiss", "link", on_click=self.clear))

        self.keep([text], notice)
        self.raised.emit()
