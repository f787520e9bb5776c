import pytest

from studio.analysis.edits.refactor.move import move_agent
from studio.analysis.edits.structure import delete_agent
from tests.support.files import write_files
from tests.support.ui import DESK, FLOWS, RETURNS, click, click_row, dialog, finish, press, type_text, wait_until
from tests.ui.helpers.editor import label_texts
from tests.ui.helpers.form import choose_item, click_card, control, fill, form_of, pick

BOWS = "store/AI/Agents/desk/Subagents/returns/Subagents/bows.yaml"
VANS = "post/AI/Agents/courier/Subagents/vans.yaml"


@pytest.fixture
def first_view():
    return "Tree"


def names(window):
    return [window.editors.bar.accessibleTabName(index) for index in range(window.editors.bar.count())]


@pytest.fixture
def edited(window):
    click_card(window, "returns")
    fill(window, "Description", "Refunds")
    return window


def test_a_team_has_one_tab_which_shows_and_saves_its_unsaved_work(edited, root):
    click_card(edited, "gifts")
    pick(edited, "Add to Tools", "wrapGift")
    wait_until((root / "store/Flows/wrapGift.py").exists)
    assert names(edited) == ["desk, not saved"]
    edited.navigator.open_location(FLOWS)
    click_row(edited.explorer.tree, "returns")
    assert names(edited) == ["desk, not saved", "orders.py"]
    assert form_of(edited).form_model.path == RETURNS
    press(edited, "Ctrl+S")
    assert "Refunds" in (root / RETURNS).read_text()
    assert names(edited) == ["desk", "orders.py"]


@pytest.mark.parametrize("keys", ["Ctrl+W", "Ctrl+Q"])
def test_closing_asks_about_the_teams_files(edited, keys):
    press(edited, keys)
    assert RETURNS in label_texts(dialog())
    dialog().reject()


def test_discarded_work_is_dropped_with_its_tab(edited):
    press(edited, "Ctrl+W")
    click(dialog(), "Don’t Save")
    wait_until(lambda: not edited.workspace.buffers)
    assert not edited.editors.paths


def test_unsaved_work_gets_a_tab_when_it_conflicts_or_its_team_has_none(edited, root):
    click_card(edited, "gifts")
    fill(edited, "Description", "Bows")
    edited.workspace.close_buffer(DESK)
    wait_until(lambda: names(edited) == ["desk, not saved"])
    (root / "store/AI/Agents/desk/Subagents/gifts.yaml").write_text("description: Theirs\n")
    finish(edited.workspace.rescan())
    wait_until(lambda: names(edited) == ["desk, not saved", "gifts, not saved"])


def test_typing_on_while_the_file_is_deleted_presses_no_button(window, root):
    fill(window, "Description", "Mine")
    control(window, "Description").setFocus()
    (root / DESK).unlink()
    wait_until(lambda: not window.editors.visual)
    type_text(window, " ")
    assert "Mine" in window.workspace.buffers[DESK].text
    assert not (root / DESK).exists()


def test_a_tree_is_named_after_its_team_and_a_source_after_its_file(window):
    finish(window.editors.close_files([DESK]))
    click_row(window.explorer.tree, "gifts")
    click_row(window.explorer.tree, "returns")
    fill(window, "Description", "Refunds")
    assert names(window) == ["desk, not saved"]
    click_card(window, "gifts")
    click(window, "Source")
    wait_until(lambda: names(window) == ["gifts", "returns, not saved"])
    click_row(window.explorer.tree, "desk")
    click_row(window.explorer.tree, "gifts")
    click(window, "Tree")
    assert names(window) == ["desk · Tree", "desk", "returns, not saved"]
    click_row(window.explorer.tree, "returns")
    click(window, "Tree")
    assert names(window) == ["desk", "desk · Tree, not saved"]
    assert window.workspace.buffers[RETURNS].dirty


def test_a_tree_keeps_its_name_in_the_next_window(window, open_window, root):
    finish(window.editors.close_files([DESK]))
    click_row(window.explorer.tree, "returns")
    finish(window.leave())
    assert names(open_window(root)) == ["desk"]


def test_tabs_are_whole_or_listed(window, root):
    editors = window.editors
    bar = window.editors.bar

    def in_sight():
        shown = [index for index in range(bar.count()) if bar.isTabVisible(index)]
        wait_until(lambda: all(bar.tabRect(index).width() == bar.tabSizeHint(index).width() for index in shown))
        assert bar.currentIndex() in shown
        assert editors.strip.more.text() == f"{bar.count() - len(shown)} more"
        assert all(bar.rect().contains(bar.tabRect(index)) for index in shown)
        return [bar.tabText(index) for index in shown]

    files = [f"notes-{number}.md" for number in range(12)]
    for name in files:
        (root / name).write_text("")
        window.navigator.open_location(name)
    assert "desk" not in in_sight()
    click(editors, editors.strip.more.text())
    choose_item("notes-1.md")
    assert in_sight()[0] == "notes-1.md"
    type_text(window, "x")
    assert editors.pages["notes-1.md"].buffer.text == "x"
    press(window, "Ctrl+S")
    press(window, "Ctrl+W")
    wait_until(lambda: editors.current.buffer.path == "notes-11.md")
    assert in_sight()[-1] == "notes-11.md"
    assert editors.paths == [DESK, files[0], *files[2:]]


def test_undoing_a_deletion_gives_unsaved_work_back_to_the_teams_tree(window, root):
    write_files(root, f"=== {BOWS}\ndescription: Ties")
    wait_until(lambda: window.workspace.project.node_at(BOWS))
    window.navigator.open_location(BOWS)
    fill(window, "Description", "Knots")
    window.workspace.apply(delete_agent(window.workspace.fresh(), "store/desk/returns").change())
    window.actions.trigger("edit.undo")
    wait_until(lambda: names(window) == ["desk, not saved"])
    assert "Knots" in window.workspace.buffers[BOWS].text


def test_an_agent_that_joins_a_team_joins_its_tree(window, root):
    write_files(root, f"=== {VANS}\ndescription: Drives")
    wait_until(lambda: window.workspace.project.node_at(VANS))
    window.navigator.open_location(VANS)
    assert names(window) == ["desk", "courier"]
    window.workspace.apply(move_agent(window.workspace.fresh(), "post/courier/vans", "store/desk").change())
    wait_until(lambda: names(window) == ["desk"])
