"""The Runs panel: every chat of the project, or charts of them, kept up to date while it is in sight."""

import asyncio
import logging
from contextlib import closing
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QButtonGroup, QStackedWidget, QWidget

from studio.errors import StudioError
from studio.store.opening import journal_of
from studio.traces.chart_data import Charts, charts
from studio.traces.chat_list import PAGE_SIZE, ChatFilter, ChatPage, Cursor, chat_agents, find_chats, revision
from studio.traces.query_worker import QueryWorker
from studio.ui.client.runs import Runs
from studio.ui.run_history.charts import ChartsView
from studio.ui.run_history.chat_list import ChatList
from studio.ui.run_history.filters import Filters
from studio.ui.services.actions import Actions
from studio.ui.services.progress import BusyIndicator
from studio.ui.widgets import STRETCH, Button, EmptyState, column, row
from studio.ui.widgets.lazy_page import LazyPage

log = logging.getLogger(__name__)

POLL_MS = 700
GROUPINGS = ("day", "agent", "model")
_NO_CHATS = "Send a message in the chat. Runs from the command line, Python, HTTP and tests appear here too."


class RunsPanel(QWidget):
    """The list of chats and the charts, with their filters."""

    def __init__(self, root: Path, runs: Runs, actions: Actions, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.grouping: str | None = None  # of the charts; unset while the chats are listed
        self.query_worker = QueryWorker(root)
        self._root = root
        self._journal = runs.journal
        self._actions = actions
        self._read_at: object = None  # the history's revision
        self._listed = ChatFilter()
        self._newest: object = None  # the first chat when the agents were last listed
        self._charts: Charts | None = None
        self._to_select: str | None = None
        self.filters = Filters(self, actions)
        self.list = ChatList()
        self._charts_page = LazyPage(ChartsView)
        self.activity = BusyIndicator(actions, "Reading", self._stopped)
        self._empty_buttons = {
            "none": Button("Import Chat…", on_click=lambda: actions.trigger("history.import")),
            "filtered": Button("Clear Filters", on_click=self.filters.clear),
            "stopped": Button("Try Again", on_click=self.reload),
        }
        self.empty = EmptyState("", "", *self._empty_buttons.values(), icon="history")
        self._lay_out()
        self._poll = QTimer(self, interval=POLL_MS)
        self._poll.timeout.connect(self.follow)
        runs.records_changed.connect(self.follow)
        self.filters.changed.connect(self.reload)
        self.filters.text.returnPressed.connect(self.list.setFocus)
        self.filters.user.returnPressed.connect(self.list.setFocus)
        self.list.more_wanted.connect(self._ask_for_more)
        self.list.users_found.connect(lambda: self.filters.user.setVisible(not self.grouping))

    @property
    def charts(self) -> ChartsView:
        return self._charts_page.content

    def _lay_out(self) -> None:
        self.switch = Button("Charts", "flat", on_click=lambda: self.show_view(None if self.grouping else "day"))
        self._data = Button("Show data", "flat", on_click=self._draw)
        self._groupings = QButtonGroup(self)
        for number, by in enumerate(GROUPINGS):
            self._groupings.addButton(Button(f"By {by}", "flat", on_click=partial(self.show_view, by)), number)
        for button in (self.switch, self._data, *self._groupings.buttons()):
            button.setCheckable(True)
        self.corner = QWidget()
        self.chat_buttons = QWidget()
        self._chart_buttons = QWidget()
        self.corner_row = row(self.filters.user, self.filters.text, self.switch, spacing=6)
        self.chat_row = row(spacing=3)
        self.corner.setLayout(self.corner_row)
        self.chat_buttons.setLayout(self.chat_row)
        self._chart_buttons.setLayout(row(self._data, *self._groupings.buttons(), spacing=3))
        self._chart_buttons.hide()
        bar = row(
            *self.filters.boxes, self.activity, STRETCH, self.chat_buttons, self._chart_buttons, margins=(14, 7, 10, 5)
        )
        self._list_page = QWidget()
        self._pages = QStackedWidget()
        self.setLayout(column(bar, self._pages))
        for page in (self._list_page, self._charts_page, self.empty):
            self._pages.addWidget(page)
        self._list_page.setLayout(column(self.list, margins=(8, 0, 8, 0)))
        self.setMinimumSize(1, 1)  # or its row of controls would set the least size of every panel
        self.setFocusProxy(self.list)

    def show_view(self, grouping: str | None) -> None:
        """Show the charts by one of GROUPINGS or, for None, the list."""
        view_changes = bool(grouping) != bool(self.grouping)
        self.grouping = grouping
        focused = QApplication.focusWidget()
        takes_focus = focused and (self.isAncestorOf(focused) if view_changes else focused in self._groupings.buttons())
        for widget in (
            self.filters.text,
            self.filters.agent,
            self.filters.status,
            self.filters.rating,
            self.chat_buttons,
        ):
            widget.setVisible(not grouping)
        self.filters.user.setVisible(self.list.has_users and not grouping)
        self._chart_buttons.setVisible(bool(grouping))
        self._data.setVisible(grouping == "day")
        self.switch.setChecked(bool(grouping))
        if grouping:
            self._groupings.button(GROUPINGS.index(grouping)).setChecked(True)
        self.setFocusProxy((self._groupings.checkedButton() if grouping else None) or self.list)
        if view_changes:
            self._charts = None
            self._pages.setCurrentWidget(self._charts_page if grouping else self._list_page)
            self.reload()
        if takes_focus:  # or it would fall to the date box, whose arrow keys change the period
            self.setFocus()
        self._draw()
        self._actions.refresh()

    def reveal(self, chat_id: str) -> None:
        """Show the whole list, and select a chat that has just been used."""
        self._to_select = chat_id
        self.show_view(None)
        self.filters.clear()

    def reload(self) -> None:
        self.activity.start(partial(self._read, afresh=True))

    def follow(self) -> None:
        """Read again if anything was written, here or by another process."""
        if not self.isVisible() or self.activity.busy or self._read_at is None:
            return
        try:
            has_changed = revision(self._journal) != self._read_at
        except StudioError as error:  # the next reading tells the user what is wrong
            log.debug("Cannot check the history for changes: %s", error)
            return
        if has_changed:
            self.activity.start(partial(self._read, afresh=False), quietly=True)

    def showEvent(self, event: QShowEvent) -> None:
        self._poll.start()
        self.activity.start(partial(self._read, afresh=False))
        self._actions.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._poll.stop()
        self._actions.refresh()

    async def _read(self, *, afresh: bool) -> None:
        self._read_at = revision(self._journal)
        wanted = self.filters.wanted
        if self.grouping:
            self._charts = await self.query_worker.ask(charts, wanted.since, wanted.before, wanted.origin)
            self._draw()
            return
        afresh |= wanted != self._listed
        page = await self._find(wanted, None, PAGE_SIZE if afresh else max(self.list.count, PAGE_SIZE))
        self._listed = wanted
        self.list.replace(page, afresh=afresh)
        ids = [listed.chat.id for listed in page.chats]
        if self._to_select in ids:
            self.list.go_to(ids.index(self._to_select))
        self._to_select = None
        if page.chats:
            self._pages.setCurrentWidget(self._list_page)
        elif wanted == ChatFilter():
            self._show_no_chats()
        else:
            self._show_empty("No chat matches", "Try fewer words, or fewer filters.", "filtered")
        self._actions.refresh()
        if wanted == ChatFilter() and page.chats[:1] != self._newest:
            self._newest = page.chats[:1]
            self._actions.spawn(self._list_agents())
        self._look_ahead_soon()

    async def _list_agents(self) -> None:
        try:
            self.filters.offer_agents(await self.query_worker.ask(chat_agents) if self.list.chats else [])
        except StudioError as error:  # the list tells the user what is wrong
            log.debug("Cannot list the agents: %s", error)

    async def _find(self, wanted: ChatFilter, after: Cursor | None, limit: int) -> ChatPage:
        if wanted != ChatFilter() or limit > PAGE_SIZE:
            return await self.query_worker.ask(find_chats, wanted, after=after, limit=limit)

        def plain_page() -> ChatPage:  # sooner done than a process is started
            with closing(journal_of(self._root, read_only=True)) as journal:
                return find_chats(journal, after=after)

        return await asyncio.to_thread(plain_page)

    def _ask_for_more(self) -> None:
        async def more() -> None:
            self.list.extend(await self._find(self._listed, self.list.next, PAGE_SIZE))
            self._look_ahead_soon()

        if not (self.activity.busy or self.grouping):
            self.activity.start(more)

    def _look_ahead_soon(self) -> None:
        """Ask for the next page if the list was scrolled to its end during the reading."""
        QTimer.singleShot(0, self.list, self.list.look_ahead)

    def _draw(self) -> None:
        if self.grouping and self._charts and self._charts.calendar:
            as_table = self.grouping != "day" or self._data.isChecked()
            self.charts.show_charts(self._charts, self.grouping, as_table=as_table)
            self._pages.setCurrentWidget(self._charts_page)
        elif self.grouping and self._charts and self.filters.wanted.origin:
            self._show_empty("Nothing from there has run", "Choose another origin or a longer time.", "filtered")
        elif self.grouping and self._charts and self.filters.wanted.since:
            self._show_empty("Nothing ran on those days", "Choose a longer time.", "filtered")
        elif self.grouping and self._charts:
            self._show_empty(
                "Nothing has run here yet",
                "Send a message in the chat. Imported chats and replayed tests do not count.",
                "",
            )

    def _stopped(self, reason: str) -> None:
        self._read_at = None
        self.list.replace(ChatPage([], None), afresh=True)
        self._show_empty("The history was not read", reason, "stopped")
        self._actions.refresh()

    def _show_no_chats(self) -> None:
        self._show_empty("No chats yet", _NO_CHATS, "none")

    def _show_empty(self, title: str, hint: str, button_name: str) -> None:
        self.empty.title.setText(title)
        self.empty.hint.setText(hint)
        for name, button in self._empty_buttons.items():
            button.setVisible(name == button_name)
        self._pages.setCurrentWidget(self.empty)
