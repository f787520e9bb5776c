"""The open files, a tab each. The agents of a team can share one."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from studio.analysis.workspace.buffer import Buffer
from studio.analysis.workspace.workspace import Workspace
from studio.ui.editor.page import EditorPage
from studio.ui.editor.tab_strip import TabStrip
from studio.ui.services.actions import Actions
from studio.ui.widgets import Button, Frame, choose, column, plain_title, plain_tooltip, row

_RIGHT = QTabBar.ButtonPosition.RightSide


class VisualEditor(Frame):
    """What a tab can show in place of a file's source. The canvas provides it."""

    path = ""  # the file that it shows

    @abstractmethod
    def title_for(self, path: str) -> str:
        """The name of its view of a file, or "" if it has none."""

    @abstractmethod
    def in_team(self, path: str) -> bool:
        """Whether the file is an agent of the team that is shown."""

    @abstractmethod
    def draws(self, path: str) -> bool:
        """Whether the file can be edited in what is shown."""

    @abstractmethod
    def show_file(self, path: str) -> None: ...


class EditorTabs(Frame):
    changed = Signal()  # the current page, its cursor or its state
    switched = Signal()

    def __init__(self, workspace: Workspace, actions: Actions, empty: QWidget) -> None:
        super().__init__("page")
        self._workspace, self._actions = workspace, actions
        self.pages: dict[str, EditorPage] = {}
        self.strip = TabStrip()
        self.bar = self.strip.bar
        self.designer: VisualEditor | None = None  # one for all tabs, from when the project has been read
        self.prefers_visual = True  # the latest choice between Tree and Source, which new tabs follow
        self._visual_button = Button("Tree", "flat", on_click=lambda: self.choose_view(visual=True))
        self._source_button = Button("Source", "flat", on_click=lambda: self.choose_view(visual=False))
        for button in (self._visual_button, self._source_button):
            button.setCheckable(True)
        strip = row(self.strip, self._visual_button, self._source_button, margins=(4, 0, 8, 0), spacing=4)
        strip.setStretchFactor(self.strip, 1)
        self._header = Frame("strip", strip)
        self._stack = QStackedWidget()
        self._shown: EditorPage | None = None
        self._titled: list[tuple[str, str, bool]] = []  # each tab as last shown; laying the bar out again is slow
        self._stack.addWidget(empty)
        self.setLayout(column(self._header, self._stack))
        self._header.hide()
        self.bar.currentChanged.connect(self._show_current)
        self.bar.tabCloseRequested.connect(lambda index: self._request_close(self.bar.tabData(index)))
        workspace.project_changed.connect(self._follow_project)
        workspace.buffer_moved.connect(self._follow_move)
        workspace.buffer_closed.connect(self._remove)
        workspace.buffers_changed.connect(self._follow_buffers)
        self.strip.chosen.connect(lambda path: self.open(path).setFocus())

    @property
    def current(self) -> EditorPage | None:
        return self.pages.get(self.bar.tabData(self.bar.currentIndex()))

    @property
    def paths(self) -> list[str]:
        return [self.bar.tabData(index) for index in range(self.bar.count())]

    @property
    def visual(self) -> bool:
        """Whether the current tab shows Tree or Form."""
        return self.designer is not None and self._stack.currentWidget() is self.designer

    @property
    def visual_title(self) -> str:
        """`Tree` or `Form`; empty where the current file has only its source."""
        return self.designer.title_for(self.current.buffer.path) if self.designer and self.current else ""

    @property
    def shown_path(self) -> str:
        """The current tab's file or, on the canvas, the selected agent's."""
        if self.designer and self.visual:
            return self.designer.path
        return self.current.buffer.path if self.current else ""

    @property
    def shown_buffers(self) -> list[Buffer]:
        """The current tab's, and those of the team that it draws."""
        tabs = [self.current.buffer.path] if self.current else []
        drawn = self.designer.draws if self.designer and self.visual else lambda path: False
        return [it for path, it in self._workspace.buffers.items() if self._tab_of(path) in tabs or drawn(path)]

    def attach(self, designer: VisualEditor) -> None:
        self.designer = designer
        self._stack.addWidget(designer)
        self._retitle()

    def present(self, path: str) -> None:
        """Show and focus a file. An agent whose team has a Tree is selected there, and needs no tab."""
        if self.designer and path not in self.pages and not (self.visual and self.designer.in_team(path)):
            self.open(next(iter(self._trees(path)), path) if self.prefers_visual else path)
        if self.designer and self.visual and path not in self.pages:
            self.designer.show_file(path)
            self.designer.setFocus()
        else:
            self.open(path).setFocus()

    def source(self, path: str = "") -> EditorPage:
        """Show a file as text: by default, the one that is shown."""
        path = path or self.shown_path
        self.add(path).visual = False
        self._follow_buffers()
        return self.open(path)

    def choose_view(self, *, visual: bool) -> None:
        self.prefers_visual = visual
        page = self.current if visual else self.source()
        assert page is not None
        page.visual = visual
        self._merge_trees()
        self._show_current()
        page.setFocus()

    def draw_all_but(self, as_source: Sequence[str]) -> None:
        for path, page in self.pages.items():
            page.visual = path not in as_source
        self._retitle()

    def open(self, path: str) -> EditorPage:
        shown, page = self.current, self.add(path)
        self.bar.setCurrentIndex(self.paths.index(path))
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
            index = self.bar.insertTab(self.bar.currentIndex() + 1, "")
            self.bar.setTabData(index, path)
            self.bar.setTabToolTip(index, plain_tooltip(path))
            close = Button(
                f"Close {path}", "icon", icon="close", on_click=lambda: self._request_close(page.buffer.path)
            )
            close.setFixedSize(18, 18)
            close.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self.bar.setTabButton(index, _RIGHT, close)
            self._follow_buffers()
        return self.pages[path]

    def step(self, direction: int) -> None:
        self.open(self.paths[(self.bar.currentIndex() + direction) % self.bar.count()]).setFocus()

    async def close_files(self, paths: Sequence[str]) -> None:
        if await self.ask_to_save(paths):
            for path in [path for path in self._workspace.buffers if self._tab_of(path) in paths]:
                self._workspace.close_buffer(path)
            if self.current:
                self.current.setFocus()

    async def ask_to_save(self, paths: Sequence[str]) -> bool:
        """Ask about the unsaved files of these tabs. False when the user would rather go on editing."""
        dirty = [it for path, it in self._workspace.buffers.items() if it.unsaved and self._tab_of(path) in paths]
        if not dirty:
            return True
        names = "\n".join(buffer.path for buffer in dirty[:10]) + "\n…" * (len(dirty) > 10)
        answer = await choose(self, "Save your changes?", f"Not yet saved:\n{names}", "Save", "Don’t Save")
        return self._workspace.save(dirty) if answer == "Save" else answer is not None

    def _trees(self, path: str) -> list[str]:
        """The tabs that show this file's team as a Tree."""
        node_at = self._workspace.project.node_at
        home = node.place.home if (node := node_at(path)) else None
        return [
            tab for tab, page in self.pages.items() if page.visual and (it := node_at(tab)) and it.place.home == home
        ]

    def _merge_trees(self) -> None:
        """A team has one Tree, which takes over the unsaved work. A file in conflict keeps its tab, as source."""
        homes, current = set(), self.current
        for page in sorted(self.pages.values(), key=lambda page: (page is not current, bool(page.buffer.conflict))):
            if self.designer and page.visual and (node := self._workspace.project.node_at(page.buffer.path)):
                if node.place.home not in homes:
                    homes.add(node.place.home)
                elif page.buffer.conflict:
                    page.visual = False
                else:
                    self._remove(page.buffer.path)
        self._retitle()

    def _tab_of(self, path: str) -> str | None:
        """The tab that answers for a file's unsaved work: its own, or else its team's."""
        return path if path in self.pages else next(iter(self._trees(path)), None)

    def _remove(self, path: str) -> None:
        if page := self.pages.pop(path, None):
            self.strip.remove(self.paths.index(path))
            self._stack.removeWidget(page)
            page.deleteLater()
            self._retitle()
            self._show_current()

    def _follow_move(self, path: str, to: str) -> None:
        if path in self.pages:
            self.pages[to], index = self.pages.pop(path), self.paths.index(path)
            self.pages[to].editor.setAccessibleName(f"Source of {to}")
            self.bar.setTabData(index, to)
            self.bar.setTabToolTip(index, plain_tooltip(to))
            if close := self.bar.tabButton(index, _RIGHT):
                close.setAccessibleName(f"Close {to}")
                close.setToolTip(plain_tooltip(f"Close {to}"))

    def _request_close(self, path: str) -> None:
        self._actions.spawn(self.close_files([path]))

    def _show_current(self) -> None:
        page, title = self.current, self.visual_title
        designer = self.designer if page and page.visual and title else None
        shown = designer or page or self._stack.widget(0)
        self._header.setVisible(bool(self.pages))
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
        """Unsaved work always has a tab, and a conflict has one of its own."""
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
        """A Tree is named after its team. The last part is the name, and the others tell namesakes apart."""
        node = self._workspace.project.node_at(path) if self.designer and self.pages[path].visual else None
        if node is None:
            return _title_parts(path)
        *folders, team = PurePosixPath(node.place.home).parts
        return (*folders, "Tree", team)

    def _retitle(self) -> None:
        titles = [self._name_parts(path) for path in self.paths]
        uses = Counter(parts[-1] for parts in titles)
        unsaved = {self._tab_of(path) for path, buffer in self._workspace.buffers.items() if buffer.dirty}
        tabs = []
        for path, parts in zip(self.paths, titles, strict=True):
            title = parts[-1]
            if uses[title] > 1:
                others = [other for other in titles if other is not parts and other[-1] == title]
                own = [folder for folder in parts[:-1] if not all(folder in other[:-1] for other in others)]
                title += f" · {own[-1]}" if own else ""
            tabs.append((path, title, path in unsaved))
        if tabs != self._titled:
            self._show_titles(tabs)
        self.changed.emit()

    def _show_titles(self, tabs: list[tuple[str, str, bool]]) -> None:
        self._titled = tabs
        for index, (_, title, dirty) in enumerate(tabs):
            self.bar.setTabText(index, plain_title(title))
            self.bar.setAccessibleTabName(index, title + ", not saved" * dirty)
            if isinstance(close := self.bar.tabButton(index, _RIGHT), Button):
                close.set_icon(*(("dot", "text") if dirty else ("close", "faint")))
        self.strip.fit()


def _title_parts(path: str) -> tuple[str, ...]:
    """A tab is named as the Explorer names its file: an agent by its name."""
    file = PurePosixPath(path)
    if file.name in ("agent.yaml", "agent.yml", "SKILL.md") and file.parent.name:
        return file.parent.parts
    return (*file.parent.parts, file.stem) if file.parent.name == "Subagents" else file.parts
