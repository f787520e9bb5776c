"""The tabbed panels below the editor, and the splitters that size all panels."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabBar, QWidget

from studio.ui.widgets import STRETCH, Button, Frame, column, plain_title, row


def splitter(orientation: Qt.Orientation, first: QWidget, second: QWidget, *, grows: int) -> QSplitter:
    result = QSplitter(orientation, handleWidth=1, childrenCollapsible=False)
    result.addWidget(first)
    result.addWidget(second)
    result.setStretchFactor(grows, 1)
    return result


class BottomPanels(Frame):
    close_requested = Signal()

    def __init__(self) -> None:
        super().__init__("panel")
        self.bar = QTabBar(expanding=False, usesScrollButtons=False)
        self.bar.setAccessibleName("Panels")
        self.widgets: dict[str, QWidget] = {}
        self.share: float | None = None  # of the window's height, once the user has sized it
        self.grown = False  # a panel other than Problems has been shown
        self._corners: dict[str, QWidget] = {}
        self._stack = QStackedWidget()
        close = Button("Hide the panel", "icon", icon="close", on_click=self.close_requested.emit)
        self._strip = row(self.bar, STRETCH, close, margins=(4, 0, 8, 0))
        self.setLayout(column(Frame("strip", self._strip), self._stack))
        self.setMinimumHeight(110)
        self.bar.currentChanged.connect(self._show_current)

    @property
    def current(self) -> str:
        return list(self.widgets)[self.bar.currentIndex()]

    def add(self, id: str, title: str, widget: QWidget, corner: QWidget | None) -> None:
        self.widgets[id] = widget
        self._stack.addWidget(widget)
        if corner is not None:
            self._corners[id] = corner
            self._strip.insertWidget(self._strip.count() - 1, corner)
        self.bar.addTab(plain_title(title))
        self._show_current()

    def select(self, id: str) -> None:
        self.bar.setCurrentIndex(list(self.widgets).index(id))

    def set_title(self, id: str, title: str) -> None:
        self.bar.setTabText(list(self.widgets).index(id), plain_title(title))

    def _show_current(self) -> None:
        self._stack.setCurrentIndex(self.bar.currentIndex())
        for id, corner in self._corners.items():
            corner.setVisible(id == self.current)
