"""What the window remembers: its theme and panels, and each project's tabs and chat."""

import asyncio
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace
from PySide6.QtCore import QByteArray, QSize
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.ui.chat.open_chat import AnswerDraft, OpenChat
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.panel import Explorer
from studio.ui.services.docks import Docks
from studio.ui.theme import Mode, theme
from studio.ui.widgets.positions import line_and_column
from studio.util import user_state
from studio.util.atomic import write_atomically

if TYPE_CHECKING:
    from studio.ui.chat.panel import ChatPanel

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_FILE_LOCK = threading.Lock()
_MAX_PROJECTS = 30
_TITLE_BAR = QSize(0, 32)


class _TabState(NamedTuple):
    path: str
    line: int
    column: int


class _ProjectState(msgspec.Struct):
    tabs: list[_TabState] = []
    as_source: list[str] = []
    current: str = ""
    split: str = ""  # the file beside the tabs
    split_previews: bool = False
    panel: str = ""
    agent: str = ""
    expanded: dict[str, bool] = {}
    chat: OpenChat = msgspec.field(default_factory=OpenChat)
    answers: dict[str, AnswerDraft] = {}  # by question
    recalled: float = 0  # the user has been notified of the turns interrupted before this time


class _State(msgspec.Struct):
    """The contents of window.json."""

    theme: Mode = "system"
    text_step: int = 0
    visual: bool = True  # agents open as Tree
    geometry: bytes = b""
    sizes: dict[str, int] = {}
    bottom_share: float | None = None
    hidden: list[str] = []
    projects: dict[str, _ProjectState] = {}


class WindowSession:
    """Stores the window's state as it changes, so that it outlives a crash, and restores it at the next start."""

    def __init__(
        self, frame: QWidget, workspace: Workspace, docks: Docks, editors: EditorTabs, explorer: Explorer
    ) -> None:
        self._frame = frame
        self._workspace = workspace
        self._docks = docks
        self._editors = editors
        self._explorer = explorer
        self._chat: ChatPanel | None = None  # from `restore_project` on
        self._writing = asyncio.Lock()
        self._closed = False

    def restore_frame(self) -> None:
        """Restore the window's size and the layout of its panels."""
        state = _load()
        restored = state.geometry and self._frame.restoreGeometry(QByteArray(state.geometry))
        if not restored:
            available = self._frame.screen().availableSize() - _TITLE_BAR
            self._frame.resize(available.boundedTo(QSize(1440, 900)))
        self._docks.bottom.share = state.bottom_share
        self._docks.arrange(state.sizes, state.hidden)
        self._editors.prefers_visual = state.visual
        theme.set_text_step(state.text_step)

    def restore_panel(self) -> None:
        """Select the bottom panel that the project last had."""
        stored = _load().projects.get(str(self._workspace.root))
        if stored is not None and stored.panel in self._docks.bottom.widgets:
            self._docks.bottom.select(stored.panel)

    def restore_project(self, chat: "ChatPanel") -> None:
        """Bring back the project's tabs and chat. A project that is new here opens on its main agent."""
        workspace = self._workspace
        try:
            user_state.remember_project(workspace.root)
        except OSError as error:
            _log.info("Could not update the recent projects: %s", error)
        stored = _load().projects.get(str(workspace.root))
        if stored is not None:
            self._explorer.expanded.update(stored.expanded)
            self._explorer.show_rows()
            self._restore_tabs(stored)
            workspace.select_agent(stored.agent)
            chat.transcript.drafts.restore(stored.answers)
            chat.restore(stored.chat)
            chat.notifications.recall_cut_off(since=stored.recalled)
        elif workspace.current_agent is not None:
            try:
                self._editors.open(workspace.current_agent.path)
            except (OSError, StudioError) as error:
                _log.debug("Did not open the main agent: %s", type(error).__name__)
        self._chat = chat

    def reset_layout(self) -> None:
        _update(partial(replace, sizes={}, bottom_share=None))
        self._docks.reset()

    async def autosave(self) -> None:
        """Store each change until cancelled. It polls and writes in a thread, so a keystroke has nothing to do."""
        stored = None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            async with self._writing:
                state = self._state()
                if not self._closed and state != stored:
                    stored = state
                    await asyncio.to_thread(_update, partial(_merged, state))

    async def close(self) -> None:
        async with self._writing:
            self._closed = True
            _update(partial(_merged, self._state()))

    def _restore_tabs(self, stored: _ProjectState) -> None:
        editors = self._editors
        prefers_visual = editors.prefers_visual
        editors.prefers_visual = False  # or the first tab would be drawn as a tree for nothing
        for path, line, column in stored.tabs:
            try:
                editors.add(path).editor.go_to(line, column)
            except (OSError, StudioError) as error:
                _log.debug("Did not restore the tab of %s: %s", path, type(error).__name__)
            else:
                editors.bar.moveTab(editors.paths.index(path), editors.bar.count() - 1)
        editors.prefers_visual = prefers_visual
        editors.set_source_tabs(stored.as_source)
        if editors.paths:
            editors.open(stored.current if stored.current in editors.pages else editors.paths[0])
        if stored.split:
            try:
                editors.side.show_file(stored.split, preview=stored.split_previews)
            except (OSError, StudioError) as error:
                _log.debug("Did not restore the split of %s: %s", stored.split, type(error).__name__)

    def _state(self) -> _State:
        state = _State(
            text_step=theme.text_step,
            visual=self._editors.prefers_visual,
            geometry=bytes(self._frame.saveGeometry().data()),
            sizes=self._docks.widths(),
            bottom_share=self._docks.bottom.share,
            hidden=self._docks.hidden(),
        )
        if self._chat is not None:
            state.projects[str(self._workspace.root)] = self._project_state(self._chat)
        return state

    def _project_state(self, chat: "ChatPanel") -> _ProjectState:
        editors = self._editors
        agent = self._workspace.current_agent
        tabs = []
        for path in editors.paths:
            line, column = line_and_column(editors.pages[path].editor.textCursor())
            tabs.append(_TabState(path, line, column))
        return _ProjectState(
            tabs=tabs,
            as_source=[path for path, page in editors.pages.items() if not page.visual],
            current=editors.front.buffer.path if editors.front else "",
            split=editors.side.path,
            split_previews=editors.side.previews,
            panel=self._docks.bottom.current,
            agent=agent.id if agent else "",
            expanded=dict(self._explorer.expanded),
            chat=chat.remembered(),
            answers=chat.transcript.drafts.remembered(),
            recalled=chat.notifications.recalled,
        )


def remembered_theme() -> Mode:
    return _load().theme


def choose_theme(mode: Mode) -> None:
    theme.install(mode)
    _update(partial(replace, theme=mode))


def _merged(own: _State, stored: _State) -> _State:
    """Merge one window's state into the stored one, which also has the theme and the other projects."""
    others = [(root, project) for root, project in stored.projects.items() if root not in own.projects]
    projects = dict([*others, *own.projects.items()][-_MAX_PROJECTS:])
    return replace(own, theme=stored.theme, sizes=stored.sizes | own.sizes, projects=projects)


def _load() -> _State:
    try:
        return msgspec.json.decode((user_state.data_folder() / "window.json").read_bytes(), type=_State)
    except (OSError, msgspec.DecodeError) as error:
        _log.debug("Using the default layout, as window.json was not read: %s", error)
        return _State()


def _update(change: Callable[[_State], _State]) -> None:
    """Read window.json, apply a change, and write it back."""
    with _FILE_LOCK:
        try:
            user_state.data_folder().mkdir(parents=True, exist_ok=True)
            write_atomically(user_state.data_folder() / "window.json", msgspec.json.encode(change(_load())))
        except (OSError, UnicodeError) as error:  # the window must still be able to close
            _log.info("Could not store the window's layout: %s", error)
