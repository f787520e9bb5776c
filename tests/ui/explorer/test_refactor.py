"""Rename, move, duplicate and delete, with clicks and keys."""

import pytest
from PySide6.QtWidgets import QApplication

from studio.ui.widgets import show_message
from tests.support.ui import DESK, FLOWS, RETURNS, click, click_row, dialog, press, type_text, wait_until
from tests.ui.helpers.editor import confirm, files_of, label_texts, open_source, run_command, wait_for_preview
from tests.ui.helpers.form import choose_item

SKILL = "store/AI/Skills/manners.md"


def select(window, *titles):
    for title in titles:
        click_row(window.explorer.tree, title)
    press(window, "Ctrl+Shift+E")


def test_renaming_an_agent_changes_the_chosen_mentions_only(window, root):
    text = (root / DESK).read_text().replace("Help the shopper.", "Ask returns about returns.  # keep")
    (root / DESK).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    before = files_of(root)
    open_source(window, RETURNS)
    wait_until(lambda: "Ask" in window.workspace.project.sources[DESK].text)
    press(window, "F2")
    type_text(dialog(), "refunds")
    form = wait_for_preview()
    assert {"- name: returns", "- name: refunds"} <= {row.title for row in form.changes.rows}
    assert len(form.mentions.rows) == 2
    for key in ("Tab", "Tab", "Home", "Space"):
        press(form, key)
    confirm(form)
    expected = before[DESK].replace(b"Ask returns", b"Ask refunds").replace(b"name: returns", b"name: refunds")
    assert (root / DESK).read_bytes() == expected
    assert window.editors.current.buffer.path == RETURNS.replace("returns", "refunds")
    assert not window.workspace.problems
    press(window, "Ctrl+Z")
    assert files_of(root) == before


def test_a_name_that_is_taken_is_refused_with_the_reason(window, root):
    before = files_of(root)
    select(window, "returns")
    press(window, "F2")
    type_text(form := dialog(), "Gifts\n")
    wait_until(lambda: "is taken" in form.message.text())
    assert form.isVisible()
    assert files_of(root) == before


def test_unsaved_text_is_saved_with_a_rename_that_touches_it(window, root):
    open_source(window, DESK)
    type_text(window, "# draft\n")
    select(window, "post")
    press(window, "F2")
    type_text(dialog(), "mail")
    form = wait_for_preview()
    assert "will be saved too" in label_texts(form)
    confirm(form)
    assert (root / DESK).read_text().startswith("# draft\n")
    assert "lu: mail" in (root / DESK).read_text()
    assert (root / "mail/AI/Agents/courier/agent.yaml").is_file()


def test_moving_an_agent_keeps_its_route_and_the_selection(window):
    select(window, "returns")
    window.refactorings.move_agent("store/desk/returns", "store/desk/gifts")
    confirm(wait_for_preview())
    (entry,) = window.workspace.project.team.agents["store/desk/gifts"].sub_agents
    assert entry.name == "returns"
    assert entry.invoke == "task"
    assert window.workspace.current_agent.id == window.explorer.current.agent_id == "store/desk/gifts/returns"


def test_a_skill_is_moved_renamed_and_deleted(window, root):
    before = files_of(root)
    open_source(window, SKILL)
    run_command(window, "Move")
    type_text(dialog(), "post")
    confirm(wait_for_preview())
    press(window, "F2")
    type_text(dialog(), "greeting")
    confirm(wait_for_preview())
    assert (root / "post/AI/Skills/greeting.md").read_bytes() == before[SKILL]
    run_command(window, "Delete")
    confirm(wait_for_preview())
    assert not (root / "post/AI/Skills/greeting.md").exists()
    for _ in range(3):
        press(window, "Ctrl+Z")
    assert files_of(root) == before


@pytest.mark.parametrize("titles", [("Skills", "manners"), ("post",)])
def test_the_explorer_keeps_its_selection_through_a_rename_and_its_undo(window, titles):
    select(window, *titles)
    press(window, "F2")
    type_text(dialog(), "other")
    confirm(wait_for_preview())
    assert window.explorer.current.title == "other"
    press(window, "Ctrl+Z")
    assert window.explorer.current.title == titles[-1]


def test_an_agent_is_duplicated_from_the_palette(window):
    select(window, "returns")
    run_command(window, "Duplicate Agent")
    confirm(wait_for_preview())
    assert window.workspace.project.team.agents["store/desk/returns-copy"].description == "Takes goods back"


def test_deleting_says_what_refers_to_it_and_can_be_undone(window, root):
    before = files_of(root)
    select(window, "returns")
    press(window, "Del")
    form = wait_for_preview()
    assert "“desk” lists it" in label_texts(form)
    confirm(form)
    assert "returns" not in (root / DESK).read_text()
    assert not window.workspace.problems
    press(window, "Ctrl+Z")
    open_source(window, FLOWS)
    press(window, "Ctrl+Shift+E")
    window.explorer.tree.menu_requested.emit(window.pos())
    choose_item("Delete…\tDel")
    form = wait_for_preview()
    assert f"{RETURNS} uses “findOrder”" in label_texts(form)
    click(form, "Delete")
    wait_until(lambda: window.workspace.problems)
    press(window, "Ctrl+Z")
    assert files_of(root) == before


def test_a_data_product_moves_into_a_folder_with_its_tabs(window, root):
    select(window, "returns")
    run_command(window, "Move Data Product")
    type_text(dialog(), "teams")
    confirm(wait_for_preview())
    assert window.editors.paths == [f"teams/{DESK}", f"teams/{RETURNS}"]
    assert not window.workspace.problems
    press(window, "Ctrl+Z")
    assert not (root / "teams").exists()


def test_a_preview_that_grows_in_one_go_stays_in_the_middle(window):
    select(window, "returns")
    press(window, "F2")
    form = dialog()
    wait_until(form._task.done)
    low = form.height()
    form.focusWidget().insert("refunds")
    wait_until(lambda: form.changes.rows and form.height() > low)
    QApplication.processEvents()
    assert abs(form.geometry().center().y() - window.geometry().center().y()) <= 4


def test_a_dialog_that_grows_keeps_its_buttons_on_the_screen(window):
    show_message(window, "Note", "Short")
    form = dialog()
    screen = window.screen().availableGeometry()
    form.body.addSpacing(screen.height() // 2)
    wait_until(lambda: form.height() > screen.height() // 2)
    QApplication.processEvents()
    assert form.frameGeometry().bottom() <= screen.bottom()
    form.accept()


def test_deleting_a_file_names_the_lines_that_mention_or_import_it(open_window, root):
    (root / "stock.csv").write_text("id\n")
    (root / "store/Flows/stock.py").write_text('from orders import findOrder\n\nFILE = "../stock.csv"\n')
    window = open_window(root)
    for path, note in (("stock.csv", "line 3, mentions it"), (FLOWS, "line 1, imports it")):
        open_source(window, path)
        run_command(window, "Delete")
        form = wait_for_preview()
        assert f"store/Flows/stock.py, {note}" in label_texts(form)
        form.reject()
