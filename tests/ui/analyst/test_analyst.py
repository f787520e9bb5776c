"""Analyze, Suggest tests and Describe a team, with clicks, through real workers."""

import json

import pytest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog

from tests.support.analyst import EVALS, FIX, LOANS, TEAM, Models, answer, edit
from tests.support.provider import Provider, hang
from tests.support.ui import click, dialog, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.tests_panel import click_link, show_tests, wait_for_statuses


@pytest.fixture
def models():
    return Models(answer(FIX))


@pytest.fixture
def root(tmp_path, models):
    with Provider(models) as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def wait_for_text(widget, text):
    wait_until(lambda: text in visible_text(widget), timeout=90)


def titled(title):
    def found():
        shown = (one for one in QApplication.topLevelWidgets() if isinstance(one, QDialog) and one.isVisible())
        return next((one for one in shown if one.windowTitle() == title), None)

    return wait_until(found)


def analyze_an_answer(window):
    send_message(window, "My mortgage rate?")
    click(wait_for_turn(window, "done"), "Analyze…")
    return dialog()


def test_a_fix_is_disclosed_linked_previewed_applied_and_undone(window, root, models):
    models.replies = [answer(FIX, edit(LOANS, "tools: []", "tools: [pay]"))]
    original = (root / LOANS).read_text()
    asking = analyze_an_answer(window)
    assert "may be sent to openai/fake at 127.0.0.1" in visible_text(asking)
    assert not models.asked
    type_text(asking, "That is a loan\n")
    view = window.analyst.view
    wait_for_text(view, "Resolved")
    assert "That is a loan" in models.asked[0].goal

    for link, name in (("main › a reply", "model"), ("Show the Analyst's Trace", "analyst")):
        click(view, link)
        wait_until(lambda name=name: getattr(window.trace.table.current, "name", "") == name)
        window.editors.open_work(view, "Analyze")
    click(view, "loans.yaml:1")
    assert window.editors.shown_path == LOANS
    window.editors.open_work(view, "Analyze")

    click(view, "Review Edits…")
    preview = dialog()
    wait_until(lambda: preview.changes.rows)
    assert "Caution: loans gains the tool pay" in visible_text(preview)
    assert (root / LOANS).read_text() == original
    click(preview, "Apply")
    wait_for_text(view, "One Undo")
    assert "mortgages" in (root / LOANS).read_text()
    assert len(list((root / EVALS).iterdir())) == 2
    window.workspace.undo()
    assert ((root / LOANS).read_text(), list(root.glob(f"{EVALS}/*"))) == (original, [])


def test_a_fix_for_a_file_that_has_changed_since_cannot_be_applied(window, root):
    click(analyze_an_answer(window), "Analyze")
    wait_for_text(window.analyst.view, "Resolved")
    (root / LOANS).write_text("description: Deposits\nsystem_prompt: loans\n")
    wait_until(lambda: "Deposits" in window.workspace.fresh().sources[LOANS].text)
    click(window.analyst.view, "Review Edits…")
    wait_for_text(dialog(), "Analyze again")
    assert not dialog().accept_button.isEnabled()


def test_a_failed_test_is_analyzed_and_that_can_be_cancelled(window, root, models):
    models.replies = [hang()]
    (root / EVALS).mkdir()
    (root / EVALS / "rate.yaml").write_text("message: My mortgage\nexpect: {went_to: loans}\n")
    wait_for_statuses(window, rate="not run")
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, rate="failed")
    click_link(panel.details, "Analyze…")
    click(dialog(), "Analyze")
    view = window.analyst.view
    wait_for_text(view, "Attempt 1: asking the model")
    wait_until(lambda: models.asked)
    click(view, "Cancel")
    wait_for_text(view, "Cancelled.")
    wait_until(models.asked[0].closed.is_set)


def test_a_note_offers_analyze_and_is_filled_in(window):
    send_message(window, "My mortgage rate?")
    turn = wait_for_turn(window, "done")
    window.actions.trigger("chat.rate_bad")
    click(turn, "Add a Note…")
    type_text(dialog(), "That is a loan\n")
    wait_until(lambda: shown_dialog() is None)

    def links():
        return [one for one in turn.findChildren(QAbstractButton) if one.isVisible() and one.text() == "Analyze…"]

    wait_until(lambda: len(links()) == 2)
    links()[-1].click()
    assert dialog().field.toPlainText() == "That is a loan"


def test_suggested_tests_are_saved_on_approval(window, root, models):
    test = {"name": "card", "message": "Hi", "mocks": [{"name": "pay"}], "expect": {"went_to": ["cards"]}}
    models.replies = [json.dumps({"tests": [test]})]
    window.actions.trigger("tests.suggest")
    click(dialog(), "Suggest Tests")
    wait_for_text(window.analyst.view, "message: Hi")
    click(window.analyst.view, "Review Tests…")
    preview = titled("Save the suggested tests")
    wait_until(lambda: preview.changes.rows)
    assert not (root / EVALS).exists()
    click(preview, "Save")
    wait_until((root / EVALS / "card.recording.json").exists)


def test_a_described_team_is_shown_and_then_created(window, tmp_path, models):
    models.replies = [json.dumps({"agents": [{"name": "desk", "description": "A shop", "system_prompt": "You sell."}]})]
    opened = []
    window.closed.connect(opened.append)
    window.actions.trigger("file.new_project")
    new_project = dialog()
    type_text(new_project, "shop")
    new_project.focusNextChild()
    new_project.focusWidget().selectAll()
    type_text(new_project, str(tmp_path))
    click(new_project, "Describe a team…")
    describing = titled("Describe a Team")
    assert "is sent to openai/fake" in visible_text(describing)
    type_text(describing, "A shop")
    click(describing, "Draft the Team")
    wait_until(lambda: "You sell." in describing.report.toPlainText())
    assert not (tmp_path / "shop").exists()
    click(describing, "Create")
    wait_until(lambda: opened == [tmp_path / "shop"])
    assert "You sell." in (tmp_path / "shop/AI/Agents/desk/agent.yaml").read_text()


def test_with_only_the_scripted_model_it_says_that_a_real_one_is_needed(window, root):
    (root / "script.yaml").write_text("rules: [reply: Hi]\n")
    (root / "studio.yaml").write_text("llm_interfaces: {default: {script: script.yaml}}\n")
    wait_until(lambda: window.workspace.fresh().team.config.interface("default").script)
    assert "needs a real model" in visible_text(analyze_an_answer(window))
    click(dialog(), "OK")
    assert shown_dialog() is None
    assert window.analyst.job is None
