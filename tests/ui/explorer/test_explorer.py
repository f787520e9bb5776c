import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.ui import DESK, FLOWS, RETURNS, click_row, dialog, finish, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.editor import confirm, label_texts, open_source, run_command, wait_for_preview
from tests.ui.helpers.form import LEFT


def titles(window):
    return [row.title for row in window.explorer.tree.rows]


def middle_of(window, title):
    tree = window.explorer.tree
    return QPoint(120, tree.rowViewportPosition(titles(window).index(title)) + 5)


@pytest.mark.parametrize("key", ["Del", "Backspace"])
@pytest.mark.parametrize("title", ["studio.yaml", "returns"])
def test_delete_after_a_click_asks_and_leaves_the_text(window, title, key):
    click_row(window.explorer.tree, title)
    assert window.editors.current is not None
    press(window, key)
    form = wait_for_preview()
    assert f"Delete “{title}”" in label_texts(form)
    assert not any(buffer.dirty for buffer in window.workspace.buffers.values())
    assert form.height() < 400
    assert form.accept_button.property("variant") != "primary"


def test_enter_or_a_double_click_goes_into_the_file(window):
    tree = window.explorer.tree
    click_row(tree, "returns")
    press(window, "Return")
    assert window.editors.current.editor.hasFocus()
    QTest.mouseDClick(tree.viewport(), LEFT, pos=middle_of(window, "studio.yaml"))
    QTest.mouseRelease(tree.viewport(), LEFT, pos=middle_of(window, "studio.yaml"))
    assert window.editors.pages["studio.yaml"].editor.hasFocus()


def test_a_files_menu_starts_with_open(window):
    point = middle_of(window, "studio.yaml")
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point)
    QApplication.sendEvent(window.explorer.tree.viewport(), event)
    menu = wait_until(QApplication.activePopupWidget)
    items = [item.text().partition("\t")[0] for item in menu.actions() if item.text()]
    menu.close()
    assert items == ["Open", "Rename…", "Delete…", "Copy Path", "Show Its Folder", "New File…"]


def test_a_data_file_is_listed_once_it_appears_and_can_be_renamed(window, root):
    for path in ("books.db", "store/Data/rows.csv", "node_modules/a/b.js", "env/pyvenv.cfg", ".hidden"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"\0")
    finish(window.workspace.rescan())
    others = {node.path for node in window.explorer.openable_nodes()} - set(window.workspace.project.sources)
    assert others == {"books.db", "store/Data/rows.csv"}
    click_row(window.explorer.tree, "books.db")
    assert not shown_dialog()
    (root / FLOWS).write_text((root / FLOWS).read_text() + 'BOOKS = "books.db"\n')
    press(window, "F2")
    type_text(dialog(), "loans")
    confirm(wait_for_preview())
    assert 'BOOKS = "loans.db"' in (root / FLOWS).read_text()
    assert window.explorer.current.path == "loans.db"
    press(window, "Return")
    assert "loans.db is not UTF-8 text. Open it with another program" in label_texts(dialog())


@pytest.mark.parametrize(
    ("title", "name", "path"),
    [
        ("New File", "data/books.csv", "data/books.csv"),
        ("New Reference", "fees", "store/AI/Agents/desk/References/fees.md"),
        ("New Test", "greets", "store/AI/Agents/desk/Evals/greets.yaml"),
    ],
)
def test_new_files_open_and_bring_no_problem(window, root, title, name, path):
    (root / DESK).write_text((root / DESK).read_text() + "inputs: [customerId]\n")
    finish(window.workspace.rescan())
    before = list(window.workspace.problems)
    run_command(window, title)
    press(dialog(), "Ctrl+A")
    type_text(dialog(), f"{name}\n")
    assert window.editors.current.buffer.path == window.explorer.current.path == path
    assert list(window.workspace.problems) == before


@pytest.mark.parametrize(("path", "after"), [(RETURNS, "- findO"), (FLOWS, "def findO"), (FLOWS, "d")])
def test_f2_renames_the_flow_at_the_cursor(window, root, path, after):
    open_source(window, path, after)
    press(window, "F2")
    type_text(dialog(), "lookUp")
    confirm(wait_for_preview())
    assert "def lookUp(" in (root / FLOWS).read_text()
    assert "- lookUp" in (root / RETURNS).read_text()


def test_f2_in_the_config_renames_the_interface_and_never_the_file(window):
    open_source(window, "studio.yaml", "  defa")
    press(window, "F2")
    assert "Rename “default”" in label_texts(dialog())
    dialog().reject()
    open_source(window, "studio.yaml", "api_")
    press(window, "F2")
    assert "studio.yaml is found by its name" in label_texts(dialog())


def test_problems_selects_the_row_that_its_shortcuts_act_on(window):
    page = open_source(window, RETURNS, "findOrder")
    problems = window.problems.list
    type_text(window, "x")
    wait_until(lambda: problems.rows)
    press(window, "Ctrl+Shift+M")
    assert [index.row() for index in problems.selectedIndexes()] == [0]
    page.buffer.replace_text(page.buffer.text.replace("findOrderx", "other"))
    wait_until(lambda: "other" in problems.rows[0].title)
    assert [index.row() for index in problems.selectedIndexes()] == [0]
