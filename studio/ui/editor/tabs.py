"""The open files, a tab each. The agents of a team can share one. Work that needs room has a tab too."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QStackedWidget, QTabBar, QWidget

from studio.analysis.workspace.buffer import Buffer
from studio.analysis.workspace.workspace import Workspace
from studio.ui.editor.page import EditorPage
from studio.ui.editor.side_pane import SidePane
from studio.ui.editor.tab_contents import VisualEditor, WorkTab
from studio.ui.editor.tab_strip import TabStrip, distinct_titles, title_parts
from studio.ui.services.actions import Actions
from studio.ui.widgets import Button, Frame, choose, column, plain_title, plain_tooltip, row, splitter
from studio.ui.widgets.controls import show_only
from studio.ui.widgets.positions import line_and_column

_RIGHT = QTabBar.ButtonPosition.RightSide
_LEAST_BESIDE_SPLIT = 440


class _TabTitle(NamedTuple):
    path: str
    text: str
    dirty: bool


class EditorTabs(Frame):
    """The tabs of the open files. A tab shows its file as source or, in the `designer`, as Tree or Form.

    The editor can be split, with `side` beside the tabs. Commands act on the half that had the keyboard focus last:
    `current`, `visual` and `shown_path` speak of that half, while `front` and `shows_designer` speak of the tabs.
    """

    changed = Signal()  # the current page, its cursor or its state
    switched = Signal()
    split_changed = Signal(bool)
    wanted = Signal()  # a tab was asked for, so the editor must be in sight

    def __init__(self, workspace: Workspace, actions: Actions, empty: QWidget) -> None:
        super().__init__("page")
        self._workspace = workspace
        self._actions = actions
        self.pages: dict[str, EditorPage] = {}
        self._work_tabs: dict[str, WorkTab] = {}
        self._corners: dict[str, QWidget] = {}  # of the work tabs
        self.strip = TabStrip()
        self.bar = self.strip.bar
        self.designer: VisualEditor | None = None  # one for all tabs, from when the project has been read
        self.prefers_visual = True  # the latest choice between Tree and Source, which new tabs follow
        self._visual_button = Button("Tree", "flat", on_click=lambda: self.choose_view(visual=True))
        self._source_button = Button("Source", "flat", on_click=lambda: self.choose_view(visual=False))
        for button in (self._visual_button, self._source_button):
            button.setCheckable(True)
        self.tools = row(spacing=0)  # for buttons that act on the file
        strip = row(self.strip, self._visual_button, self._source_button, self.tools, margins=(4, 0, 8, 0), spacing=4)
        strip.setStretchFactor(self.strip, 1)
        self._header_row = strip
        self._header = Frame("strip", strip)
        self._stack = QStackedWidget()
        self._shown: EditorPage | None = None
        self._shown_titles: list[_TabTitle] = []  # each tab as last shown; laying the bar out again is slow
        self._stack.addWidget(empty)
        self.side = SidePane(workspace, actions, self._paths_for_side)
        self._side_is_active = False
        self._tabbed = Frame("", column(self._header, self._stack))
        self._halves = splitter(Qt.Orientation.Horizontal, self._tabbed, self.side, grows=0)
        self._halves.setStretchFactor(1, 1)
        self._is_split = False
        self.setLayout(column(self._halves))
        self._header.hide()
        self.bar.currentChanged.connect(self._show_current)
        self.bar.tabBarClicked.connect(lambda: self.focus_front() if self._side_is_active else None)
        self.bar.tabCloseRequested.connect(lambda index: self._request_close(self.bar.tabData(index)))
        workspace.project_changed.connect(self._follow_project)
        workspace.buffer_moved.connect(self._follow_move)
        workspace.buffer_closed.connect(self._remove)
        workspace.buffers_changed.connect(self._follow_buffers)
        self.strip.chosen.connect(self._select)
        self.side.changed.connect(self._follow_side)
        self.side.cursor_moved.connect(self.changed)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._follow_focus)

    @property
    def current(self) -> EditorPage | None:
        """The page that commands act on."""
        return self._active_side or self.front

    @property
    def front(self) -> EditorPage | None:
        """The page of the current tab."""
        return self.pages.get(self.bar.tabData(self.bar.currentIndex()))

    @property
    def pages_in_sight(self) -> list[EditorPage]:
        """The pages whose source is shown."""
        pages = [None if self.shows_designer else self.front, self.side.source_page]
        return [page for page in pages if page]

    @property
    def _active_side(self) -> EditorPage | None:
        return self.side.source_page if self._side_is_active else None

    @property
    def current_work(self) -> WorkTab | None:
        return self._work_tabs.get(self.bar.tabData(self.bar.currentIndex()))

    @property
    def paths(self) -> list[str]:
        """The files that have a tab, from left to right."""
        return [key for key in self._keys if key in self.pages]

    @property
    def _keys(self) -> list[str]:
        """What each tab stands for: a file's path, or a work tab's key."""
        return [self.bar.tabData(index) for index in range(self.bar.count())]

    @property
    def visual(self) -> bool:
        """Whether commands act on a Tree or Form."""
        return self.shows_designer and not self._active_side

    @property
    def shows_designer(self) -> bool:
        """Whether the current tab shows Tree or Form."""
        return self.designer is not None and self._stack.currentWidget() is self.designer

    @property
    def visual_title(self) -> str:
        """The name of the current file's visual view: `Tree`, `Form`, or empty if it has none."""
        return self.designer.title_for(self.front.buffer.path) if self.designer and self.front else ""

    @property
    def shown_path(self) -> str:
        """The current page's file or, on the canvas, the selected agent's."""
        if self.designer and self.visual:
            return self.designer.path
        return self.current.buffer.path if self.current else ""

    @property
    def shown_buffers(self) -> list[Buffer]:
        """The buffers of the current page, and of the team that it draws."""
        if self._active_side:
            return [self._active_side.buffer]
        tabs = [self.current.buffer.path] if self.current else []
        designer = self.designer if self.visual else None
        return [
            buffer
            for path, buffer in self._workspace.buffers.items()
            if self._tab_of(path) in tabs or (designer and designer.draws(path))
        ]

    def attach(self, designer: VisualEditor) -> None:
        """Install the visual editor that all tabs share."""
        self.designer = designer
        self._stack.addWidget(designer)
        self._retitle()

    def present(self, path: str) -> None:
        """Show and focus a file. An agent whose team has a Tree is selected there, and needs no tab."""
        self.wanted.emit()
        self._activate_side(False)
        if self.designer and path not in self.pages and not (self.visual and self.designer.in_team(path)):
            tree_tab = self._tree_tab(path) if self.prefers_visual else None
            self.open(tree_tab or path)
        if self.designer and self.visual and path not in self.pages:
            self.designer.show_file(path)
            self.designer.setFocus()
        else:
            self.open(path).setFocus()

    def source(self, path: str = "") -> EditorPage:
        """Show a file as text: by default, the one that is shown."""
        path = path or self.shown_path
        if self._active_side and path == self.side.path:
            return self._active_side
        self.add(path).visual = False
        self._follow_buffers()
        return self.open(path)

    def choose_view(self, *, visual: bool) -> None:
        """Switch the current tab between its visual view and its source."""
        self.prefers_visual = visual
        self._activate_side(False)
        page = self.current if visual else self.source()
        assert page is not None
        page.visual = visual
        self._merge_trees()
        self._show_current()
        page.setFocus()

    def set_source_tabs(self, as_source: Sequence[str]) -> None:
        """Show these tabs as source, and all others as Tree or Form."""
        for path, page in self.pages.items():
            page.visual = path not in as_source
        self._retitle()

    def open(self, path: str) -> EditorPage:
        """Make a file's tab the current one, adding it if need be."""
        self.wanted.emit()
        self._activate_side(False)
        shown = self.front
        page = self.add(path)
        self.bar.setCurrentIndex(self._keys.index(path))
        self._merge_trees()
        self._show_current()
        if self.designer and self.visual and page is shown:
            self.designer.show_file(path)
        return page

    def add(self, path: str) -> EditorPage:
        """Give a file a tab, without showing it."""
        if path not in self.pages:
            page = self.pages[path] = EditorPage(self._workspace.open_buffer(path), self._actions)
            page.visual = self.prefers_visual
            page.editor.show_problems(self._workspace.problems_in(path))
            page.editor.cursorPositionChanged.connect(self.changed)
            self._stack.addWidget(page)
            index = self._insert_tab(path, f"Close {path}", lambda: self._request_close(page.buffer.path))
            self.bar.setTabToolTip(index, plain_tooltip(path))
            self._follow_buffers()
        return self.pages[path]

    def open_work(self, tab: WorkTab, title: str) -> None:
        """Make a work tab the current one, adding it if need be."""
        self.wanted.emit()
        self._activate_side(False)
        if tab.key not in self._corners:
            self._corners[tab.key] = QWidget()
            self._corners[tab.key].setLayout(tab.corner)
            self._header_row.addWidget(self._corners[tab.key])
            self._stack.addWidget(tab)
        if tab.key not in self._work_tabs:
            self._work_tabs[tab.key] = tab
            self._insert_tab(tab.key, "Close the tab", lambda: self.close_work(tab))
        self.set_work_title(tab, title)
        self.bar.setCurrentIndex(self._keys.index(tab.key))
        self._show_current()

    def set_work_title(self, tab: WorkTab, title: str) -> None:
        """Rename a work tab, if it is open."""
        if tab.key in self._work_tabs:
            index = self._keys.index(tab.key)
            self.bar.setTabText(index, plain_title(title))
            self.bar.setAccessibleTabName(index, title)
            self.strip.fit()

    def close_work(self, tab: WorkTab) -> None:
        """Take a work tab away. Its page is kept, and can be opened again."""
        if self._work_tabs.pop(tab.key, None):
            self.strip.remove(self._keys.index(tab.key))
            self.strip.fit()
            self._show_current()
            tab.closed.emit()

    async def close_current(self) -> None:
        if self._side_is_active:
            self.side.close_file()
        elif self.current_work:
            self.close_work(self.current_work)
        elif self.current:
            await self.close_files([self.current.buffer.path])

    async def close_all(self) -> None:
        for tab in list(self._work_tabs.values()):
            self.close_work(tab)
        self.side.close_file()
        await self.close_files(self.paths)

    def focus_front(self) -> None:
        """Give the keyboard focus to what the current tab shows."""
        self._activate_side(False)
        (self.current_work or self.front or self._stack.widget(0) or self).setFocus()

    def step(self, direction: int) -> None:
        """Go to the next tab (1) or the previous one (-1)."""
        self._select(self._keys[(self.bar.currentIndex() + direction) % self.bar.count()])

    async def close_files(self, paths: Sequence[str]) -> None:
        """Close these tabs and the buffers that belong to them, after asking about unsaved work."""
        if await self.ask_to_save(paths):
            for path in [path for path in self._workspace.buffers if self._tab_of(path) in paths]:
                self._close_file(path)
            if self.current:
                self.current.setFocus()

    def _close_file(self, path: str) -> None:
        """Close a file's tab, giving up any unsaved text. The split goes on showing the file, as it is on the disk."""
        page = self.side.page if path == self.side.path else None
        if page is None:
            self._workspace.close_buffer(path)
        elif not (page.buffer.unsaved or page.buffer.conflict):
            self._remove(path)
        else:
            place = line_and_column(page.editor.textCursor())
            previews = self.side.previews
            self._workspace.close_buffer(path)
            if not page.buffer.conflict:
                self.side.show_file(path, preview=previews).editor.go_to(*place)

    async def ask_to_save(self, paths: Sequence[str]) -> bool:
        """Ask about the unsaved files of these tabs. False when the user would rather go on editing."""
        buffers = self._workspace.buffers
        dirty = [buffer for path, buffer in buffers.items() if buffer.unsaved and self._tab_of(path) in paths]
        if not dirty:
            return True
        names = "\n".join(buffer.path for buffer in dirty[:10])
        if len(dirty) > 10:
            names += "\n…"
        answer = await choose(self, "Save your changes?", f"Not yet saved:\n{names}", "Save", "Don’t Save")
        return self._workspace.save(dirty) if answer == "Save" else answer is not None

    def _insert_tab(self, key: str, close_title: str, close: Callable[[], object]) -> int:
        """Add a tab after the current one, and return its index."""
        index = self.bar.insertTab(self.bar.currentIndex() + 1, "")
        self.bar.setTabData(index, key)
        button = Button(close_title, "icon", on_click=close)
        button.set_icon("close", "faint")
        button.setFixedSize(18, 18)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.bar.setTabButton(index, _RIGHT, button)
        return index

    def _paths_for_side(self) -> list[str]:
        return [*self.paths, self.designer.path] if self.designer and self.shows_designer else self.paths

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if new is not None and self.isAncestorOf(new):
            self._activate_side(self.side.page is not None and self.side.isAncestorOf(new))

    def _activate_side(self, active: bool) -> None:
        if active != self._side_is_active:
            self._side_is_active = active
            self.side.show_active(active)
            self.switched.emit()
            self.changed.emit()

    def _follow_side(self) -> None:
        is_split = self.side.page is not None
        if is_split and not self._is_split:
            self.side.header.setFixedHeight(self._header.sizeHint().height())
            self._halves.setSizes([6000, 4000] if self.shows_designer else [5000, 5000])  # only the ratio counts
        if is_split != self._is_split:
            self._is_split = is_split
            # A wide page is then squeezed. It would otherwise push the window off a small screen.
            self._tabbed.setMinimumWidth(_LEAST_BESIDE_SPLIT if is_split else 0)
            self.split_changed.emit(is_split)
        if not is_split and self._side_is_active:
            self.focus_front()
        self.switched.emit()
        self.changed.emit()

    def _select(self, key: str) -> None:
        if key in self._work_tabs:
            self.bar.setCurrentIndex(self._keys.index(key))
            self._work_tabs[key].setFocus()
        else:
            self.open(key).setFocus()

    def _team_folder(self, path: str) -> str | None:
        """The folder of the team that an agent's file belongs to. None for any other file."""
        node = self._workspace.project.node_at(path)
        return node.place.home if node else None

    def _tree_tab(self, path: str) -> str | None:
        """The tab that shows this file's team as a Tree, if there is one."""
        team = self._team_folder(path)
        if team is not None:
            for tab, page in self.pages.items():
                if page.visual and self._team_folder(tab) == team:
                    return tab
        return None

    def _merge_trees(self) -> None:
        """Leave each team one Tree tab, which takes over the unsaved work. A file in conflict stays, as source."""
        current = self.front
        teams = set()
        # The first page of a team stays: the current one, or else one without a conflict.
        for page in sorted(self.pages.values(), key=lambda page: (page is not current, bool(page.buffer.conflict))):
            team = self._team_folder(page.buffer.path) if self.designer and page.visual else None
            if team is None:
                continue
            if team not in teams:
                teams.add(team)
            elif page.buffer.conflict:
                page.visual = False
            else:
                self._remove(page.buffer.path)
        self._retitle()

    def _tab_of(self, path: str) -> str | None:
        """The tab that is responsible for a file's unsaved work: its own, or else its team's."""
        return path if path in self.pages else self._tree_tab(path)

    def _remove(self, path: str) -> None:
        page = self.pages.pop(path, None)
        if page:
            self.strip.remove(self._keys.index(path))
            self._stack.removeWidget(page)
            page.deleteLater()
            self._retitle()
            self._show_current()

    def _follow_move(self, path: str, to: str) -> None:
        if path in self.pages:
            self.pages[to] = self.pages.pop(path)
            index = self._keys.index(path)
            self.pages[to].editor.setAccessibleName(f"Source of {to}")
            self.bar.setTabData(index, to)
            self.bar.setTabToolTip(index, plain_tooltip(to))
            close = self.bar.tabButton(index, _RIGHT)
            if close:
                close.setAccessibleName(f"Close {to}")
                close.setToolTip(plain_tooltip(f"Close {to}"))

    def _request_close(self, key: str) -> None:
        if key in self._work_tabs:
            self.close_work(self._work_tabs[key])
        else:
            self._actions.spawn(self.close_files([key]))

    def _show_current(self) -> None:
        page = self.front
        title = self.visual_title
        designer = self.designer if page and page.visual and title else None
        work = self.current_work
        shown = work or designer or page or self._stack.widget(0)
        self._header.setVisible(bool(self.pages or self._work_tabs))
        show_only(self._corners[work.key] if work else None, self._corners.values())
        self._visual_button.set_title(title or "Tree")
        for button, chosen in ((self._visual_button, designer is not None), (self._source_button, designer is None)):
            button.setVisible(bool(title))
            button.setChecked(chosen)
        if shown is not None and (page is not self._shown or shown is not self._stack.currentWidget()):
            self._shown = page
            if page:
                page.setFocusProxy(designer or page.editor)
                if designer:
                    designer.show_file(page.buffer.path)
            had_focus = self._stack.isAncestorOf(self.window().focusWidget())
            self._stack.setCurrentWidget(shown)
            if had_focus:  # Qt would choose a conflict's first button, which the next space typed would press
                shown.setFocus()
            self.switched.emit()
            self.changed.emit()

    def _follow_buffers(self) -> None:
        self._retitle()
        QTimer.singleShot(0, self, self._show_unsaved)  # in the middle of a move, a file is in no team

    def _show_unsaved(self) -> None:
        """Give a tab to unsaved work that has none. A file in conflict gets one of its own."""
        for path, buffer in list(self._workspace.buffers.items()):
            if self.designer and buffer.unsaved and (buffer.conflict or not self._tab_of(path)):
                self.add(path)
        self._merge_trees()

    def _follow_project(self) -> None:
        for path, page in self.pages.items():
            page.editor.show_problems(self._workspace.problems_in(path))
        self._merge_trees()
        self._show_current()

    def _name_parts(self, path: str) -> tuple[str, ...]:
        """A tab's name, after the folders that can tell it from a namesake. A Tree is named after its team."""
        team_folder = self._team_folder(path) if self.designer and self.pages[path].visual else None
        if team_folder is None:
            return title_parts(path)
        *folders, team = PurePosixPath(team_folder).parts
        return (*folders, "Tree", team)

    def _retitle(self) -> None:
        """Update the tabs' titles."""
        titles = distinct_titles([self._name_parts(path) for path in self.paths])
        unsaved = {self._tab_of(path) for path, buffer in self._workspace.buffers.items() if buffer.dirty}
        tabs = [_TabTitle(path, title, dirty=path in unsaved) for path, title in zip(self.paths, titles, strict=True)]
        if tabs != self._shown_titles:
            self._show_titles(tabs)
        self.changed.emit()

    def _show_titles(self, tabs: list[_TabTitle]) -> None:
        self._shown_titles = tabs
        indexes = {key: index for index, key in enumerate(self._keys)}
        for tab in tabs:
            index = indexes[tab.path]
            self.bar.setTabText(index, plain_title(tab.text))
            self.bar.setAccessibleTabName(index, f"{tab.text}, not saved" if tab.dirty else tab.text)
            close = self.bar.tabButton(index, _RIGHT)
            if isinstance(close, Button):
                if tab.dirty:
                    close.set_icon("dot", "text")
                else:
                    close.set_icon("close", "faint")
        self.strip.fit()
