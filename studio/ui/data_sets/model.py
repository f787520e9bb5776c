"""A data file's buffer as a Qt table. Every edit is a small change of its text, in the project's undo history."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal

from studio.analysis.edits import data_rows
from studio.analysis.edits.changes import Change, Edit, edited, text_edits
from studio.analysis.edits.values import edits_between
from studio.analysis.workspace.buffer import Buffer
from studio.analysis.workspace.workspace import Workspace
from studio.project.data_sets import DataSet, cell_text, read_data_set
from studio.project.eval_cases import Case, cases_of
from studio.project.problems import Problem
from studio.ui.services.actions import Actions
from studio.ui.theme import icon, theme
from studio.ui.widgets import plain_tooltip, quoted_names
from studio.ui.widgets.rows import Index
from studio.util.wording import one_line

_TOP = QModelIndex()
_Role = Qt.ItemDataRole
_READ_AT_ONCE = 50_000  # characters; a longer file is read on a thread
_SHOWN_CHARS = 300
_READ_ONLY = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable


@dataclass(eq=False)
class _Typing:
    """The keystrokes in one cell, which make one undo step. Each is applied to the rows from before the first."""

    before: DataSet
    result: str


def cases_using(workspace: Workspace, path: str) -> list[Case]:
    return [case for case in cases_of(workspace.project) if case.data_path == path]


def reader_of(workspace: Workspace, path: str) -> Callable[[], DataSet]:
    """Give a function that reads a data file, unsaved text included, as its test does. Any thread may call it."""
    text = workspace.open_buffer(path).text
    templates = next((case.source.templates for case in cases_using(workspace, path)), ())
    wanted = frozenset(template.column for template in templates)
    return lambda: read_data_set(path, text, wanted)


class DataSetModel(QAbstractTableModel):
    """The rows of a data set, and below them an empty one in which typing adds a row."""

    loaded = Signal()

    def __init__(self, workspace: Workspace, actions: Actions, parent: QObject) -> None:
        super().__init__(parent)
        self.path = ""
        self.shown = read_data_set("", "")  # for a moment it can be older than the buffer
        self.problems: dict[int, Problem] = {}  # by line
        self._workspace = workspace
        self._actions = actions
        self._buffer: Buffer | None = None
        self._keys: list[str] = []
        self._typing: _Typing | None = None
        self._reading: asyncio.Task[None] | None = None
        workspace.project_changed.connect(self._follow_project)

    def show_file(self, path: str) -> None:
        buffer = self._workspace.open_buffer(path)
        if buffer is not self._buffer:
            if self._buffer:
                self._buffer.edited.disconnect(self._read)
            self._buffer = buffer
            buffer.edited.connect(self._read)
            self._show(read_data_set("", ""))
        self.path = path
        self._read()

    def edit(self, make_change: Callable[[DataSet], Change]) -> None:
        """Work a change out from the latest text, and apply it. The user is told if that fails."""

        def apply() -> None:
            self._workspace.open_buffer(self.path).notice_outside_change()
            self._workspace.apply(make_change(reader_of(self._workspace, self.path)()), save=False)

        self._actions.call(apply)

    def text_at(self, row: int, column: int) -> str:
        rows = self.shown.rows
        return cell_text(rows[row].cells.get(self._keys[column])) if row < len(rows) else ""

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() or not self._keys else len(self.shown.rows) + 1

    def columnCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self._keys)

    def flags(self, index: Index) -> Qt.ItemFlag:
        has_name = index.isValid() and self._keys[index.column()]
        return _READ_ONLY | Qt.ItemFlag.ItemIsEditable if has_name else _READ_ONLY

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        is_new_row = index.row() == len(self.shown.rows)
        if role == _Role.EditRole:
            return self.text_at(index.row(), index.column())
        if role == _Role.DisplayRole:
            if is_new_row:
                return "" if index.column() else "Add a row…"
            return one_line(self.text_at(index.row(), index.column()), _SHOWN_CHARS)
        if role == _Role.ForegroundRole and is_new_row:
            return theme.color("faint")
        if role == _Role.ToolTipRole and not is_new_row:
            problem = self.problems.get(self.shown.rows[index.row()].line)
            text = quoted_names(problem.message) if problem else self.text_at(index.row(), index.column())
            return plain_tooltip(text[: 10 * _SHOWN_CHARS])
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal:
            return self.shown.columns[section] if role == _Role.DisplayRole and section < len(self._keys) else None
        rows = self.shown.rows
        if role == _Role.DisplayRole:
            return str(section + 1) if section < len(rows) else "+"
        if role == _Role.DecorationRole and section < len(rows) and rows[section].line in self.problems:
            severity = self.problems[rows[section].line].severity
            return icon(severity, severity)
        return None

    def begin_typing(self) -> None:
        """Begin the undo step of the next calls of `type_in`."""
        self._typing = None

    def type_in(self, row: int, column: int, text: str | None) -> None:
        """Write what a cell's field holds so far, so that it is never only in the field. None takes it all back."""
        self._actions.call(lambda: self._type_in(row, self.shown.columns[column], text))

    def _type_in(self, row: int, column: str, text: str | None) -> None:
        buffer = self._workspace.open_buffer(self.path)
        buffer.notice_outside_change()
        if self._typing is None or self._typing.result != buffer.text:
            self._typing = _Typing(reader_of(self._workspace, self.path)(), buffer.text)
        typing = self._typing
        before = typing.before
        if text is None:
            edits: tuple[Edit, ...] = ()
        elif row < len(before.rows):
            edits = data_rows.set_cells(before, {row: {column: text}}).edits
        else:
            edits = data_rows.add_rows(before, [{column: text}]).edits
        result = edited(before.text, text_edits(edits).get(self.path, []))
        change = Change("Edit the data set", tuple(edits_between(self.path, buffer.text, result)))
        self._workspace.apply(change, save=False, merge_key=typing)
        typing.result = result

    def _read(self) -> None:
        if self._reading:
            self._reading.cancel()
        if self._buffer is None or self._workspace.buffers.get(self._buffer.path) is not self._buffer:
            return  # it was closed
        self.path = self._buffer.path
        read = reader_of(self._workspace, self.path)

        async def read_on_a_thread() -> None:
            self._show(await asyncio.to_thread(read))

        if len(self._buffer.text) > _READ_AT_ONCE:
            self._reading = self._actions.spawn(read_on_a_thread())
        else:
            self._show(read())

    def _show(self, data: DataSet) -> None:
        """Show other contents. With the same columns, the selection and the scroll position stay."""
        before = len(self.shown.rows)
        after = len(data.rows)
        if data.columns != self.shown.columns or not data.columns:
            self.beginResetModel()
            self.shown = data
            self._keys = data.keys
            self.endResetModel()
        elif after > before:
            self.beginInsertRows(_TOP, before + 1, after)
            self.shown = data
            self.endInsertRows()
        elif after < before:
            self.beginRemoveRows(_TOP, after + 1, before)
            self.shown = data
            self.endRemoveRows()
        self.shown = data
        problems = [*self._workspace.problems_in(data.path), *data.problems]
        self.problems = {problem.line: problem for problem in problems}
        self.loaded.emit()

    def _follow_project(self) -> None:
        self._read()
