"""What the window remembers: its theme and panels, and each project's tabs and chat."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace
from PySide6.QtCore import QByteArray, QSize
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.project import home
from studio.project.text import save_bytes
from studio.ui.positions import line_and_column
from studio.ui.theme import Mode, theme

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

_PAUSE = 0.5
_FILE_LOCK = threading.Lock()
_PROJECTS_KEPT = 30
_TITLE_BAR = QSize(0, 32)
_ROOM_ABOVE = 480  # for the bars, and for a form or a chat that can be used


class OpenChat(msgspec.Struct):
    agent_id: str = ""
    chat_id: str | None = None  # None before its first message
    inputs: dict[str, Any] = {}
    draft: str = ""


class _Desk(msgspec.Struct):
    tabs: list[tuple[str, int, int]] = []  # path, line, column
    as_source: list[str] = []
    current: str = ""
    panel: str = ""
    agent: str = ""
    expanded: dict[str, bool] = {}
    chat: OpenChat = msgspec.field(default_factory=OpenChat)
    recalled: float = 0  # what was cut off before this time has been told of


class _State(msgspec.Struct):
    theme: Mode = "system"
    visual: bool = True  # agents open as Tree
    geometry: bytes = b""
    sizes: dict[str, int] = {}
    bottom_share: float | None = None
    hidden: list[str] = []
    projects: dict[str, _Desk] = {}


class Memory:
    """Stores the window's state as it changes, so that it outlives a crash."""

    def __init__(self, window: "MainWindow") -> None:
        self._window = window
        self._writing = asyncio.Lock()
        self._closed = False

    async def keep(self) -> None:
        """It looks now and then and writes in a thread, so a keystroke has nothing to do."""
        stored = None
        while True:
            await asyncio.sleep(_PAUSE)
            async with self._writing:
                if not self._closed and (state := _state_of(self._window)) != stored:
                    await asyncio.to_thread(_update, partial(_merged, stored := state))

    async def close(self) -> None:
        async with self._writing:
            self._closed = True
            _update(partial(_merged, _state_of(self._window)))


def remembered_theme() -> Mode:
    return _load().theme


def choose_theme(mode: Mode) -> None:
    theme.install(mode)
    _update(partial(replace, theme=mode))


def restore_frame(window: "MainWindow") -> None:
    state = _load()
    if not (state.geometry and window.restoreGeometry(QByteArray(state.geometry))):
        window.resize((window.screen().availableSize() - _TITLE_BAR).boundedTo(QSize(1440, 900)))
    window.bottom.share = state.bottom_share
    _arrange(window, state.sizes, state.hidden)
    window.editors.prefers_visual = state.visual


def reset(window: "MainWindow") -> None:
    _update(partial(replace, sizes={}, bottom_share=None))
    window.bottom.share, window.bottom.grown = None, False
    _arrange(window, {}, [])


def fit_bottom(window: "MainWindow") -> None:
    """It starts as low as a few Problems, grows for the other panels, and follows the window's height."""
    bottom, height = window.bottom, window.height()
    bottom.grown |= bottom.current != "problems"
    if bottom.share is not None:
        size = round(height * bottom.share)
    else:
        size = max(min(height * 2 // 5, height - _ROOM_ABOVE) if bottom.grown else 0, height // 5)
    _set_size(window, "bottom", size)


def keep_bottom(window: "MainWindow") -> None:
    window.bottom.share = window.splitters["bottom"].sizes()[1] / window.height()


def restore_content(window: "MainWindow") -> None:
    workspace = window.workspace
    with suppress(OSError):
        home.remember_project(workspace.root)
    desk = _load().projects.get(str(workspace.root))
    if desk is None:
        if workspace.current_agent is not None:
            with suppress(OSError, StudioError):
                window.editors.open(workspace.current_agent.path)
        return
    window.explorer.expanded.update(desk.expanded)
    window.explorer.show_rows()
    editors = window.editors
    # As source at first, or the first tab would be drawn as a tree for nothing.
    prefers_visual, editors.prefers_visual = editors.prefers_visual, False
    for path, line, column in desk.tabs:
        with suppress(OSError, StudioError):  # it has gone since
            editors.add(path).editor.go_to(line, column)
            editors.bar.moveTab(editors.paths.index(path), editors.bar.count() - 1)
    editors.prefers_visual = prefers_visual
    editors.draw_all_but(desk.as_source)
    if editors.paths:
        editors.open(desk.current if desk.current in editors.pages else editors.paths[0])
    if desk.panel in window.bottom.widgets:
        window.bottom.select(desk.panel)
    workspace.select_agent(desk.agent)
    window.desk.chat.restore(desk.chat)
    window.desk.chat.elsewhere.recall_cut_off(since=desk.recalled)


def _state_of(window: "MainWindow") -> _State:
    state, editors, agent = _State(), window.editors, window.workspace.current_agent
    state.visual = editors.prefers_visual
    state.geometry = bytes(window.saveGeometry().data())
    state.hidden = [name for name, panel in _panels(window).items() if panel.isHidden()]
    for name, panel in _panels(window).items():
        size = window.splitters[name].sizes()[window.splitters[name].indexOf(panel)]
        if size and name != "bottom":
            state.sizes[name] = size
    state.bottom_share = window.bottom.share
    if window.ready:
        state.projects[str(window.workspace.root)] = _Desk(
            [(path, *line_and_column(editors.pages[path].editor.textCursor())) for path in editors.paths],
            [path for path, page in editors.pages.items() if not page.visual],
            editors.current.buffer.path if editors.current else "",
            window.bottom.current,
            agent.id if agent else "",
            dict(window.explorer.expanded),
            window.desk.chat.memo(),
            window.desk.chat.elsewhere.recalled,
        )
    return state


def _merged(own: _State, stored: _State) -> _State:
    """One window's state, with what only the file knows."""
    others = [(root, desk) for root, desk in stored.projects.items() if root not in own.projects]
    projects = dict([*others, *own.projects.items()][-_PROJECTS_KEPT:])
    return replace(own, theme=stored.theme, sizes=stored.sizes | own.sizes, projects=projects)


def _panels(window: "MainWindow") -> dict[str, QWidget]:
    return {"explorer": window.explorer, "side": window.side, "bottom": window.bottom}


def _arrange(window: "MainWindow", sizes: dict[str, int], hidden: list[str]) -> None:
    usual = {
        "explorer": min(250, window.width() * 17 // 100),
        "side": min(430, window.width() * 27 // 100),
    }
    for name, panel in _panels(window).items():
        panel.setVisible(name not in hidden)
    for name, size in usual.items():
        _set_size(window, name, sizes.get(name, size))
    fit_bottom(window)


def _set_size(window: "MainWindow", name: str, size: int) -> None:
    splitter = window.splitters[name]
    # The other half stretches to whatever is left.
    rest = max(1, sum(splitter.sizes()) - size) if window.isVisible() else 1
    splitter.setSizes([size, rest] if splitter.indexOf(_panels(window)[name]) == 0 else [rest, size])


def _load() -> _State:
    try:
        return msgspec.json.decode((home.data_folder() / "window.json").read_bytes(), type=_State)
    except (OSError, msgspec.DecodeError):
        return _State()


def _update(change: Callable[[_State], _State]) -> None:
    # A layout that cannot be kept must not keep the window from closing.
    with _FILE_LOCK, suppress(OSError, UnicodeError):
        home.data_folder().mkdir(parents=True, exist_ok=True)
        save_bytes(home.data_folder() / "window.json", msgspec.json.encode(change(_load())))
