import asyncio

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QLineEdit, QPlainTextEdit, QTabBar

from studio.ui.app import show_windows
from studio.ui.shell.session import remembered_theme
from studio.ui.shell.window import MainWindow
from studio.ui.theme import theme
from studio.ui.widgets import Label
from studio.util import user_state
from tests.support.files import write_files
from tests.support.ui import (
    DESK,
    FLOWS,
    RETURNS,
    SMALL_PROJECT,
    click,
    click_row,
    dialog,
    finish,
    press,
    shown_dialog,
    type_text,
    wait_until,
)


def rows(window):
    return {row.title: row for row in window.explorer.tree.rows}


def test_the_explorer_shows_routes_muted_and_linked_agents(window):
    shown = rows(window)
    assert [shown[name].chip for name in ("returns", "gifts", "courier")] == ["task", "off", "linked"]
    assert {"store", "desk", "References", "Skills", "Flows", "studio.yaml"} <= shown.keys()
    assert shown["gifts"].accessible_text() == "gifts, agent, off, level 3"
    click_row(window.explorer.tree, "courier")
    assert window.editors.current.buffer.path == "post/AI/Agents/courier/agent.yaml"


def test_the_explorer_is_navigated_by_keyboard(window):
    press(window, "Ctrl+Shift+E")
    for key in ("Home", "Left"):
        press(window, key)
    top = window.explorer.tree.current
    assert top.expanded is False
    for key in ("Right", "Right", "Return"):
        press(window, key)
    assert window.editors.current.buffer.path.startswith(f"{top.title}/AI/Agents/")
    assert window.editors.current.editor.hasFocus()


def test_problems_follow_typing_and_lead_to_their_line(window, root):
    before = (root / RETURNS).read_bytes()
    window.navigator.open_location(RETURNS, 4, 99)
    type_text(window, "z")
    (problem,) = wait_until(lambda: window.workspace.problems)
    assert (root / RETURNS).read_bytes() == before
    assert [rows(window)[name].errors for name in ("store", "desk", "returns", "gifts")] == [1, 1, 1, 0]
    assert window.status_bar.errors.text() == "1 error"
    assert [extent.selectedText() for _, extent in window.editors.current.editor.marks] == ["findOrderz"]

    window.navigator.open_location(FLOWS)
    click_row(window.problems.list, window.problems.list.rows[0].title)
    assert window.editors.current.buffer.path == problem.path == RETURNS
    assert window.status_bar.position.text() == "Line 4, column 5"
    press(window, "Ctrl+Z")
    wait_until(lambda: not window.workspace.problems)
    assert window.problems.empty.isVisible()


def test_a_missing_sub_agent_shows_in_the_tree(window, root):
    (root / RETURNS).unlink()
    press(window, "F7")
    wait_until(lambda: rows(window)["returns"].chip == "missing")
    click_row(window.explorer.tree, "returns")
    assert window.editors.current.buffer.path == DESK
    assert window.editors.current.editor.textCursor().blockNumber() == 4


@pytest.mark.parametrize(("query", "path", "line"), [("retu", RETURNS, 1), ("fndord", FLOWS, 1), (":3", DESK, 3)])
def test_go_to_anything(window, query, path, line):
    press(window, "Ctrl+P")
    type_text(window, query + "\n")
    editor = window.editors.current.editor
    assert editor.buffer.path == path
    assert editor.textCursor().blockNumber() + 1 == line
    assert editor.hasFocus()
    assert window.command_palette.isHidden()


def test_the_palette_runs_commands_and_the_theme_is_remembered(window):
    press(window, "Ctrl+Shift+P")
    type_text(window, "dark\n")
    assert theme.color("background").name() == "#15171c"
    assert remembered_theme() == "dark"


def test_panels_and_tabs_are_remembered(open_window, root):
    first = open_window(root)
    first.navigator.open_location(FLOWS, 2, 3)
    first.docks.splitters["explorer"].moveSplitter(201, 1)
    press(first, "Ctrl+J")
    finish(first.leave())
    second = open_window(root)
    assert second.editors.paths == [DESK, FLOWS]
    assert second.status_bar.position.text() == "Line 2, column 3"
    assert second.docks.bottom.isHidden()
    assert second.explorer.width() == 201


def test_a_damaged_state_file_is_ignored(open_window, root):
    (user_state.data_folder() / "window.json").write_text('{"theme": 3')
    assert open_window(root).editors.paths == [DESK]


def test_tasks_keep_running_during_the_save_prompt_and_shutdown_hooks_are_awaited(window, root):
    events = []

    async def hook():
        await asyncio.sleep(0)
        events.append("hook")

    window.shutdown_hooks.append(hook)
    window.closed.connect(events.append)
    window.navigator.open_location(DESK)
    type_text(window, "# ")
    window.close()
    dialog()
    assert finish(asyncio.sleep(0, "ran")) == "ran"
    click(dialog(), "Cancel")
    wait_until(lambda: not shown_dialog())
    finish(asyncio.sleep(0))
    assert window.isVisible()
    window.close()
    click(dialog(), "Save")
    wait_until(lambda: events == ["hook", None])
    assert (root / DESK).read_text().startswith("# ")


def test_open_recent_replaces_the_window(open_window, root, tmp_path):
    def showing(folder):
        windows = (w for w in QApplication.topLevelWidgets() if isinstance(w, MainWindow) and w.isVisible())
        return next((w for w in windows if w.ready and w.workspace.root == folder), None)

    user_state.remember_project(other := write_files(tmp_path / "R&D", SMALL_PROJECT))
    windows = asyncio.ensure_future(show_windows(root))
    menu = wait_until(lambda: showing(root)).actions.menu("File/Open Recent")
    menu.aboutToShow.emit()
    (entry,) = menu.actions()
    assert entry.text().endswith("R&&D")
    entry.trigger()
    press(wait_until(lambda: showing(other)), "Ctrl+Q")
    wait_until(windows.done)
    assert user_state.recent_projects()[0] == other


def test_the_window_fits_a_small_screen_with_named_controls_and_plain_labels(window):
    assert window.minimumSizeHint().width() <= 1000
    assert window.minimumSizeHint().height() <= 540
    for part in (
        window.top_bar,
        window.explorer,
        window.editors,
        window.problems,
        window.status_bar,
        window.command_palette,
    ):
        for kind in (QAbstractButton, QAbstractItemView, QLineEdit, QPlainTextEdit, QTabBar):
            reachable = [w for w in part.findChildren(kind) if w.focusPolicy() != Qt.FocusPolicy.NoFocus]
            assert not [w for w in reachable if not w.accessibleName()]
    assert {label.textFormat() for label in window.findChildren(Label)} == {Qt.TextFormat.PlainText}


def test_no_two_actions_share_a_shortcut(window):
    keys = [keys.toString() for action in window.actions for keys in action.keys]
    assert all(keys)
    assert len(keys) == len(set(keys))


def test_the_palette_offers_recent_projects(window, tmp_path):
    (other := tmp_path / "bakery").mkdir()
    user_state.remember_project(other)
    opened = []
    window.closed.connect(opened.append)
    press(window, "Ctrl+P")
    type_text(window, "recent bakery\n")
    assert wait_until(lambda: opened) == [other]


def test_the_bottom_panel_is_low_for_problems_and_grows_unless_the_user_has_sized_it(window):
    low = window.docks.bottom.height()
    assert low < window.height() / 4
    window.docks.show("search")
    assert window.docks.bottom.height() == window.height() / 3
    window.docks.splitters["bottom"].moveSplitter(window.docks.splitters["bottom"].height() - low, 1)
    window.docks.show("trace")
    assert window.docks.bottom.height() <= low


@pytest.mark.parametrize("sized", [False, True])
def test_the_bottom_panel_shrinks_with_the_window(window, sized):
    window.resize(1440, 1080)
    window.docks.show("trace")
    wait_until(lambda: window.docks.bottom.height() == 432)
    if sized:
        window.docks.splitters["bottom"].moveSplitter(window.docks.splitters["bottom"].height() - 301, 1)
    window.resize(1280, 720)
    wait_until(lambda: window.docks.bottom.height() == (200 if sized else 240))


def test_a_whole_title_comes_first_in_the_palette(window):
    press(window, "Ctrl+Shift+P")
    type_text(window, "Import")
    assert window.command_palette.results.rows[0].title == "Import…"


def test_enter_on_cancel_cancels(window):
    press(window, "Ctrl+N")
    type_text(asking := dialog(), "billing")
    asking.reject_button.setFocus()
    press(asking, "Return")
    assert "store/desk/billing" not in window.workspace.fresh().team.agents
