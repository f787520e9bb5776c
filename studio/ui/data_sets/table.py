"""The Table view of a data set."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QApplication,
    QHeaderView,
    QPlainTextEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from studio.analysis.edits import data_rows
from studio.analysis.workspace.workspace import Workspace
from studio.ui.data_sets.model import DataSetModel, cases_using
from studio.ui.editor.navigator import Navigator
from studio.ui.editor.page import ConflictBanner
from studio.ui.services.actions import Actions
from studio.ui.widgets import ENTER, STRETCH, Button, ElidedLabel, EmptyState, Frame, column, quoted_names, row
from studio.ui.widgets.positions import document_text
from studio.ui.widgets.rows import Index
from studio.util.spreadsheets import delimited_text
from studio.util.wording import counted

_MEASURED_ROWS = 40  # from which the columns get their widths
_COLUMN_WIDTHS = 90, 420


class DataSetView(Frame):
    """A data set's table under a bar, which says what uses it and holds the buttons of `DataSetCommands`."""

    def __init__(self, workspace: Workspace, actions: Actions, navigator: Navigator) -> None:
        super().__init__("page")
        self._workspace = workspace
        self._navigator = navigator
        self.model = DataSetModel(workspace, actions, self)
        self.table = DataTable(self.model)
        self.about = ElidedLabel("", "muted")
        self.buttons = row(spacing=3)
        self._test = Button("Test", "link", on_click=self._open_test)
        self._problem = Button("Problems", "link", icon="warning", on_click=self._open_problem)
        self._banner = ConflictBanner(actions)
        paste = Button("Paste", on_click=self.table.paste)
        self._empty = EmptyState("No columns yet", "Paste cells with their header from a spreadsheet.", paste)
        top = row(self.about, self._test, self._problem, STRETCH, self.buttons, margins=(14, 5, 8, 5))
        parts = column(self._banner, Frame("strip", top), self.table, self._empty)
        parts.setStretchFactor(self.table, 1)
        parts.setStretchFactor(self._empty, 1)
        self.setLayout(parts)
        self.setFocusProxy(self.table)
        self.model.loaded.connect(self._describe)
        workspace.buffers_changed.connect(self._show_conflict)

    def _describe(self) -> None:
        model = self.model
        cases = cases_using(self._workspace, model.path)
        rows = counted(len(model.shown.rows), "row")
        self.about.setText(f"{rows} for" if cases else f"{rows} · no test uses them")
        self._test.set_title(cases[0].name if cases else "Test")
        self._test.setVisible(bool(cases))
        self._problem.set_title(counted(len(model.problems), "problem"))
        self._problem.setVisible(bool(model.problems))
        if model.problems:
            self._problem.setAccessibleDescription(quoted_names(model.problems[min(model.problems)].message))
        self._empty.setVisible(bool(model.shown.path) and not model.shown.columns)
        self._show_conflict()

    def _show_conflict(self) -> None:
        self._banner.show_for(self._workspace.buffers.get(self.model.path))

    def _open_test(self) -> None:
        if cases := cases_using(self._workspace, self.model.path):
            self._navigator.open_location(cases[0].path)

    def _open_problem(self) -> None:
        self._navigator.open_location(self.model.path, min(self.model.problems))


class DataTable(QTableView):
    """A grid that is edited, copied from and pasted into as a spreadsheet is."""

    def __init__(self, model: DataSetModel) -> None:
        super().__init__()
        self._model = model
        self.setModel(model)
        self.setItemDelegate(_CellEditing(self, model))
        self.setAccessibleName("Rows of the data set")
        self.setProperty("variant", "grid")
        self.setProperty("has_clipboard", True)  # the Edit menu calls `cut`, `copy` and `paste`
        self.setWordWrap(False)
        self.setCornerButtonEnabled(False)
        self.setSelectionMode(QTableView.SelectionMode.ContiguousSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 12)
        self.verticalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        self.horizontalHeader().setStretchLastSection(True)
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.setHighlightSections(False)
        model.modelReset.connect(self._fit_columns)
        model.loaded.connect(self._repaint)

    @property
    def chosen_rows(self) -> range:
        """The selected rows, without the empty one at the end."""
        parts = self.selectionModel().selection().toList()
        if not parts:
            return range(0)
        end = max(part.bottom() for part in parts) + 1
        return range(min(part.top() for part in parts), min(end, len(self._model.shown.rows)))

    @property
    def chosen_columns(self) -> range:
        parts = self.selectionModel().selection().toList()
        if not parts:
            return range(0)
        return range(min(part.left() for part in parts), max(part.right() for part in parts) + 1)

    def copy(self) -> None:
        columns = self.chosen_columns
        grid = [[self._model.text_at(row, column) for column in columns] for row in self.chosen_rows]
        QApplication.clipboard().setText(delimited_text(grid, "\t"))

    def cut(self) -> None:
        self.copy()
        self.clear_cells()

    def paste(self) -> None:
        """Put the clipboard's cells at the top left of the selection or, without one, below the last row."""
        grid = data_rows.parse_paste(QApplication.clipboard().text())
        columns = self.chosen_columns
        top = self.chosen_rows.start if columns else len(self._model.shown.rows)
        if grid:
            self._model.edit(lambda data: data_rows.paste(data, grid, top, columns.start))

    def clear_cells(self) -> None:
        names = (self._model.shown.columns[column] for column in self.chosen_columns)
        changes = dict.fromkeys(self.chosen_rows, dict.fromkeys(filter(None, names), ""))
        self._model.edit(lambda data: data_rows.set_cells(data, changes))

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent) and self._command_for(event):
            event.accept()  # as a text field does, so that the key comes here and not to the menu
            return True
        return super().event(event)

    def _command_for(self, event: QKeyEvent) -> Callable[[], None] | None:
        keys = QKeySequence.StandardKey
        commands = {keys.Cut: self.cut, keys.Copy: self.copy, keys.Paste: self.paste, keys.SelectAll: self.selectAll}
        return next((command for key, command in commands.items() if event.matches(key)), None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if command := self._command_for(event):
            command()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.clear_cells()
        elif event.key() in ENTER and self.currentIndex().isValid():
            self.edit(self.currentIndex())
        elif event.key() == Qt.Key.Key_Escape:  # Tab moves between cells, so this is the keyboard's way out
            QWidget.focusNextPrevChild(self.window(), True)
        else:
            super().keyPressEvent(event)

    def _fit_columns(self) -> None:
        model = self._model
        least, most = _COLUMN_WIDTHS
        for number, name in enumerate(model.shown.columns):
            texts = [name, *(model.text_at(row, number)[:80] for row in range(_MEASURED_ROWS))]
            width = max(map(self.fontMetrics().horizontalAdvance, texts)) + 28
            self.setColumnWidth(number, min(max(width, least), most))

    def _repaint(self) -> None:
        self.viewport().update()
        self.verticalHeader().viewport().update()


class _CellEditing(QStyledItemDelegate):
    """Edits a cell in a field that keeps line ends. Enter finishes, Escape reverts and Shift+Enter adds a line."""

    def __init__(self, table: DataTable, model: DataSetModel) -> None:
        super().__init__(table)
        self._model = model
        self._cell = 0, 0  # the row and column that are being edited

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        field = QPlainTextEdit(parent, tabChangesFocus=True)
        field.setProperty("variant", "cell")
        field.setProperty("own_undo", True)
        field.setAccessibleName("Cell")
        field.setPlainText(index.data(Qt.ItemDataRole.EditRole))
        field.selectAll()
        self._cell = index.row(), index.column()
        self._model.begin_typing()
        field.textChanged.connect(lambda: self._model.type_in(*self._cell, document_text(field.document())))
        return field

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        """Do nothing: the field got its text when it was made, and is ahead of the model from then on."""

    def setModelData(self, editor: QWidget, model: object, index: Index) -> None:
        """Do nothing: each keystroke has been written."""

    def updateEditorGeometry(self, editor: QWidget, option: QStyleOptionViewItem, index: Index) -> None:
        text = index.data(Qt.ItemDataRole.EditRole)
        is_long = "\n" in text or editor.fontMetrics().horizontalAdvance(text[:200]) > option.rect.width() - 16
        editor.setGeometry(option.rect.adjusted(0, 0, 0, 3 * editor.fontMetrics().height() if is_long else 0))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return super().eventFilter(watched, event)
        if event.key() == Qt.Key.Key_Escape:
            self._model.type_in(*self._cell, None)
        elif event.key() in ENTER:
            assert isinstance(watched, QPlainTextEdit)
            if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                watched.insertPlainText("\n")
            else:
                self.closeEditor.emit(watched)
            return True
        return super().eventFilter(watched, event)
