import gc
import threading
from itertools import pairwise

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from studio.analysis.edits.create import new_project
from studio.ui.canvas.cards import HEIGHT
from studio.ui.canvas.painting import add_area, card_area, fix_area, fold_area
from studio.ui.theme import theme
from tests.support.files import write_files
from tests.support.provider import Provider, call
from tests.support.ui import (
    DESK,
    FLOWS,
    RETURNS,
    click,
    click_row,
    delete_pending,
    dialog,
    finish,
    press,
    type_text,
    wait_until,
)
from tests.ui.helpers.chat import send_message, trusted_project, wait_for_turn
from tests.ui.helpers.form import (
    LEFT,
    canvas_of,
    card,
    card_menu,
    card_outline,
    choose_item,
    click_area,
    click_card,
    click_control,
    drag,
    form_of,
    screen_point,
)

COURIER = "post/AI/Agents/courier/agent.yaml"
TEAM = ["desk [main]", "  gifts [off]", "  returns [task only]", "  courier [linked]"]


@pytest.fixture
def first_view():
    return "Tree"


def append(root, path, text):
    (root / path).write_text((root / path).read_text() + text)


def test_the_canvas_draws_routes_links_helpers_missing_agents_and_problems(open_window, root):
    append(root, DESK, "  - ghost\nallow_sub_agents: true\nspawners: {critic: {}}\n")
    append(root, RETURNS, "  - nothing\n")
    window = open_window(root)
    assert card_outline(window) == [*TEAM, "  ghost", "  worker [workers]", "  critic [spawner]"]
    assert card(window, "returns").accessible_text() == "returns, task only, Takes goods back, 1 error, level 2"
    assert card(window, "gifts").muted is True
    assert card(window, "ghost").kind == "missing"
    card_menu(window, "returns")
    choose_item("Remove the entry")
    assert not card(window, "returns").problems
    click_card(window, "critic")
    assert form_of(window).sections["Workers and spawners"].is_open

    click_area(window, fix_area(card(window, "ghost")))
    assert (root / "store/AI/Agents/desk/Subagents/ghost.yaml").is_file()
    assert canvas_of(window).selected.title == "ghost"
    assert canvas_of(window).selected.kind == "agent"
    assert window.editors.visual


def test_a_cycle_of_links_ends_where_it_loops_back(open_window, root):
    append(root, COURIER, "sub_agents: [{name: desk, lu: store}]\n")
    window = open_window(root)
    assert card_outline(window) == TEAM
    click_area(window, fold_area(card(window, "courier")))
    assert card_outline(window) == [*TEAM, "    desk [linked] [loops back]"]
    press(window, "Right")
    press(window, "Right")
    assert len(card_outline(window)) == 5
    assert canvas_of(window).selected.depth == 2


def test_keys_walk_and_fold_the_tree_and_the_selection_is_shared(window):
    canvas = canvas_of(window)
    click_card(window, "desk")
    for keys, title in (("Right", "gifts"), ("Up", "gifts"), ("End", "courier"), ("Up", "returns")):
        press(window, keys)
        assert canvas.selected.title == window.workspace.current_agent.name == title
        assert canvas.accessibleDescription().startswith(title)
    assert form_of(window).form_model.path == window.explorer.current.path == RETURNS
    press(window, "Return")
    assert window.focusWidget().accessibleName() == "Description"
    for keys in ("Escape", "Left", "Space"):
        press(window, keys)
    assert card_outline(window) == ["desk [main]"]
    click_row(window.explorer.tree, "returns")
    assert card_outline(window) == TEAM
    assert canvas.selected.title == "returns"
    assert window.editors.paths == [DESK]


def test_three_levels_open_in_sight_beside_the_chat(open_window, tmp_path):
    window = open_window(new_project(tmp_path / "bank", "banking"))
    canvas = canvas_of(window)
    assert window.docks.side.isVisible()
    assert len(canvas.tree.columns) == 3
    assert all(canvas.visible_area.contains(card_area(card)) for card in canvas.tree.columns[-1])


def test_pan_zoom_and_fit(window):
    canvas = canvas_of(window)
    origin = canvas.origin
    zoom = canvas.zoom
    drag(canvas, QPoint(3, 3), QPoint(33, 23))
    assert canvas.origin - origin == QPointF(30, 20)
    at = QPointF(120, 90)
    under = canvas.on_plane(at)
    control = Qt.KeyboardModifier.ControlModifier
    turn = QWheelEvent(
        at, at, QPoint(), QPoint(0, 240), Qt.MouseButton.NoButton, control, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(canvas, turn)
    assert canvas.zoom == pytest.approx(zoom * 1.44)
    assert (canvas.on_plane(at) - under).manhattanLength() < 2
    click(window, "Fit the Tree")
    assert canvas.visible_area.contains(canvas.extent)
    size = canvas.size()
    click(window, "Hide or Show the Panels")
    wait_until(lambda: canvas.width() > size.width() and canvas.height() > size.height())


def test_mute_route_link_and_unlink_change_only_their_lines(window, root):
    before = (root / DESK).read_text()
    card_menu(window, "returns")
    choose_item("Route", "Delegate Only")
    assert (root / DESK).read_text() == before.replace("invoke: task", "invoke: delegate")
    click_card(window, "gifts")
    press(window, "Ctrl+M")
    click_card(window, "courier")
    press(window, "Delete")
    assert card_outline(window) == ["desk [main]", "  gifts", "  returns [delegate only]"]
    assert (root / COURIER).is_file()

    card_menu(window, "returns")
    choose_item("Link an Agent…")
    type_text(window, "cour\n")
    assert (root / RETURNS).read_text().endswith("sub_agents:\n  - name: courier\n    lu: post\n")
    for _ in range(4):
        press(window, "Ctrl+Z")
    assert (root / DESK).read_text() == before
    assert card_outline(window) == TEAM


def accept(title):
    form = dialog()
    wait_until(form.accept_button.isEnabled)
    assert title in form.windowTitle()
    QTest.mouseClick(form.accept_button, LEFT)


def test_drag_duplicate_rename_and_delete(window, root):
    canvas = canvas_of(window)
    click(window, "Fit the Tree")
    gifts, returns, desk = (
        screen_point(window, card_area(card(window, title))) for title in ("gifts", "returns", "desk")
    )
    drag(canvas, gifts, desk)  # where it is already
    assert not QApplication.activeModalWidget()
    drag(canvas, gifts, returns)
    accept("Move")
    wait_until(lambda: card(window, "gifts").parent.title == "returns")
    assert canvas.selected.title == "gifts"
    assert (root / "store/AI/Agents/desk/Subagents/returns/Subagents/gifts.yaml").is_file()

    card_menu(window, "gifts")
    choose_item("Duplicate Agent…")
    accept("Duplicate")
    wait_until(lambda: canvas.selected.title == "gifts-copy")
    press(window, "Delete")
    accept("Delete")
    wait_until(lambda: canvas.selected.title == "returns")

    card_menu(window, "desk")
    choose_item("Rename Agent…")
    type_text(dialog(), "counter")
    accept("Rename")
    wait_until(lambda: canvas.tree and canvas.tree.root.title == "counter")
    assert form_of(window).heading.text() == "COUNTER"


def test_the_add_button_is_under_the_selected_agent(window):
    click_card(window, "returns")
    click_area(window, add_area(card(window, "returns")))
    type_text(dialog(), "labels\n")
    assert "    labels" in card_outline(window)
    assert canvas_of(window).selected.title == "labels"
    for column in canvas_of(window).tree.columns:
        assert all(below.y - above.y > HEIGHT for above, below in pairwise(column))


def test_the_view_is_remembered_and_a_line_opens_the_source(window, open_window, root):
    editors = window.editors
    assert editors.visual
    window.navigator.open_location(DESK, 3)
    assert not editors.visual
    assert window.focusWidget() is editors.current.editor
    press(window, "Ctrl+E")
    assert canvas_of(window).hasFocus()
    window.navigator.open_location(FLOWS)
    assert editors.visual is False
    assert editors.visual_title == ""
    window.navigator.open_location(DESK)
    click_card(window, "returns")
    click(window, "Source")
    assert editors.visual is False
    assert editors.current.buffer.path == RETURNS
    finish(window.leave())
    assert not open_window(root).editors.visual


def test_a_marked_agent_has_a_red_dot_and_the_menu_takes_more_actions(window):
    canvas = canvas_of(window)
    screen_point(window, card_area(card(window, "returns")))
    corner = canvas.on_screen(card_area(card(window, "returns"))).topLeft().toPoint() + QPoint(1, 1)
    assert canvas.grab().toImage().pixelColor(corner) != theme.color("error")
    canvas.set_marked(["store/desk/returns"])
    assert canvas.grab().toImage().pixelColor(corner) == theme.color("error")
    canvas.menu_actions.append("project.validate")
    card_menu(window, "returns")
    choose_item("Validate")


def test_agents_light_up_while_they_run(open_window, tmp_path):
    release = threading.Event()
    team = """
        === AI/Agents/lead/agent.yaml
        description: Leads
        === AI/Agents/lead/Subagents/busy.yaml
        allow_sub_agents: true
        === AI/Agents/lead/Subagents/idle.yaml
        description: Rests
    """
    replies = [call("task", task_id="a", agent="busy", goal="Work"), call("spawn_worker", input="Dig")]
    with Provider(lambda _: replies.pop(0) if replies else release.wait(30) and "Done") as provider:
        window = open_window(trusted_project(tmp_path, provider, team))
        canvas = canvas_of(window)

        def lit():
            return {card.title for card in canvas.tree.cards.values() if canvas.highlights.is_active(card)}

        send_message(window, "Go")
        wait_until(lambda: lit() == {"lead", "busy", "worker"})
        release.set()
        wait_for_turn(window, "done")
        wait_until(lambda: not lit())


def test_a_team_of_a_thousand_is_walked_to_its_end(open_window, root):
    write_files(
        root, "".join(f"=== store/AI/Agents/desk/Subagents/n{n:04}.yaml\ndescription: N\n" for n in range(1000))
    )
    window = open_window(root)
    canvas = canvas_of(window)
    click_card(window, "desk")
    for keys in ("Right", "End", "Up", "Up"):
        press(window, keys)
    assert canvas.selected.title == "n0999"
    assert canvas.visible_area.contains(card_area(canvas.selected))
    assert len(list(canvas.tree.between(canvas.visible_area.top(), canvas.visible_area.bottom()))) < 12


def test_opening_and_closing_the_views_200_times_leaks_nothing(window):
    click_control(window, "Settings")

    def alive_after(rounds):
        for number in range(rounds):
            window.navigator.open_location(("studio.yaml", DESK, RETURNS)[number % 3])
            finish(window.editors.close_files(window.editors.paths))
            delete_pending()
        gc.collect()
        return len(QApplication.allWidgets())

    assert alive_after(3) == alive_after(201)


def test_files_deleted_by_another_program_leave_the_canvas(window, root):
    click_card(window, "gifts")
    (root / "store/AI/Agents/desk/Subagents/gifts.yaml").unlink()
    finish(window.workspace.rescan())
    assert canvas_of(window).selected.title == "desk"
    assert form_of(window).heading.text() == "DESK"
    assert card(window, "gifts").kind == "missing"
    text = (root / DESK).read_text()
    (root / DESK).unlink()
    finish(window.workspace.rescan())
    assert window.editors.current.banner.isVisible()
    (root / DESK).write_text(text)
    finish(window.workspace.rescan())
    assert window.editors.visual
    assert card(window, "returns").parent.title == "desk"


@pytest.mark.parametrize(("size", "stacked"), [((1280, 720), True), ((2200, 1000), False)])
def test_a_team_of_three_levels_is_whole_and_readable_with_each_add_button(open_window, root, size, stacked):
    write_files(root, f"=== {RETURNS.removesuffix('.yaml')}/Subagents/fees.yaml\ndescription: Fees\n")
    window = open_window(root)
    window.resize(*size)
    canvas = canvas_of(window)
    wait_until(lambda: canvas.tree.stacked == stacked)
    for title in [one.title for one in canvas.tree.cards.values()]:
        click_card(window, title)
        cards = [card_area(one) for one in canvas.tree.cards.values()]
        offer = add_area(canvas.selected)
        assert all(canvas.visible_area.contains(area) for area in [*cards, offer] if area.isValid())
        assert not any(area.intersects(offer) for area in cards)
        assert canvas.zoom >= 0.85
