"""The Tasks panel: the project's background tasks."""

import logging
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QStackedWidget, QTableView, QWidget

from studio.core.records import Task
from studio.core.step_path import is_within
from studio.errors import StudioError
from studio.ui.client.preflight import Preflight
from studio.ui.client.runs import Runs
from studio.ui.services.actions import Actions
from studio.ui.theme import icon
from studio.ui.widgets import STRETCH, Button, EmptyState, column, plain_tooltip, row
from studio.ui.widgets.rows import Index, plain_table
from studio.ui.widgets.styles import STATUS, moment
from studio.util.wording import one_line

log = logging.getLogger(__name__)

_TITLES = ("STATUS", "TASK", "AGENT", "STARTS", "RESULT")
_WIDTHS = (120, 260, 130, 140)
_PENDING = ("scheduled", "running")
_TOP = QModelIndex()
_Role = Qt.ItemDataRole


class _Rows(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.tasks: list[Task] = []
        self.blocked: dict[str, str] = {}  # stored as running, but `waiting` for an answer or `paused`

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.tasks)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(_TITLES)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        task = self.tasks[index.row()]
        style = STATUS[self.blocked.get(task.id, task.status)]
        if role in (_Role.DisplayRole, _Role.ToolTipRole):
            texts = (style.text, task.title, task.agent, moment(task.run_at), task.result or "")
            text = texts[index.column()]
            return one_line(text) if role == _Role.DisplayRole else plain_tooltip(one_line(text, 600))
        return icon(style.icon, style.tone) if role == _Role.DecorationRole and index.column() == 0 else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        return _TITLES[section] if role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal else None


class TasksPanel(QStackedWidget):
    """Lists the background tasks, the pending ones first, with buttons to open or cancel one."""

    chat_wanted = Signal(str)
    span_wanted = Signal(str)
    pending_changed = Signal(int)

    def __init__(self, runs: Runs, actions: Actions, preflight: Preflight) -> None:
        super().__init__()
        self._runs = runs
        self._actions = actions
        self._preflight = preflight
        self._paused: list[str] = []
        self.rows = _Rows(self)
        self.table = QTableView()
        self.table.setModel(self.rows)
        plain_table(self.table, "Background tasks")
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setSectionResizeMode(len(_WIDTHS), QHeaderView.ResizeMode.Stretch)
        for index, width in enumerate(_WIDTHS):
            self.table.setColumnWidth(index, width)
        self.chat_button = Button("Open Chat", on_click=self._open_chat)
        self.trace_button = Button("Show in Trace", on_click=self._show_trace)
        self.cancel_button = Button("Cancel Task", on_click=self._cancel)
        page = QWidget()
        self.trust_button = Button("No task starts until you trust this project…", "link")
        choices = (self.chat_button, self.trace_button, self.cancel_button)
        buttons = row(*choices, STRETCH, self.trust_button, margins=(6, 6, 12, 8))
        page.setLayout(column(self.table, buttons, margins=(8, 0, 0, 0)))
        hint = "With background_tasks: true, an agent can hand work to a sub-agent for now or for later."
        self.addWidget(EmptyState("No background tasks", hint, icon="clock"))
        self.addWidget(page)
        self.setFocusProxy(self.table)
        self.table.activated.connect(self._open_chat)
        self.table.selectionModel().currentRowChanged.connect(self._enable_buttons)
        self.trust_button.clicked.connect(lambda: actions.call(preflight.ask_for_trust))
        preflight.trusted.connect(self.trust_button.hide)
        runs.records_changed.connect(self._refresh)
        runs.turn_changed.connect(self._follow_pauses)

    @property
    def current(self) -> Task | None:
        index = self.table.currentIndex()
        return self.rows.tasks[index.row()] if index.isValid() else None

    def _follow_pauses(self) -> None:
        paused = [pause.span_id for pause in self._runs.pauses()]
        if paused != self._paused:
            self._paused = paused
            self._refresh()

    def _refresh(self) -> None:
        try:
            stored = self._runs.journal.tasks()
            pending = [task for task in stored if task.status in _PENDING]
            blocked = self._blocked_statuses(pending)
        except StudioError as error:  # the chat tells the user what is wrong with the history
            log.debug("Cannot list the tasks: %s", error)
            return
        tasks = pending + [task for task in reversed(stored) if task.status not in _PENDING]
        if tasks != self.rows.tasks or blocked != self.rows.blocked:
            self.rows.blocked = blocked
            self._list(tasks)
            self.pending_changed.emit(len(pending))

    def _blocked_statuses(self, pending: list[Task]) -> dict[str, str]:
        """Give the status to show, by id, for each task that is paused or waits for an answer."""
        statuses = {}
        for task in pending:
            if any(is_within(span_id, task.span_id) for span_id in self._paused):
                statuses[task.id] = "paused"
            elif task.status == "running" and not task.awaited and not self._runs.journal.is_working_on(task):
                statuses[task.id] = "waiting"
        return statuses

    def _list(self, tasks: list[Task]) -> None:
        chosen = self.current
        position = self.table.verticalScrollBar().value()
        self.rows.beginResetModel()
        self.rows.tasks = tasks
        self.rows.endResetModel()
        self.table.selectRow(next((index for index, task in enumerate(tasks) if chosen and task.id == chosen.id), 0))
        self.table.verticalScrollBar().setValue(position)
        self.setCurrentIndex(1 if tasks else 0)
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        self.cancel_button.setEnabled(bool(self.current and self.current.status in _PENDING))

    def _open_chat(self) -> None:
        if task := self.current:
            self.chat_wanted.emit(task.chat_id)

    def _show_trace(self) -> None:
        if task := self.current:
            self.span_wanted.emit(task.span_id)

    def _cancel(self) -> None:
        if task := self.current:
            self._actions.spawn(self._cancel_task(task))

    async def _cancel_task(self, task: Task) -> None:
        if not task.awaited or await self._preflight.check():  # the turn that waited for it goes on
            self._runs.cancel_task(task.id)
