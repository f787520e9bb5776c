"""The controls in the Trace's corner."""

from PySide6.QtWidgets import QWidget

from studio.ui.widgets import row


class TraceBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._row = row(spacing=3)
        self.setLayout(self._row)

    def add_button(self, button: QWidget) -> None:
        """At the right end. The `flat` and `icon` variants suit it."""
        self._row.addWidget(button)
