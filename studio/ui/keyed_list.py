"""A list whose keys act on a row, and which therefore shows that row whenever it has the focus."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QFocusEvent

from studio.ui.rows import Row, RowList


class KeyedList(RowList):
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
