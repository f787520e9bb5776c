"""Runs and Tests are made when they are first shown. Their commands and badges work before that."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from studio.ui.run_history.panel import RunsPanel
from studio.ui.tests import panel as tests_panel
from tests.support.provider import Provider
from tests.support.synthetic import write_chat
from tests.support.ui import click, delete_pending, finish, press, type_text, wait_until
from tests.ui.helpers.chat import trusted_project, visible_text
from tests.ui.helpers.run_history import answer_dialog, open_history, wait_for_chats
from tests.ui.helpers.tests_panel import EVALS, TEAM, badge, respond, show_tests, wait_for_statuses

CASES = f"""
=== {EVALS}/greets.yaml
message: hi
expect: {{contains: Hello}}
=== {EVALS}/parts.yaml
message: hi
expect: {{contains: Goodbye}}
"""


@pytest.fixture
def root(tmp_path):
    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM + CASES)


def made_panels(window):
    return window.findChildren(RunsPanel) + window.findChildren(tests_panel.TestsPanel)


def tab_title(window, id):
    bottom = window.docks.bottom
    return bottom.bar.tabText(list(bottom.widgets).index(id))


def click_tab(window, id):
    bottom = window.docks.bottom
    centre = bottom.bar.tabRect(list(bottom.widgets).index(id)).center()
    QTest.mouseClick(bottom.bar, Qt.MouseButton.LeftButton, pos=centre)


def reopened(window, open_window, root):
    finish(window.shut_down())
    delete_pending()
    return open_window(root)


def test_a_click_on_a_tab_makes_its_panel_with_the_controls_beside_the_tabs(window):
    assert made_panels(window) == []
    click_tab(window, "runs")
    wait_until(lambda: "No chats yet" in visible_text(window.docks.bottom))
    click(window, "Charts")
    wait_until(lambda: "Nothing has run here yet" in visible_text(window.docks.bottom))
    click_tab(window, "tests")
    assert not window.history.panel.corner.isVisible()
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", parts="failed")


def test_keys_that_follow_the_shortcut_at_once_reach_the_search_of_runs(window, root):
    with open_history(root) as journal:
        write_chat(journal, "Apples")
        write_chat(journal, "Pears")
    press(window, "Ctrl+Shift+H")
    type_text(window, "Pears")
    wait_for_chats(window.history.panel, "Pears")


@pytest.mark.parametrize("id", ["runs", "tests"])
def test_the_command_that_shows_a_panel_focuses_its_list(window, id):
    window.actions.trigger(f"view.{id}")
    (panel,) = wait_until(lambda: made_panels(window))
    assert QApplication.focusWidget() is panel.list


def test_the_open_chat_is_deleted_without_runs(window, root):
    with open_history(root) as journal:
        window.chat.open_chat(write_chat(journal, "Apples").chat_id)
    window.actions.trigger("history.delete")
    answer_dialog("Delete 1 chat?", "Delete")
    wait_until(lambda: window.chat.transcript.chat_id is None)
    assert made_panels(window) == []


def test_the_selected_test_is_the_one_whose_file_was_opened(window):
    window.navigator.open_location(f"{EVALS}/parts.yaml", 1)
    assert made_panels(window) == []
    press(window, "Ctrl+Shift+T")
    wait_until(lambda: list(window.tests.suite.results.by_path) == [f"{EVALS}/parts.yaml"])
    assert window.tests.panel.chosen == [f"{EVALS}/parts.yaml"]


def test_stored_results_give_the_badges_and_the_selected_test(window, open_window, root):
    window.actions.trigger("tests.live")
    press(window, "Ctrl+T")
    wait_for_statuses(window, greets="passed", parts="failed")
    click_tab(window, "problems")

    window = reopened(window, open_window, root)
    wait_until(lambda: badge(window) == "1 ✗")
    assert tab_title(window, "tests") == "Tests · 1 ✗"
    for id in ("all", "chosen", "failed", "trace"):
        assert window.actions.item(f"tests.{id}").isEnabled()
    window.actions.trigger("tests.trace")
    wait_until(lambda: window.trace.state and window.trace.isVisible())
    assert made_panels(window) == []
    assert show_tests(window).chosen == [f"{EVALS}/parts.yaml"]


def test_a_window_opens_on_the_panel_that_was_last_shown(window, open_window, root):
    click_tab(window, "tests")
    window = reopened(window, open_window, root)
    (panel,) = wait_until(lambda: made_panels(window))
    assert panel.isVisible()
    click(window, "Live")
    assert window.tests.mode == "Live"
