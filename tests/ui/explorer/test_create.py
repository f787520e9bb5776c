import sys

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from studio.analysis.edits.changes import Change, CreateFile, TextEdit
from studio.errors import StudioError
from studio.project.python import environment
from studio.ui.widgets import Label
from studio.util import user_state
from tests.support.ui import DESK, FLOWS, RETURNS, click, click_row, dialog, press, shown_dialog, type_text, wait_until


def test_new_sub_agent_from_the_context_menu(window, root):
    tree = window.explorer.tree
    row = [row.title for row in tree.rows].index("returns")
    point = QPoint(90, tree.rowViewportPosition(row) + 5)
    QApplication.sendEvent(tree.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point))
    menu = wait_until(QApplication.activePopupWidget)
    menu.close()
    next(item for item in menu.actions() if item.text() == "New Sub-Agent…").trigger()
    form = dialog()
    description = 'off: "12:30" # 0123'
    type_text(form, "1st\n")
    assert "starts with a letter" in form.error.text()
    assert form.isVisible()
    press(form, "Ctrl+A")
    type_text(form, "refunds")
    press(form, "Tab")
    type_text(form, f"{description}\n")
    agent = window.workspace.project.team.agents["store/desk/returns/refunds"]
    assert agent.description == description
    assert (root / agent.path).read_text() == window.editors.current.buffer.text
    assert tree.current.title == "refunds"
    assert not window.workspace.problems


def test_a_taken_name_is_refused_and_a_failure_keeps_the_input(window, root):
    click(window.top_bar, "New Sub-Agent…")
    form = dialog()
    type_text(form, "Gifts")
    assert "taken" in form.error.text()
    assert not form.accept_button.isEnabled()
    (root / RETURNS).with_name("Gifts2.yaml").mkdir()
    type_text(form, "2\n")
    assert "already exists" in form.error.text()
    assert form.isVisible()


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("new agent", "store/AI/Agents/extra/agent.yaml"),
        ("new skill", "store/AI/Skills/extra.md"),
        ("new flow", "store/Flows/extra.py"),
    ],
)
def test_new_things_are_valid_and_open(window, command, path):
    press(window, "Ctrl+Shift+P")
    type_text(window, f"{command}\n")
    type_text(dialog(), "extra\n")
    assert window.editors.current.buffer.path == window.explorer.current.path == path
    assert not window.workspace.problems


def test_new_project_and_open_lead_to_the_next_window(open_window, root, tmp_path):
    opened = []
    window = open_window(root)
    window.closed.connect(opened.append)
    press(window, "Ctrl+Shift+N")
    form = dialog()
    form.findChildren(QLineEdit)[1].setText(str(tmp_path))
    type_text(form, "shop")
    assert "not empty" in form.error.text()
    type_text(form, "2\n")
    assert wait_until(lambda: opened) == [tmp_path / "shop2"]
    assert user_state.is_trusted(opened[0])

    window = open_window(opened.pop())
    assert not window.workspace.problems
    window.closed.connect(opened.append)
    press(window, "Ctrl+O")
    dialog().selectFile(str(root))
    QFileDialog.accept(dialog())
    assert wait_until(lambda: opened) == [root]


def test_a_change_edits_open_buffers_undoably_and_saves_no_draft(window, root):
    before = {path: (root / path).read_text() for path in (DESK, RETURNS, FLOWS)}
    window.navigator.open_location(RETURNS)
    type_text(window, "#")
    window.workspace.apply(Change("Mark", tuple(TextEdit(path, 0, 0, "# mark\n") for path in before)))
    assert [(root / path).read_text().startswith("# mark") for path in before] == [True, False, True]
    assert window.workspace.project.sources[RETURNS].text == f"# mark\n#{before[RETURNS]}"
    press(window, "Ctrl+Z")
    assert window.editors.current.buffer.text == f"#{before[RETURNS]}"


def test_a_change_that_fails_touches_no_buffer(window):
    with pytest.raises(StudioError, match="already exists"):
        window.workspace.apply(Change("Both", (TextEdit(DESK, 0, 0, "#"), CreateFile(FLOWS, ""))))
    assert not window.workspace.buffers[DESK].dirty


@pytest.fixture
def install(window, root, monkeypatch):
    """Takes the Problem's offer, with a script in the place of venv and pip."""

    def take_offer(script):
        monkeypatch.setattr(environment, "setup_commands", lambda _: [[sys.executable, "-u", "-c", script]])
        (root / "store/Flows/needs.py").write_text("import not_installed_here\n")
        press(window, "F7")
        problems = window.problems.list
        wait_until(lambda: problems.rows and problems.isVisible())
        click_row(problems, problems.rows[0].title, x=problems.viewport().width() - 30)
        click(dialog(), "Install")
        wait_until(lambda: not shown_dialog())

    return take_offer


def test_making_the_environment_fixes_the_problem(window, install):
    install("import os; os.makedirs('.venv/Lib/site-packages/not_installed_here')")
    wait_until(lambda: not window.workspace.problems and not window.problems.installing)


def test_an_installation_shows_progress_and_can_be_cancelled(window, install):
    install("import threading; print('Collecting'); threading.Event().wait()")
    wait_until(lambda: window.problems.progress.text() == "Collecting")
    click(window.problems, "Cancel")
    wait_until(lambda: not window.problems.installing)
    assert not window.problems.progress.isVisible()


def test_a_failed_installation_says_why(window, install):
    install("raise SystemExit('No matching distribution')")
    assert "No matching distribution" in [label.text() for label in dialog().findChildren(Label)]
