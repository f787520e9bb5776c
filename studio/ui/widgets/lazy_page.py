"""A place for a widget that is slow to make, and that the user may never look at."""

from collections.abc import Callable
from typing import Generic, TypeVar

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from studio.ui.widgets.controls import column

Content = TypeVar("Content", bound=QWidget)
_PAINT_MS = 5


class LazyPage(QWidget, Generic[Content]):
    """Makes its content when it is first shown, or when `content` is first read. `make` gets the content's parent."""

    def __init__(self, make: Callable[[QWidget], Content]) -> None:
        super().__init__()
        self.made: Content | None = None  # the content, for code that must not cause it to be made
        self._make = make
        self._column = column()
        self.setLayout(self._column)

    @property
    def content(self) -> Content:
        return self.made or self._fill()

    def showEvent(self, event: QShowEvent) -> None:
        if self.made is None:  # showing the page may resize the whole window, which is enough work for one frame
            QTimer.singleShot(_PAINT_MS, self, lambda: self.content)

    def _fill(self) -> Content:
        self.made = self._make(self)
        self._column.addWidget(self.made)
        had_focus = self.hasFocus()
        self.made.show()  # at once, so that it can take the focus
        self.setFocusProxy(self.made)
        if had_focus:
            self.made.setFocus()
        return self.made
