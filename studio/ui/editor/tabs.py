"""The open files, a tab each."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from studio.ui.actions import Actions
from studio.ui.editor.page import EditorPage
from studio.ui.widgets import Button, Frame, choose, column, plain_title, plain_tooltip, row
from studio.ui.workspace import Workspace

_RIGHT = QTabBar.ButtonPosition.RightSide


class EditorTabs(Frame):
    changed = Signal()  # the current page, its cursor or its state
    switched = Signal()

    def __init__(self, workspace: Workspace, actions: Actions, empty: QWidget) -> None:
        super().__init__("page")
        self._workspace, self._actions = workspace, actions
        self.pages: dict[str, EditorPage] = {}
        self.bar = _Bar(movable=True, expanding=False, elideMode=Qt.TextElideMode.ElideNone)
        self.bar.setAccessibleName("Open files")
        self.bar.setProperty("variant", "files")
        self.bar.setSelectionBehaviorOnRemove(QTabBar.SelectionBehavior.SelectPreviousTab)
        self.strip = row(self.bar, margins=(4, 0, 8, 0))  # a page's view switch belongs at its right end
        self._header = Frame("strip", self.strip)
        self._stack = QStackedWidget()
        self._stack.addWidget(empty)
        self.setLayout(column(self._header, self._stack))
        self._header.hide()
        self.bar.currentChanged.connect(self._show_current)
        self.bar.tabCloseRequested.connect(lambda index: self._request_close(self.bar.tabData(index)))
        workspace.project_changed.connect(self._follow_project)

    @property
    def current(self) -> EditorPage | None:
        return self.pages.get(self.bar.tabData(self.bar.currentIndex()))

    @property
    def paths(self) -> list[str]:
        return [self.bar.tabData(index) for index in range(self.bar.count())]

    def open(self, path: str) -> EditorPage:
        if path not in self.pages:
            page = self.pages[path] = EditorPage(self._workspace.open_buffer(path), self._actions)
            page.editor.show_problems(self._workspace.problems_in(path))
            page.editor.cursorPositionChanged.connect(self.changed)
            page.buffer.state_changed.connect(self._retitle)
            self._stack.addWidget(page)
            index = self.bar.insertTab(self.bar.currentIndex() + 1, "")
            self.bar.setTabData(index, path)
            self.bar.setTabToolTip(index, plain_tooltip(path))
            close = Button(f"Close {path}", "icon", icon="close", on_click=lambda: self._request_close(path))
            close.setFixedSize(18, 18)
            close.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self.bar.setTabButton(index, _RIGHT, close)
            self._retitle()
        self.bar.setCurrentIndex(self.paths.index(path))
        self._show_current()
        return self.pages[path]

    def step(self, direction: int) -> None:
        self.open(self.paths[(self.bar.currentIndex() + direction) % self.bar.count()]).setFocus()

    async def close_files(self, paths: Sequence[str]) -> None:
        if await self.settle(paths):
            for path in paths:
                if page := self.pages.pop(path, None):
                    self.bar.removeTab(self.paths.index(path))
                    self._stack.removeWidget(page)
                    page.deleteLater()
                    self._workspace.close_buffer(path)
            self._retitle()
            self._show_current()
            if self.current:
                self.current.setFocus()

    async def settle(self, paths: Sequence[str]) -> bool:
        """Ask about the unsaved files among these. False when the user would rather go on editing."""
        dirty = [self.pages[path].buffer for path in paths if path in self.pages and self.pages[path].buffer.dirty]
        if not dirty:
            return True
        names = "\n".join(buffer.path for buffer in dirty[:10]) + "\n…" * (len(dirty) > 10)
        answer = await choose(self, "Save your changes?", f"Not yet saved:\n{names}", "Save", "Don’t Save")
        return self._workspace.save(dirty) if answer == "Save" else answer is not None

    def _request_close(self, path: str) -> None:
        self._actions.spawn(self.close_files([path]))

    def _show_current(self) -> None:
        shown = self.current or self._stack.widget(0)
        self._header.setVisible(bool(self.pages))
        if shown is not None and shown is not self._stack.currentWidget():
            self._stack.setCurrentWidget(shown)
            self.switched.emit()
            self.changed.emit()

    def _follow_project(self) -> None:
        for path, page in self.pages.items():
            page.editor.show_problems(self._workspace.problems_in(path))

    def _retitle(self) -> None:
        titles = [_title_parts(path) for path in self.paths]
        uses = Counter(parts[-1] for parts in titles)
        for index, (path, parts) in enumerate(zip(self.paths, titles, strict=True)):
            title, dirty = parts[-1], self.pages[path].buffer.dirty
            if uses[title] > 1:
                others = [other for other in titles if other is not parts and other[-1] == title]
                own = [folder for folder in parts[:-1] if not all(folder in other[:-1] for other in others)]
                title += f" · {own[-1]}" if own else ""
            self.bar.setTabText(index, plain_title(title))
            self.bar.setAccessibleTabName(index, title + ", not saved" * dirty)
            if isinstance(close := self.bar.tabButton(index, _RIGHT), Button):
                close.set_icon(*(("dot", "text") if dirty else ("close", "faint")))
        self.changed.emit()


def _title_parts(path: str) -> tuple[str, ...]:
    """A tab is named as the Explorer names its file: an agent by its name."""
    file = PurePosixPath(path)
    if file.name in ("agent.yaml", "agent.yml", "SKILL.md") and file.parent.name:
        return file.parent.parts
    return (*file.parent.parts, file.stem) if file.parent.name == "Subagents" else file.parts


class _Bar(QTabBar):
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        index = self.tabAt(event.position().toPoint())
        if event.button() == Qt.MouseButton.MiddleButton and index >= 0:
            self.tabCloseRequested.emit(index)
        else:
            super().mouseReleaseEvent(event)
