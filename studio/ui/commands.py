"""The window's own actions, and what the palette offers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QLineEdit, QPlainTextEdit, QTextEdit, QWidget

from studio.project import home
from studio.ui import creating, layout
from studio.ui.actions import Action
from studio.ui.editor.page import EditorPage
from studio.ui.editor.typing_aids import COMMENT_MARKS
from studio.ui.palette import best_matches
from studio.ui.rows import Row
from studio.ui.theme import Mode, theme
from studio.ui.undoing import Undoing
from studio.ui.widgets import plain_title

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

_THEMES: dict[Mode, str] = {"system": "Follow the System", "light": "Light", "dark": "Dark"}


def register(window: "MainWindow") -> None:
    for group in (_file, _edit, _view, _go, _project):
        group(window)


def register_panel(window: "MainWindow", id: str, title: str) -> None:
    def focus() -> None:
        window.show_panel(id)
        _focus_within(window.bottom.widgets[id])

    keys = "Ctrl+Shift+M" if id == "problems" else ""
    window.actions.add(Action(f"view.{id}", f"Show {title}", focus, "View", keys, group="panels"))


def search(window: "MainWindow", query: str) -> list[Row]:
    if query.startswith(":"):
        page, (line, _, column) = window.editors.current, query[1:].strip().partition(":")
        if page is None:
            return []
        last = page.editor.blockCount()
        if not (line.isdecimal() and len(line) < 10):
            return [Row(page.setFocus, f"Type a line number, from 1 to {last:,}", tone="muted")]
        place = min(max(int(line), 1), last), int(column[:9]) if column.isdecimal() else 1
        return [Row(partial(window.open_location, page.buffer.path, *place), f"Go to line {place[0]}", "file")]
    rows = []
    if not query.startswith(">"):
        for node in window.explorer.places():
            go = partial(window.open_location, node.path, node.line)
            rows.append(Row(go, node.title, node.icon, node.color, detail=node.path))
    for action in window.actions:
        if action.available:
            run, where = partial(window.actions.trigger, action.id), action.menu.rpartition("/")[2]
            rows.append(Row(run, action.text, "command", detail=where, chip=action.keys_text))
    for root in _other_projects(window):
        rows.append(Row(partial(_open_recent, window, root), f"Open Recent: {root.name}", "history", detail=str(root)))
    return best_matches(query.removeprefix(">"), rows)


def _file(window: "MainWindow") -> None:
    actions, editors, workspace = window.actions, window.editors, window.workspace
    add = _adder(window, "File")
    add("file.new_project", "New Project…", partial(creating.new_project, window), "Ctrl+Shift+N")
    add("file.open", "Open Project…", partial(creating.open_project, window), "Ctrl+O")
    recent = actions.menu("File/Open Recent")

    def list_recent() -> None:
        recent.clear()
        for root in _other_projects(window):
            recent.addAction(plain_title(str(root)), partial(_open_recent, window, root))
        if recent.isEmpty():
            recent.addAction("No other project yet").setEnabled(False)

    recent.aboutToShow.connect(list_recent)
    add = _adder(window, "File", "save", lambda: editors.current is not None)
    add("file.save", "Save", lambda: workspace.save(editors.shown_buffers), "Ctrl+S")
    add("file.save_all", "Save All", workspace.save_all, "Ctrl+Shift+S")
    add("file.close", "Close Tab", lambda: editors.close_files([_page(window).buffer.path]), "Ctrl+W")
    add("file.close_all", "Close All Tabs", lambda: editors.close_files(editors.paths), "Ctrl+Shift+W")
    _adder(window, "File", "quit")("file.quit", "Quit", window.leave, "Ctrl+Q")


def _other_projects(window: "MainWindow") -> list[Path]:
    return [root for root in home.recent_projects() if root != window.workspace.root]


def _open_recent(window: "MainWindow", root: Path) -> None:
    window.actions.spawn(window.leave(root))


def _edit(window: "MainWindow") -> None:
    def in_text_field(method: str) -> None:
        """A focused field takes these keys itself; this serves the menu and the palette."""
        field = window.focusWidget()
        if isinstance(field, QLineEdit | QPlainTextEdit | QTextEdit):
            getattr(field, method)()

    Undoing(window)
    for method, title, keys in (
        ("cut", "Cut", "Ctrl+X"),
        ("copy", "Copy", "Ctrl+C"),
        ("paste", "Paste", "Ctrl+V"),
        ("selectAll", "Select All", "Ctrl+A"),
    ):
        _adder(window, "Edit", "clipboard")(f"edit.{method}", title, partial(in_text_field, method), keys)
    add = _adder(window, "Edit", "find", lambda: window.editors.current is not None)
    add("edit.find", "Find…", lambda: window.editors.source().find_bar.begin(replace=False), "Ctrl+F")
    add("edit.replace", "Replace…", lambda: window.editors.source().find_bar.begin(replace=True), "Ctrl+H | Ctrl+Alt+F")
    add("edit.find_next", "Find Next", lambda: window.editors.source().find_bar.step(1), "F3")
    add("edit.find_previous", "Find Previous", lambda: window.editors.source().find_bar.step(-1), "Shift+F3")
    add = _adder(window, "Edit", "find", lambda: window.ready)
    add("edit.search", "Search the Project…", lambda: window.search.begin(), "Ctrl+Shift+F")
    add = _adder(
        window, "Edit", "lines", lambda: _shows_source(window) and _page(window).buffer.language in COMMENT_MARKS
    )
    add("edit.comment", "Toggle Comment", lambda: _page(window).editor.toggle_comment(), "Ctrl+/")


def _view(window: "MainWindow") -> None:
    for mode, title in _THEMES.items():
        chosen = partial(lambda mode: theme.mode == mode, mode)
        window.actions.add(
            Action(f"view.theme_{mode}", title, partial(layout.choose_theme, mode), "View/Theme", checked=chosen)
        )

    window.actions.add(
        Action(
            "view.wrap",
            "Wrap Long Lines",
            lambda: _page(window).editor.toggle_wrap(),
            "View",
            "Alt+Z",
            enabled=lambda: _shows_source(window),
            checked=lambda: window.editors.current is not None and _page(window).editor.wraps,
        )
    )

    def toggle(id: str, title: str, panel: QWidget, keys: str) -> None:
        def run() -> None:
            panel.setVisible(panel.isHidden())

        window.actions.add(Action(id, title, run, "View", keys, checked=lambda: not panel.isHidden(), group="frame"))

    toggle("view.toggle_explorer", "Explorer", window.explorer, "Ctrl+B")
    toggle("view.toggle_side", "Chat", window.side, "Ctrl+Alt+B")
    toggle("view.toggle_bottom", "Bottom Panel", window.bottom, "Ctrl+J")
    _adder(window, "View", "frame")("view.reset", "Reset the Layout", partial(layout.reset, window))


def _go(window: "MainWindow") -> None:
    def focus_explorer() -> None:
        window.show_panel("explorer")
        window.explorer.tree.setFocus()

    add = _adder(window, "Go")
    add("go.anything", "Go to Anything…", window.finder.begin, "Ctrl+P")
    add("go.command", "Command Palette…", partial(window.finder.begin, ">"), "Ctrl+Shift+P")
    add("go.explorer", "Go to Explorer", focus_explorer, "Ctrl+Shift+E")
    add("go.next_panel", "Next Panel", partial(_step_panel, window, 1), "F6")
    add("go.previous_panel", "Previous Panel", partial(_step_panel, window, -1), "Shift+F6")
    add = _adder(window, "Go", "tabs", lambda: window.editors.current is not None)
    add("go.line", "Go to Line…", partial(window.finder.begin, ":"), "Ctrl+G")
    add("go.next_tab", "Next Tab", partial(window.editors.step, 1), "Ctrl+PgDown | Ctrl+Tab")
    add("go.previous_tab", "Previous Tab", partial(window.editors.step, -1), "Ctrl+PgUp | Ctrl+Shift+Tab")
    add = _adder(window, "Go", "problems", lambda: bool(window.workspace.problems))
    add("go.next_problem", "Next Problem", partial(window.problems.step, 1), "F8")
    add("go.previous_problem", "Previous Problem", partial(window.problems.step, -1), "Shift+F8")


def _project(window: "MainWindow") -> None:
    async def validate() -> None:
        await window.workspace.rescan()
        window.show_panel("problems")

    add = _adder(window, "Project", "new", lambda: window.ready)
    add_to_agent = _adder(window, "Project", "new", lambda: window.ready and window.workspace.current_agent is not None)
    add_to_agent("project.new_sub_agent", "New Sub-Agent…", partial(creating.new_sub_agent, window), "Ctrl+N")
    add("project.new_agent", "New Agent…", partial(creating.new_agent, window))
    add("project.new_skill", "New Skill…", partial(creating.new_skill, window))
    add("project.new_flow", "New Flow…", partial(creating.new_flow, window))
    add_to_agent("project.new_reference", "New Reference…", partial(creating.new_reference, window))
    add_to_agent("project.new_test", "New Test…", partial(creating.new_test, window))
    add("project.new_file", "New File…", partial(creating.new_file, window))
    add = _adder(window, "Project", "check", lambda: window.ready)
    add("project.validate", "Validate", validate, "F7")
    add = _adder(window, "Project", "check", lambda: window.ready and not window.problems.installing)
    add("project.environment", "Install Requirements", partial(_install, window))


def _install(window: "MainWindow") -> None:
    window.show_panel("problems")
    window.problems.install()


def _adder(
    window: "MainWindow", menu: str, group: str = "", enabled: Callable[[], bool] | None = None
) -> Callable[..., None]:
    def add(id: str, title: str, run: Callable[[], object], shortcut: str = "") -> None:
        window.actions.add(Action(id, title, run, menu, shortcut, enabled, group=group))

    return add


def _shows_source(window: "MainWindow") -> bool:
    return window.editors.current is not None and not window.editors.visual


def _page(window: "MainWindow") -> EditorPage:
    assert window.editors.current is not None
    return window.editors.current


def _step_panel(window: "MainWindow", direction: int) -> None:
    editor = (window.editors.designer if window.editors.visual else window.editors.current) or window.editors
    panels = [panel for panel in (window.explorer, editor, window.side, window.bottom) if panel.isVisible()]
    focus = QApplication.focusWidget()
    here = next((number for number, panel in enumerate(panels) if focus and panel.isAncestorOf(focus)), -1)
    _focus_within(panels[(here + direction) % len(panels)])


def _focus_within(panel: QWidget) -> None:
    """The panel's own choice, else the largest of its parts that takes keys."""
    parts = [part for part in panel.findChildren(QWidget) if part.isVisible() and part.focusPolicy().value & 1]
    chosen = panel.focusProxy()
    if chosen is None or not chosen.isVisible() or not (chosen.focusProxy() or chosen.focusPolicy().value):
        chosen = max(parts, key=lambda part: part.width() * part.height(), default=panel)
    chosen.setFocus()
