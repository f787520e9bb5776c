"""A tab for one long job: a heading with buttons, a line of progress, and a page for the result."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QScrollArea, QWidget

from studio.ui.client.jobs import Progress
from studio.ui.editor.tab_contents import WorkTab
from studio.ui.widgets import STRETCH, Button, ElidedLabel, column, row, scrolling


class JobTab(WorkTab):
    """The frame of such a tab. A subclass fills its page."""

    def __init__(self, id: str, page_name: str, buttons: Sequence[Button]) -> None:
        super().__init__(id)
        self.subject = ElidedLabel("", "title")
        self.progress = Progress("Progress")
        self.progress.setFixedWidth(160)
        self.status = ElidedLabel("", "muted")
        self.area = QScrollArea()
        self.area.setAccessibleName(page_name)
        heading = row(self.subject, STRETCH, *buttons, margins=(20, 16, 20, 6))
        line = row(self.progress, self.status, margins=(20, 0, 20, 12), spacing=10)
        line.setStretchFactor(self.status, 1)
        parts = column(heading, line, self.area)
        parts.setStretchFactor(self.area, 1)
        self.setLayout(parts)

    def new_page(self) -> QBoxLayout:
        """Replace the page with an empty one, and give its layout."""
        page = QWidget()
        body = column(margins=(20, 14, 20, 16), spacing=8)
        body.setAlignment(Qt.AlignmentFlag.AlignTop)
        page.setLayout(body)
        scrolling(self.area, page)
        return body
