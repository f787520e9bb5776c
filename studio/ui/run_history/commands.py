"""Joins the Runs panel, Compare and Share to the window."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QPoint, Qt, Signal
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.core.records import Chat
from studio.errors import StudioError
from studio.traces.query_worker import QueryWorker
from studio.ui.chat.panel import ChatPanel
from studio.ui.client.runs import Runs
from studio.ui.run_history import delete_chats
from studio.ui.run_history.panel import GROUPINGS, RunsPanel
from studio.ui.run_history.shared import SharedHistory
from studio.ui.run_history.sharing import Sharing
from studio.ui.services.actions import Action, Actions
from studio.ui.services.docks import Docks
from studio.ui.services.progress import with_progress
from studio.ui.trace.panel import TracePanel
from studio.ui.widgets import Button, Frame, popup_menu, row, show_message
from studio.ui.widgets.lazy_page import LazyPage

if TYPE_CHECKING:
    from studio.traces.compare.pages import TurnSelection
    from studio.traces.shared_chats import Copy

_SHARING = ("export", "otlp", "collector")
_ROW_MENU = ("open", "compare", "data.from_chats", "", *_SHARING, "", "rename", "delete")  # "" is a separator


class HistoryCommands(QObject):
    """Adds the Runs panel. Its actions are on the chats selected in Runs, if in sight, or else on the open chat."""

    span_wanted = Signal(str)
    open_chat_deleted = Signal()

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        docks: Docks,
        runs: Runs,
        chat: ChatPanel,
        trace: TracePanel,
    ) -> None:
        super().__init__(parent)
        self._parent = parent
        self._actions = actions
        self._docks = docks
        self._runs = runs
        self._chat = chat
        self._trace = trace
        self._journal = runs.journal
        root = workspace.root
        self._query_worker = QueryWorker(root)
        self._sharing = Sharing(parent, workspace, self._journal, self._query_worker)
        self._buttons: dict[Button, str] = {}
        self._page = LazyPage(self._make_panel)
        self._corner = row()
        self._add_actions()
        self.shared = SharedHistory(parent, runs, actions, docks, self._open_copy)
        trace.bar.add_button(self._button("Compare…", "compare"))
        docks.add_bottom("runs", "Runs", self._page, Frame("", self._corner))
        actions.refreshed.connect(self._enable_buttons)

    @property
    def panel(self) -> RunsPanel:
        return self._page.content

    def selected_chat_ids(self) -> list[str]:
        """List the chats that are selected in Runs, whether or not it is in sight."""
        panel = self._page.made
        return [listed.chat.id for listed in panel.list.selected] if panel else []

    def _make_panel(self, page: QWidget) -> RunsPanel:
        panel = RunsPanel(self._runs.root, self._runs, self._actions, page)
        self._share = Button("Share", "flat")
        self._share.clicked.connect(self._show_share_menu)
        for title, name in (("Open", "open"), ("Compare…", "compare"), ("Rename…", "rename"), ("Delete…", "delete")):
            panel.chat_row.addWidget(self._button(title, name))
        panel.chat_row.insertWidget(2, self._share)
        panel.corner_row.addWidget(self._button("Clear out…", "clear"))
        self._corner.addWidget(panel.corner)
        panel.corner.show()
        panel.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        panel.list.customContextMenuRequested.connect(self._show_row_menu)
        panel.list.action_wanted.connect(self._trigger)
        panel.list.selectionModel().selectionChanged.connect(self._actions.refresh)
        return panel

    def _add_actions(self) -> None:
        def action(name: str, title: str, run: Callable[[], object], menu: str = "History", **more: object) -> Action:
            return Action(f"history.{name}", title, run, f"Run/{menu}", group="history", **more)  # type: ignore[arg-type]

        def on_one(name: str, title: str, run: Callable[[Chat], object], menu: str = "History") -> Action:
            return action(name, title, lambda: run(self._chats()[0]), menu, enabled=lambda: len(self._chat_ids()) == 1)

        sharing = self._sharing
        self._actions.add(
            action("search", "Search Chats", self._search, shortcut="Ctrl+Shift+H", icon="search"),
            action("unfilter", "Clear the Filters of Runs", lambda: self.panel.filters.clear()),
            on_one("open", "Open Selected Chat", self._open),
            action("compare", "Compare Turns…", self._compare, shortcut="Ctrl+Alt+D", enabled=self._can_compare),
            on_one("rename", "Rename Chat…", self._rename),
            action("delete", "Delete Chats…", self._delete, enabled=lambda: bool(self._chat_ids())),
            action("clear", "Clear Out Old History…", self._clear_out),
            *(action(f"by_{by}", f"Charts by {by.title()}", partial(self._show, by)) for by in GROUPINGS),
            on_one("export", "Export Chat…", sharing.export_chat, "Share"),
            on_one("otlp", "Export OTLP…", sharing.export_otlp, "Share"),
            on_one("collector", "Send OTLP to a Collector…", sharing.send_otlp, "Share"),
            action("import", "Import Chat…", self._import, "Share"),
        )

    def _button(self, title: str, name: str) -> Button:
        button = Button(title, "flat", on_click=partial(self._trigger, name))
        self._buttons[button] = name
        return button

    def _trigger(self, name: str) -> None:
        self._actions.trigger(f"history.{name}")

    def _enable_buttons(self) -> None:
        for button, name in self._buttons.items():
            button.setEnabled(self._actions.item(f"history.{name}").isEnabled())

    def _show_share_menu(self) -> None:
        self._show_menu((*_SHARING, "", "import"), self._share.mapToGlobal(self._share.rect().bottomLeft()))

    def _show_row_menu(self, point: QPoint) -> None:
        self._show_menu(_ROW_MENU, self.panel.list.viewport().mapToGlobal(point))

    def _show_menu(self, names: tuple[str, ...], point: QPoint) -> None:
        menu = popup_menu(self.panel)
        for name in names:
            if name:
                menu.addAction(self._actions.item(name if "." in name else f"history.{name}"))
            else:
                menu.addSeparator()
        menu.popup(point)

    @property
    def _is_list_shown(self) -> bool:
        panel = self._page.made
        return panel is not None and panel.isVisible() and panel.grouping is None

    def _chat_ids(self) -> list[str]:
        if self._is_list_shown:
            return self.selected_chat_ids()
        open_id = self._chat.transcript.chat_id
        return [open_id] if open_id else []

    def _chats(self) -> list[Chat]:
        if self._is_list_shown:
            return [listed.chat for listed in self.panel.list.selected]
        return list(map(self._journal.chat, self._chat_ids()))

    def _show(self, grouping: str | None) -> None:
        self._docks.show("runs")
        self.panel.show_view(grouping)
        self.panel.setFocus()

    def _search(self) -> None:
        self._show(None)
        self.panel.filters.text.setFocus()
        self.panel.filters.text.selectAll()

    def _open_copy(self, copy: "Copy") -> None:
        self._chat.transcript.show_chat(None)  # it may show an earlier copy, which this one has replaced
        self._runs.forget(copy.trace_ids.values())
        self._open(self._journal.chat(copy.chat_id))
        self._runs.look_for_changes()

    def _open(self, chat: Chat) -> None:
        self._chat.open_chat(chat.id)
        self._docks.show("chat")
        self._docks.show("trace")
        self._trace.setFocus()

    def _can_compare(self) -> bool:
        return len(self._chat_ids()) in (1, 2) if self._is_list_shown else self._trace.state is not None

    async def _compare(self) -> None:
        from studio.traces.compare.pages import choice_for_chats, choice_for_turn

        state = self._trace.state
        if state and not self._is_list_shown:
            finding = self._query_worker.ask(choice_for_turn, state.id)
        else:
            finding = self._query_worker.ask(choice_for_chats, self._chat_ids())
        choice = await with_progress(self._parent, "Finding turns", finding)
        if choice.left is None:
            hint = "Send another message, or choose a step in the Trace and press Edit and rerun from here."
            show_message(self._parent, "There is no other turn to compare with", hint)
        else:
            await self._show_comparison(choice)

    async def _show_comparison(self, choice: "TurnSelection") -> None:
        from studio.ui.run_history.compare import CompareDialog

        dialog = CompareDialog(self._parent, self._actions, self._query_worker, choice)
        dialog.span_wanted.connect(self.span_wanted)
        try:
            await dialog.answer()
        finally:
            await self._query_worker.close()  # with the memory that both turns took

    async def _rename(self, chat: Chat) -> None:
        await self._change(delete_chats.rename(self._parent, self._query_worker, chat))

    async def _clear_out(self) -> None:
        await self._change(delete_chats.clear_out(self._parent, self._query_worker))

    async def _delete(self) -> None:
        await self._change(
            delete_chats.delete(self._parent, self._query_worker, self._chats(), self._journal.scheduled_tasks())
        )

    async def _import(self) -> None:
        if chat := await self._sharing.import_chat():
            self._chat.open_chat(chat.id)
            self._docks.show("chat")
            self._show(None)
            self.panel.reveal(chat.id)

    async def _change(self, work: Awaitable[None]) -> None:
        """Await a change to the history, and update the panels.

        Even work that failed or was cancelled may have deleted what they show.
        """
        try:
            await work
        finally:
            if self._parent.isVisible():
                self._forget_deleted()
                self._runs.look_for_changes()
                if panel := self._page.made:
                    panel.follow()

    def _forget_deleted(self) -> None:
        chat = self._chat
        trace = self._trace
        if not self._exists(chat.transcript.chat_id):
            self.open_chat_deleted.emit()
        if trace.state and not self._exists(trace.state.turn.chat_id):
            trace.show_turn(None)

    def _exists(self, chat_id: str | None) -> bool:
        try:
            return chat_id is None or bool(self._journal.chat(chat_id))
        except StudioError:
            return False

    async def close(self) -> None:
        closing = [self._query_worker.close(), self.shared.close()]
        if panel := self._page.made:
            panel.activity.cancel()
            closing.append(panel.query_worker.close())
        await asyncio.gather(*closing)
