"""Tabs that are shown whole or not at all. A button lists those for which there is no room."""

from collections import Counter
from functools import partial
from pathlib import PurePosixPath

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QTabBar, QWidget

from studio.ui.widgets import STRETCH, Button, plain_title, popup_menu, row


class TabStrip(QWidget):
    """A tab bar, and the button that lists its hidden tabs."""

    chosen = Signal(str)  # the data of a tab that was hidden

    def __init__(self) -> None:
        super().__init__()
        self._first = 0  # the index of the first visible tab
        self.bar = _Bar(movable=True, expanding=False, usesScrollButtons=False, elideMode=Qt.TextElideMode.ElideMiddle)
        self.bar.setAccessibleName("Open files")
        self.bar.setProperty("variant", "files")
        self.bar.setSelectionBehaviorOnRemove(QTabBar.SelectionBehavior.SelectPreviousTab)
        self.more = Button("", "flat", icon="chevron-down", on_click=self._list_hidden)
        self.setLayout(row(self.bar, STRETCH, self.more, spacing=0))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.bar.currentChanged.connect(self.fit)

    def remove(self, index: int) -> None:
        self._show(range(self.bar.count()))  # Qt goes back to the previous tab only if that is visible
        self.bar.removeTab(index)

    def fit(self) -> None:
        """Show as many tabs as fit around the current one, and move the visible range as little as possible.

        With room for three of A B C D E and A B C visible, choosing B changes nothing, and choosing D shows B C D.
        """
        widths = [self.bar.tabSizeHint(index).width() for index in range(self.bar.count())]
        room = self.width()
        if sum(widths) > room:
            self.more.set_title(f"{len(widths)} more")  # at its widest
            room -= self.more.sizeHint().width()
        current = max(self.bar.currentIndex(), 0)
        first = min(self._first, current)
        end = min(current + 1, len(widths))
        while first < current and sum(widths[first:end]) > room:
            first += 1
        while end < len(widths) and sum(widths[first : end + 1]) <= room:
            end += 1
        while first and sum(widths[first - 1 : end]) <= room:
            first -= 1
        self._first = first
        hidden = len(widths) - (end - first)
        self._show(range(first, end))
        self.more.set_title(f"{hidden} more")
        self.more.setVisible(hidden > 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def _show(self, shown: range) -> None:
        for index in range(self.bar.count()):
            if self.bar.isTabVisible(index) != (index in shown):
                self.bar.setTabVisible(index, index in shown)
        self.bar.setIconSize(self.bar.iconSize())  # makes Qt lay the tabs out, which hiding one does not

    def _list_hidden(self) -> None:
        bar = self.bar
        menu = popup_menu(self)
        for index in range(bar.count()):
            if not bar.isTabVisible(index):
                menu.addAction(plain_title(bar.accessibleTabName(index)), partial(self.chosen.emit, bar.tabData(index)))
        menu.popup(self.more.mapToGlobal(self.more.rect().bottomLeft()))


class _Bar(QTabBar):
    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        index = self.tabAt(event.position().toPoint())
        if event.button() == Qt.MouseButton.MiddleButton and index >= 0:
            self.tabCloseRequested.emit(index)
        else:
            super().mouseReleaseEvent(event)


def title_parts(path: str) -> tuple[str, ...]:
    """A file's folders and then its name, as the Explorer gives it: an agent or a skill goes by its own name."""
    file = PurePosixPath(path)
    if file.name in ("agent.yaml", "agent.yml", "SKILL.md") and file.parent.name:
        return file.parent.parts
    return (*file.parent.parts, file.stem) if file.parent.name == "Subagents" else file.parts


def distinct_titles(tabs: list[tuple[str, ...]]) -> list[str]:
    """Title tabs from their parts. Namesakes get a folder that tells them apart, as in `orders.py · store`."""
    uses = Counter(parts[-1] for parts in tabs)
    titles = []
    for parts in tabs:
        title = parts[-1]
        if uses[title] > 1:
            others = [other for other in tabs if other is not parts and other[-1] == title]
            own = [folder for folder in parts[:-1] if not all(folder in other[:-1] for other in others)]
            if own:
                title += f" · {own[-1]}"
        titles.append(title)
    return titles
