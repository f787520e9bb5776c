"""The experiments tab, with a real worker and the fake provider."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from studio.traces.experiments.files import list_experiments
from tests.support.files import write_files
from tests.support.provider import Provider, hang
from tests.support.ui import click, click_row, dialog, finish, press, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.experiments import (
    CARDS,
    CASE,
    HOME,
    TEAM,
    add_sharper,
    click_cell,
    close_dialog,
    is_at_rest,
    respond,
    run_to_the_end,
    texts,
)


@pytest.fixture
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


@pytest.fixture
def view(window):
    window.navigator.open_location(CASE)
    window.actions.trigger("experiments.new")
    return window.experiments.view


@pytest.fixture
def finished(window, view):
    """The tab after a run of `current` and `sharper`."""
    add_sharper(window)
    run_to_the_end(window)
    return view


def choose_tab(view, number):
    tabs = view.results.tabs
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(number).center())


def test_a_variant_gets_its_verdict_and_its_fixed_rows_are_marked(finished, root):
    current, sharper = map(visible_text, finished.cards.cards)
    assert "22%" in current and "2 of 9" in current
    assert "100%" in sharper and "Better" in sharper and "7 fixed, 0 regressed" in sharper
    assert "disputes" not in (root / CARDS).read_text()
    click(finished, "Differ 7")
    table = finished.results.rows
    assert (table.count, texts(table, 0)) == (7, ["Dispute 0", "cards", "loans", "cards"])
    assert [cell.tint for cell in table.cells_of(0)] == ["", "", "", "fine"]
    baseline, variant = finished.results.details.cards
    wait_until(lambda: "Here is loans." in visible_text(baseline) and "Here is cards." in visible_text(variant))


def test_a_cell_opens_its_trace_and_is_compared_with_the_baseline(window, finished):
    results = window.experiments.session.results
    click_cell(finished.results.rows, 2, 3, twice=True)
    wait_until(lambda: window.trace.state and window.trace.state.id == results.shown_cell(2, 1).trace_id)
    click(finished, "Compare: sharper")
    compared = dialog()
    wait_until(lambda: compared.outline)
    assert [box.currentData() for box in compared.sides] == [results.shown_cell(2, side).trace_id for side in (0, 1)]
    close_dialog("Close")


def test_routes_count_the_wrong_turns_and_lead_to_their_rows(finished):
    choose_tab(finished, 1)
    routes = finished.results.routes
    assert [texts(routes, row) for row in range(2)] == [["cards", "1", "7"], ["loans", "", "1"]]
    click_cell(routes, 0, 2)
    assert (finished.results.tabs.currentIndex(), finished.results.rows.count) == (0, 7)
    choose_tab(finished, 2)
    agents = finished.results.focusProxy().currentWidget()
    lines = [texts(agents, row)[:4] for row in range(agents.count)]
    assert ["loans", "current", "12%", "8"] in lines


def test_applying_a_variant_is_one_step_to_undo(window, finished, root):
    before = (root / CARDS).read_text()
    click(finished, "Apply sharper to the project")
    assert (root / CARDS).read_text() == before.replace("Cards", "Cards and disputes")
    wait_until(lambda: "Applied" in visible_text(finished.cards.cards[1]))
    window.actions.trigger("edit.undo")
    assert (root / CARDS).read_text() == before


def test_a_variant_is_not_applied_over_a_later_edit(window, view, root):
    add_sharper(window)
    write_files(root, f"=== {CARDS}\ndescription: Mine\nsystem_prompt: cards\n")
    click(view, "Apply sharper to the project")
    assert "has changed" in visible_text(dialog())
    assert "Mine" in (root / CARDS).read_text()


def test_the_tab_leaves_room_for_the_panels_below_it(window, finished):
    window.editors.close_work(finished)
    assert window.editors.minimumSizeHint().height() < 250


def test_a_variant_opens_again_with_its_edits_on_the_files_of_today(window, view, root):
    add_sharper(window)
    write_files(root, f"=== {CARDS}\ndescription: Cards\nsystem_prompt: cards, anew\n")
    finish(window.workspace.rescan())
    click(view, "Edit sharper")
    assert dialog().edits.description.toPlainText() == "Cards and disputes"
    close_dialog("Change")
    wanted = "description: Cards and disputes\nsystem_prompt: cards, anew\n"
    wait_until(lambda: [variant.edits[0].after for variant in window.experiments.session.plan.variants] == [wanted])


def test_a_variant_that_changes_nothing_is_refused(view):
    click(view, "Variant")
    click(dialog(), "Add")
    assert "Change a description" in visible_text(dialog())


def add_source(view, tab, kind, source):
    click(view, "Variant")
    dialog().kinds.setCurrentIndex(tab)
    dialog().sources[kind].setText(source)
    close_dialog("Add")
    wait_until(lambda: len(view.cards.cards) == 2)


def test_a_config_file_is_a_variant(window, view, root):
    (root / "other.yaml").write_text((root / "studio.yaml").read_text().replace("openai/fake", "openai/other"))
    add_source(view, 1, "config", "other.yaml")
    run_to_the_end(window)
    assert [score.models for score in window.experiments.session.scores] == [["openai/fake"], ["openai/other"]]


def test_a_plan_that_cannot_run_says_why(window, view):
    add_source(view, 3, "revision", "nowhere")
    run_to_the_end(window)
    assert "git" in view.status.text().lower()
    assert view.status.isVisible()


def test_the_limit_stops_a_run_and_it_can_go_on(window, view):
    session = window.experiments.session
    click(view, "Repeat ×1")
    dialog().limit.setText("0.0001")
    close_dialog("OK")
    wait_until(lambda: session.max_cost)
    run_to_the_end(window)
    assert session.results.experiment.status == "stopped"
    assert "of 9 runs are done" in view.status.text()
    session.max_cost = None
    run_to_the_end(window, "Go on")
    assert session.results.experiment.is_complete and session.scores[0].total == 9


def test_a_cancelled_run_goes_on_without_repeating_finished_rows(window, view, provider):
    session = window.experiments.session
    provider.respond = lambda request: hang() if "Dispute 6" in request.goal else respond(request)
    click(view, "Run")
    wait_until(lambda: session.scores and session.scores[0].total == 8)
    assert "of 9 runs" in view.status.text()
    click(view, "Cancel")
    wait_until(lambda: is_at_rest(session))
    goals = []
    provider.respond = lambda request: goals.append(request.goal) or respond(request)
    run_to_the_end(window, "Go on")
    assert session.scores[0].total == 9
    assert goals and all("Dispute 6" in goal for goal in goals)


def test_earlier_experiments_are_compared_and_deleted(window, view, root):
    session = window.experiments.session
    run_to_the_end(window)
    write_files(root, f"=== {CARDS}\ndescription: Cards and disputes\nsystem_prompt: cards\n")
    run_to_the_end(window)
    click(view, "Earlier runs")
    assert [texts(dialog().table, row)[3] for row in range(2)] == ["current 100%", "current 22%"]
    dialog().table.selectAll()
    close_dialog("Compare")
    wait_until(lambda: session.is_comparison and len(session.differing) == 7)
    assert [score.verdict for score in session.scores] == ["baseline", "better"]
    click(view, "Earlier runs")
    close_dialog("Delete…")
    close_dialog("Delete")
    wait_until(lambda: len(list_experiments(root)) == 1)


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_an_experiment_is_exported(finished, tmp_path, name):
    click(finished, "Export…")
    chooser = wait_until(lambda: finished.window().findChild(QFileDialog))
    chooser.setDirectory(str(tmp_path))
    chooser.findChild(QLineEdit, "fileNameEdit").setText(name)
    chooser.accept()
    wait_until((tmp_path / name).is_file)
    text = (tmp_path / name).read_text("utf-8-sig")
    if name.endswith(".json"):
        assert json.loads(text)["variants"][1]["verdict"] == "better"
    else:
        assert len(text.splitlines()) == 1 + 18


def test_the_tests_to_run_are_chosen(window, root):
    write_files(root, f"=== {HOME}/Evals/plain.yaml\nmessage: My card\n")
    wait_until(lambda: len(window.tests.suite.cases) == 2)
    window.actions.trigger("experiments.new")
    view = window.experiments.view
    assert view.about.text() == "10 rows · 10 live runs"
    click(view, "What to run: all tests")
    click_row(dialog().list, "lead/routing")
    close_dialog("Choose")
    wait_until(lambda: window.experiments.session.plan.tests == ("lead/plain",))


def test_past_chats_show_which_would_go_another_way(window):
    for message in ("Dispute 1", "My loan"):
        window.chat.new_chat()
        send_message(window, message)
        wait_for_turn(window, "done")
    window.actions.trigger("experiments.chats")
    view = window.experiments.view
    add_sharper(window)
    run_to_the_end(window)
    click(view, "Changed 1")
    assert texts(view.results.rows, 0) == ["Dispute 1", "loans", "loans", "cards"]
    assert "of 2 changed" in visible_text(view.cards.cards[2])
    view.results.rows.setFocus()
    press(window, "Return")
    wait_until(lambda: window.trace.state.turn.message == "Dispute 1")
