"""The manual as a tab: its contents and search on the left, and a page on the right."""

from itertools import groupby
from typing import NamedTuple

from PySide6.QtCore import QCoreApplication, QEvent, QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QScrollArea

from studio.ui.editor.tab_contents import WorkTab
from studio.ui.help import manual
from studio.ui.help.manual import Place
from studio.ui.help.page_view import PageView
from studio.ui.widgets import ENTER, STRETCH, Button, Frame, Label, column, row, scrolling
from studio.ui.widgets.rows import KeyedList, Row

_CONTENTS_WIDTH = 280
_PAGE_WIDTH = 820
_ABOVE_HEADING = 14


class _Visit(NamedTuple):
    page: str
    scroll: int


class ManualTab(WorkTab):
    """Shows the manual from Studio's own files, so it needs no network."""

    def __init__(self) -> None:
        super().__init__("manual")
        self._visits: list[_Visit] = []
        self.query = QLineEdit(placeholderText="Search the manual")
        self.query.setAccessibleName("Search the manual")
        self.query.setProperty("own_undo", True)
        self.list = KeyedList("Contents")
        self._nothing = Label("Nothing matches.", "muted")
        self._nothing.setContentsMargins(14, 4, 14, 4)
        contents = Frame("panel", column(row(self.query, margins=(10, 10, 10, 6)), self._nothing, self.list))
        contents.setFixedWidth(_CONTENTS_WIDTH)
        self.view = PageView()
        self.view.setMaximumWidth(_PAGE_WIDTH)
        sheet = row(STRETCH, column(self.view, STRETCH), STRETCH, margins=(32, 24, 32, 48), spacing=0)
        sheet.setStretch(1, 1000)
        self.scroll_area = QScrollArea()
        self.scroll_area.setAccessibleName("Manual")
        self._sheet = Frame("", sheet)
        scrolling(self.scroll_area, self._sheet)
        self._back = Button("Back", "flat", icon="chevron-left", on_click=self._go_back)
        self.corner.addWidget(self._back)
        self.corner.setContentsMargins(0, 0, 0, 0)
        self.setLayout(row(contents, self.scroll_area, spacing=0))
        self.setFocusProxy(self.scroll_area)
        self.query.textChanged.connect(self._list)
        self.list.picked.connect(self._choose)
        self.list.entered_row.connect(self._choose)
        self.view.place_chosen.connect(self.go_to)
        self._list()

    def go_to(self, place: Place) -> None:
        if self.view.page:
            self._visits.append(_Visit(self.view.page, self.scroll_area.verticalScrollBar().value()))
        self._show(place.page)
        top = self.view.top_of(place.anchor)
        if top:
            top += self.view.mapTo(self._sheet, QPoint()).y() - _ABOVE_HEADING
        self.scroll_area.verticalScrollBar().setValue(top)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        goes_to_list = event.key() == Qt.Key.Key_Down or event.key() in ENTER
        if goes_to_list and self.query.hasFocus() and self.list.rows:
            self.list.select_row(0)
            self.list.setFocus()
            if event.key() in ENTER:
                self._choose(self.list.rows[0])
        else:
            super().keyPressEvent(event)

    def _go_back(self) -> None:
        visit = self._visits.pop()
        self._show(visit.page)
        self.scroll_area.verticalScrollBar().setValue(visit.scroll)

    def _show(self, page: str) -> None:
        self.view.show_page(page)
        for _ in range(4):  # each level of nesting asks the next, and scrolling needs the page's final height
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self._back.setEnabled(bool(self._visits))
        if not self.query.text().strip():
            self.list.select_key(Place(page))
            if not self._visits:  # the list had no height yet, and so scrolled for nothing
                self.list.scrollToTop()
                self.list.scrollTo(self.list.currentIndex())

    def _choose(self, chosen: Row) -> None:
        if isinstance(chosen.key, Place):
            self.go_to(chosen.key)

    def _list(self) -> None:
        """List the sections that the query finds or, without one, the pages."""
        rows = []
        if self.query.text().strip():
            for section in manual.search(self.query.text()):
                detail = "" if section.heading == section.page_title else section.page_title
                rows.append(Row(section.place, section.heading, detail=detail, tip=section.page_title))
        else:
            for group, entries in groupby(manual.contents(), lambda entry: entry.group):
                rows.append(Row(group, group, tone="muted"))
                rows += [Row(Place(entry.page), entry.title, tip=entry.title, depth=0) for entry in entries]
        self.list.set_rows(rows)
        self.list.select_key(Place(self.view.page))
        self._nothing.setVisible(not rows)
