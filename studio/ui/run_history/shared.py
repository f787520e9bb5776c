"""Shared Runs: the chats of a history in PostgreSQL. Only a query worker connects to it, and only to read."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QLineEdit, QWidget

from studio.errors import StudioError
from studio.store.address import check_url, shown
from studio.traces.chat_list import ChatFilter, ChatPage, Cursor, find_chats
from studio.traces.query_worker import QueryWorker
from studio.ui.client.runs import Runs
from studio.ui.run_history.panel import RunsPanel
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.services.progress import with_progress
from studio.ui.widgets import Button, Dialog, Label
from studio.ui.widgets.controls import ElidedLabel

if TYPE_CHECKING:
    from studio.traces.shared_chats import Copy

PANEL_ID = "shared_runs"
_ABOUT = (
    "Studio only reads this database. A chat that you open is copied into this project, where you can rerun it or "
    "save it as a test. The URL is forgotten when the window closes."
)


class SharedRunsPanel(RunsPanel):
    """Runs, for a shared history. That changes all the time, so it is read when it is shown and on request."""

    def __init__(self, root: Path, runs: Runs, actions: Actions) -> None:
        super().__init__(root, runs, actions)
        self.place = ElidedLabel("", "muted")
        self.open_button = Button("Open", "flat", on_click=lambda: self.list.action_wanted.emit("open"))
        self.open_button.setEnabled(False)
        self.chat_row.addWidget(self.place)
        self.chat_row.addWidget(self.open_button)
        self.corner_row.addWidget(Button("Refresh", "flat", on_click=self.reload))
        self.list.selectionModel().selectionChanged.connect(self._enable_open)
        actions.refreshed.connect(self._enable_open)

    def connect_to(self, url: str) -> None:
        self.activity.cancel()
        self.query_worker.url = url
        self.place.setText(shown(url).partition("://")[2].rpartition("@")[2])
        self.list.replace(ChatPage([], None), afresh=True)
        self.filters.clear()

    def follow(self) -> None:
        """Do nothing, so that an open window puts no load on the servers' database."""

    async def _find(self, wanted: ChatFilter, after: Cursor | None, limit: int) -> ChatPage:
        return await self.query_worker.ask(find_chats, wanted, after=after, limit=limit)

    def _show_no_chats(self) -> None:
        self._show_empty("No chats yet", "The servers that use this history have stored none.", "stopped")

    def _enable_open(self) -> None:
        self.open_button.setEnabled(len(self.list.selected) == 1)


class SharedHistory(QObject):
    """Adds Shared Runs to the window once the user names a history, and copies the chats that are opened there."""

    def __init__(
        self, parent: QWidget, runs: Runs, actions: Actions, docks: Docks, open_copy: "Callable[[Copy], object]"
    ) -> None:
        super().__init__(parent)
        self.panel: SharedRunsPanel | None = None
        self._parent = parent
        self._runs = runs
        self._actions = actions
        self._docks = docks
        self._open_copy = open_copy
        self._copier = QueryWorker(runs.root)  # of its own, so that opening a chat never waits for a search
        actions.add(Action("history.shared", "Open Shared History…", self._ask, "Run/History", group="history"))

    def open(self, url: str) -> None:
        if self.panel is None:
            self.panel = SharedRunsPanel(self._runs.root, self._runs, self._actions)
            self.panel.list.action_wanted.connect(self._act)
            self._docks.add_bottom(PANEL_ID, "Shared Runs", self.panel, self.panel.corner)
        self._copier.url = url
        self.panel.connect_to(url)
        self._docks.show(PANEL_ID)
        self.panel.setFocus()

    async def close(self) -> None:
        if self.panel:
            self.panel.activity.cancel()
            await self.panel.query_worker.close()
        await self._copier.close()

    async def _ask(self) -> None:
        dialog = Dialog(self._parent, "Open a shared history", "Open")
        field = QLineEdit(placeholderText="postgresql://user:password@host/database")
        field.setEchoMode(QLineEdit.EchoMode.Password)
        note = Label("", "muted", wrap=True)
        note.setMinimumHeight(3 * note.fontMetrics().lineSpacing())

        def check() -> None:
            dialog.accept_button.setEnabled(False)
            try:
                place = shown(check_url(field.text().strip()))
                note.setText(place if "@" in place else "")  # until then, the password may pass for a port
                dialog.accept_button.setEnabled(True)
            except StudioError as error:
                note.setText(str(error) if field.text() else "")

        dialog.body.addWidget(Label(_ABOUT, wrap=True))
        dialog.add_field("URL", field, "of the PostgreSQL database")
        dialog.body.addWidget(note)
        field.textChanged.connect(check)
        check()
        field.setFocus()
        if await dialog.answer():
            self.open(field.text().strip())

    def _act(self, name: str) -> None:
        assert self.panel
        if name == "open" and len(self.panel.list.selected) == 1:
            self._actions.spawn(self._open_chat(self.panel.list.selected[0].chat.id))

    async def _open_chat(self, chat_id: str) -> None:
        from studio.traces.shared_chats import copy_chat

        copying = self._copier.ask(copy_chat, self._runs.root, chat_id)
        self._open_copy(await with_progress(self._parent, "Copying the chat", copying))
