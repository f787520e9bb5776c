"""The list that the Explorer, Problems and the palette draw. A flat table costs the same at any length."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QFocusEvent, QFont, QFontMetrics, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from studio.ui.theme import ICON_SIZE, icon, theme
from studio.ui.widgets import ENTER, plain_tooltip
from studio.util.wording import counted

Index = QModelIndex | QPersistentModelIndex
INDENT = 14
_MARGIN = 8
_LINK_GAP = 20
_ROOT_INDEX = QModelIndex()
_DISPLAY = int(Qt.ItemDataRole.DisplayRole)
_ACCESSIBLE = int(Qt.ItemDataRole.AccessibleTextRole)
_TIP = int(Qt.ItemDataRole.ToolTipRole)
_LINE = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_CENTRED = Qt.AlignmentFlag.AlignCenter
_SELECTED = QStyle.StateFlag.State_Selected
_HOVERED = QStyle.StateFlag.State_MouseOver


class Row(Struct):
    """What one line of a `RowList` shows."""

    key: Any  # keeps the selection when the rows are replaced
    title: str
    icon: str = ""
    color: str = "muted"  # the icon's
    tone: str = "text"  # the title's
    detail: str = ""
    chip: str = ""
    badge: tuple[str, str] = ("", "")  # a short text at the right end, and its tone
    errors: int = 0
    warnings: int = 0
    tip: str = ""
    marked: tuple[int, int] | None = None  # the part of the title that matched
    depth: int | None = None  # None in a list that is no tree
    expanded: bool | None = None  # None for a leaf

    def accessible_text(self) -> str:
        state = {None: "", True: "expanded", False: "collapsed"}[self.expanded]
        level = "" if self.depth is None else f"level {self.depth + 1}"
        badge_text, _ = self.badge
        parts = [self.title, self.icon, self.detail, self.chip, badge_text]
        if self.errors:
            parts.append(counted(self.errors, "error"))
        if self.warnings:
            parts.append(counted(self.warnings, "warning"))
        return ", ".join(filter(None, [*parts, state, level]))


class PlacedLink(NamedTuple):
    """A link of a row, with the x of its edges."""

    text: str
    left: int
    right: int


def flat_table(table: QTableView, name: str, padding: int = 10) -> None:
    """Style a table as a list: no grid, no row numbers, rows of one height, and one selection."""
    table.setAccessibleName(name)
    table.setShowGrid(False)
    table.setTabKeyNavigation(False)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.verticalHeader().hide()
    table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + padding)


class RowList(QTableView):
    """A list of `Row`s. A tree is shown as the flat list of its visible rows."""

    picked = Signal(object)  # a Row, by one click
    entered_row = Signal(object)  # by Enter or a double click
    link_clicked = Signal(object, int)  # a Row, and which of its links

    def __init__(self, name: str, padding: int = 10) -> None:
        super().__init__()
        self._model = _Model(self)
        self.setModel(self._model)
        self.setItemDelegate(_Painter(self))
        flat_table(self, name, padding)
        self.setMouseTracking(True)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    @property
    def rows(self) -> Sequence[Row]:
        return self._model.rows

    @property
    def current(self) -> Row | None:
        return self.rows[self.currentIndex().row()] if self.currentIndex().isValid() else None

    def set_rows(self, rows: Sequence[Row]) -> None:
        """Replace the rows, and keep the selection and the scroll position."""
        if len(rows) == len(self.rows):
            changed = [number for number, (old, new) in enumerate(zip(self.rows, rows, strict=True)) if old != new]
            if all(self.rows[number].key == rows[number].key for number in changed):
                self._model.update_rows(rows, changed)
                return
        current = self.current
        scroll = self.verticalScrollBar().value()
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        if current is not None:
            self.select_key(current.key)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll)

    def fit_height(self, max_rows: int) -> None:
        """Make the list as tall as its rows, up to `max_rows` of them."""
        self.setFixedHeight(min(len(self.rows), max_rows) * self.verticalHeader().defaultSectionSize())

    def select_key(self, key: object) -> None:
        self.select_row(next((number for number, row in enumerate(self.rows) if row.key == key), -1))

    def select_row(self, number: int) -> None:
        self.setCurrentIndex(self._model.index(number, 0))

    def step_selection(self, direction: int) -> None:
        """Select the next row (1) or the previous one (-1), wrapping round. There must be a row."""
        current = self.currentIndex().row()  # -1 without a selection
        number = current + 1 if direction > 0 else max(current, 0) - 1
        self.select_row(number % len(self.rows))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER and self.current:
            self.entered_row.emit(self.current)
        elif event.key() == Qt.Key.Key_Space and self.current:
            self.picked.emit(self.current)
        elif event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self.select_row(0 if event.key() == Qt.Key.Key_Home else len(self.rows) - 1)
        else:
            super().keyPressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        if event.button() == Qt.MouseButton.LeftButton and self.current and self.indexAt(point) == self.currentIndex():
            self.clicked_at(self.current, point.x())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def clicked_at(self, row: Row, x: int) -> None:
        """Handle a click on a row, which may be on one of its links."""
        for number, link in enumerate(self.placed_links(row)):
            if link.left - _LINK_GAP // 2 <= x < link.right + _LINK_GAP // 2:
                self.link_clicked.emit(row, number)
                return
        self.picked.emit(row)

    def links(self, row: Row) -> Sequence[str]:
        """The titles of the links at a row's right end. A subclass gives them; only visible rows are asked."""
        return ()

    def placed_links(self, row: Row) -> list[PlacedLink]:
        """Lay out as many of a row's links as fit in its right half."""
        metrics = self.fontMetrics()
        edge = self.viewport().width() - 12
        links = self.links(row)
        room = edge // 2
        shown: list[str] = []
        for link in links:
            if shown and metrics.horizontalAdvance(link) > room:
                break
            shown.append(metrics.elidedText(link, Qt.TextElideMode.ElideMiddle, room + 1))
            room -= metrics.horizontalAdvance(shown[-1]) + _LINK_GAP
        placed = []
        for link in reversed(shown):
            left = edge - metrics.horizontalAdvance(link)
            placed.append(PlacedLink(link, left, edge))
            edge = left - _LINK_GAP
        return placed[::-1]


def chevron_end(row: Row) -> int:
    """The x at which a tree row's expand arrow ends."""
    return _MARGIN + (row.depth or 0) * INDENT + ICON_SIZE


class _Model(QAbstractTableModel):
    def __init__(self, view: RowList) -> None:
        super().__init__(view)
        self.rows: Sequence[Row] = ()
        self._view = view

    def update_rows(self, rows: Sequence[Row], changed: list[int]) -> None:
        """Take the same rows with other contents. Only those that changed are painted again."""
        self.rows = rows
        for number in changed:
            index = self.index(number, 0)
            self.dataChanged.emit(index, index)

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else 1

    def data(self, index: Index, role: int = _DISPLAY) -> str | None:
        if role == _DISPLAY:
            return self.rows[index.row()].title
        if role == _ACCESSIBLE:
            row = self.rows[index.row()]
            return ", ".join([row.accessible_text(), *self._view.links(row)])
        return plain_tooltip(self.rows[index.row()].tip) if role == _TIP else None


class _Painter(QStyledItemDelegate):
    """Paints a row. Each part takes its room from one end of `free`, and the title gets what is left."""

    def __init__(self, view: RowList) -> None:
        super().__init__(view)
        self._view = view
        self._chip_font = theme.font(small=True)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        row = self._view.rows[index.row()]
        area = option.rect
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & _SELECTED:
            painter.fillRect(area, theme.color("selection"))
            if self._view.hasFocus():
                painter.fillRect(area.x(), area.y(), 2, area.height(), theme.color("accent"))
        elif option.state & _HOVERED:
            painter.fillRect(area, theme.color("raised"))
        free = area.adjusted(14 if row.depth is None else chevron_end(row), 0, -12, 0)
        top = area.y() + (area.height() - ICON_SIZE) // 2
        if row.expanded is not None:
            icon("chevron-down" if row.expanded else "chevron-right").paint(painter, free.x() - 16, top + 1, 14, 14)
        if row.icon:
            icon(row.icon, row.color).paint(painter, free.x(), top, ICON_SIZE, ICON_SIZE)
            free.setLeft(free.left() + ICON_SIZE + 6)
        painter.setPen(theme.color("accent"))
        for number, (link, left, _) in enumerate(self._view.placed_links(row)):
            painter.drawText(QRect(left, area.y(), area.width(), area.height()), _LINE, link)
            if number:
                painter.drawText(QRect(left - _LINK_GAP, area.y(), _LINK_GAP, area.height()), _CENTRED, "·")
            else:
                free.setRight(left - _LINK_GAP)
        badge_text, badge_tone = row.badge
        if badge_text:
            _draw_at_right(painter, free, badge_text, badge_tone)
        count = row.errors or row.warnings
        if count:
            severity = "error" if row.errors else "warning"
            _draw_at_right(painter, free, str(count), severity)
            icon(severity, severity).paint(painter, free.right() - 6, top + 2, 12, 12)
            free.setRight(free.right() - 13)
        if row.chip:
            _draw_chip(painter, free, self._chip_font, row.chip, "error" if row.tone == "error" else "muted")
        metrics = painter.fontMetrics()
        detail_width = min(metrics.horizontalAdvance(row.detail) + 10, free.width() // 3) if row.detail else 0
        title = metrics.elidedText(row.title, Qt.TextElideMode.ElideRight, free.width() - detail_width)
        if row.marked:
            left, right = (metrics.horizontalAdvance(title[:end]) for end in row.marked)
            painter.fillRect(free.x() + left, area.y() + 3, right - left, area.height() - 6, theme.color("match"))
        painter.setPen(theme.color(row.tone))
        painter.drawText(free, _LINE, title)
        free.setLeft(free.left() + metrics.horizontalAdvance(title) + 8)
        painter.setPen(theme.color("muted"))
        painter.drawText(free, _LINE, metrics.elidedText(row.detail, Qt.TextElideMode.ElideLeft, free.width()))
        painter.restore()


def _draw_at_right(painter: QPainter, free: QRect, text: str, token: str) -> None:
    painter.setPen(theme.color(token))
    painter.drawText(free, _LINE | Qt.AlignmentFlag.AlignRight, text)
    free.setRight(free.right() - painter.fontMetrics().horizontalAdvance(text) - 8)


def _draw_chip(painter: QPainter, free: QRect, font: QFont, text: str, token: str) -> None:
    metrics = QFontMetrics(font)
    width = metrics.horizontalAdvance(text) + 14
    height = metrics.height() + 3
    chip = QRect(free.right() - width + 1, free.y() + (free.height() - height) // 2, width, height)
    painter.save()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.color("raised"))
    painter.drawRoundedRect(chip, height / 2, height / 2)
    painter.setFont(font)
    painter.setPen(theme.color(token))
    painter.drawText(chip, _CENTRED, text)
    painter.restore()
    free.setRight(chip.left() - 6)


def plain_table(table: QTableView, name: str) -> None:
    """Style a table with read-only columns, in which whole rows are selected."""
    flat_table(table, name)
    table.setWordWrap(False)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    table.horizontalHeader().setHighlightSections(False)
    table.horizontalHeader().setSectionsClickable(False)


class KeyedList(RowList):
    """A list whose keyboard shortcuts act on a row, so it shows a selected row whenever it has the focus."""

    def set_rows(self, rows: Sequence[Row]) -> None:
        number = self.currentIndex().row()
        super().set_rows(rows)
        if self.hasFocus() and self.current is None:
            self.select_row(min(max(number, 0), len(rows) - 1))

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        # Qt makes the first row current here, but does not select it.
        if event.reason() != Qt.FocusReason.MouseFocusReason and not self.selectionModel().hasSelection():
            self.select_row(max(self.currentIndex().row(), 0))
