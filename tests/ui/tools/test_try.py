"""Try runs one tool from a form."""

from contextlib import closing

import pytest

from studio.store.opening import journal_of
from studio.ui.tools.try_dialog import TryDialog
from tests.support.ui import click, finish, press, type_text, wait_until
from tests.ui.helpers.form import click_control
from tests.ui.helpers.workbench import boxes, enter, field, opened, work


def try_tool(window, name):
    click_control(window, name)
    click_control(window, f"Try {name}")
    dialog = opened(window, TryDialog)
    enter(dialog, "customer", "ann")
    return dialog


@pytest.fixture
def dialog(window):
    return try_tool(window, "findOrder")


def test_the_form_gives_typed_arguments_and_the_outcome_is_shown(dialog):
    enter(dialog, "number", "7")
    enter(dialog, "tags", '["gift"]')
    field(dialog, "size").setCurrentText("L")
    field(dialog, "paid").setCurrentText("true")
    assert work(dialog, "Run").startswith("Done in")
    shown = boxes(dialog)
    assert shown["Result"] == "customer: ann\nnumber: 7\ntags:\n- gift\nsize: L\npaid: true"
    assert shown["What the model would be told"].startswith('{"customer"')
    assert shown["Output"] == "looking for 7"


def test_a_failure_shows_its_traceback_and_links_to_its_trace(window, dialog):
    enter(dialog, "number", "-1")
    assert work(dialog, "Run").startswith("Failed")
    assert 'raise ValueError("no such order")' in boxes(dialog)["Traceback"]
    click(dialog, "Show Trace")
    wait_until(lambda: window.trace.state and window.trace.state.turn.message == "Try findOrder")


def test_bad_json_runs_nothing_and_stays_in_its_field(window, dialog):
    enter(dialog, "tags", "[gift")
    assert "“tags” must be JSON" in work(dialog, "Run")
    dialog.as_json.click()
    assert field(dialog, "tags").text == "[gift"
    assert window.runs.journal.chats() == []


def test_arguments_carry_over_to_json_and_back(dialog):
    enter(dialog, "number", "7")
    dialog.as_json.click()
    assert field(dialog, "Arguments").arguments() == {"number": 7}
    enter(dialog, "Arguments", '{"number": 8, "size": "L"}')
    dialog.as_json.click()
    assert (field(dialog, "number").text(), field(dialog, "size").currentText()) == ("8", "L")


def test_a_call_that_needs_approval_waits_for_its_own_button(window, root):
    dialog = try_tool(window, "refund")
    enter(dialog, "reason", "torn")
    assert "needs approval" in work(dialog, "Run")
    assert not (root / "refunded").exists()
    assert work(dialog, "Approve and Run").startswith("Done")
    assert (root / "refunded").read_text() == "torn"


def test_a_built_in_can_be_tried(window):
    dialog = try_tool(window, "current_datetime")
    assert work(dialog, "Run").startswith("Done")
    assert "20" in boxes(dialog)["Result"]


def test_an_unsaved_edit_of_the_flow_is_what_runs(window, dialog):
    enter(dialog, "number", "7")
    window.navigator.open_location("Flows/orders.py")
    window.editors.current.editor.document().find("looking for").insertText("seeking")
    work(dialog, "Run")
    assert boxes(dialog)["Output"] == "seeking 7"


def test_stop_ends_the_trial_and_its_turn(window, root):
    dialog = try_tool(window, "wait")
    click(dialog, "Run")
    wait_until((root / "waiting").exists)
    assert work(dialog, "Stop") == "Stopped."
    wait_until(lambda: window.runs.journal.latest_turn().status == "stopped")


def test_closing_the_window_ends_a_trial_and_starts_no_other_worker(window, root):
    click(try_tool(window, "wait"), "Run")
    wait_until((root / "waiting").exists)
    link = window.runs.link
    started = []
    link._start = lambda: started.append(True)
    finish(window.shut_down())
    assert not started
    with closing(journal_of(root)) as journal:
        assert journal.latest_turn().status == "stopped"


def test_a_flow_that_cannot_be_imported_says_why(window, root):
    with (root / "Flows/orders.py").open("a") as flows:
        flows.write("raise RuntimeError('no licence')\n")
    click_control(window, "Try…")
    assert "no licence" in opened(window, TryDialog).message.text()


def test_the_palette_works_after_it_has_displaced_a_picker(window):
    add = click_control(window, "Add to Tools")
    press(window, "Ctrl+P")
    wait_until(lambda: len(window.findChildren(type(window.command_palette))) == 1)
    type_text(window, ">keys")
    assert window.command_palette.results.current.title == "Keys…"
    press(window, "Escape")
    assert window.focusWidget() is add
