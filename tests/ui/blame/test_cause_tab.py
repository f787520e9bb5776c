"""Find the cause, with clicks, through real workers."""

import pytest

from tests.support.provider import Provider, hang
from tests.support.ui import click, dialog, wait_until
from tests.ui.helpers.chat import trusted_project, visible_text
from tests.ui.helpers.experiments import (
    CARDS,
    CASE,
    DATA,
    TEAM,
    add_sharper,
    click_cell,
    respond,
    run_to_the_end,
)
from tests.ui.helpers.tests_panel import click_link, show_tests, wait_for_statuses


@pytest.fixture
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    root = trusted_project(tmp_path, provider, TEAM)
    (root / DATA).write_text("id,question,team\nd1,Dispute 1,cards\n")
    return root


@pytest.fixture
def stale(window, root):
    """The panel with a test that was recorded before `cards` stopped mentioning disputes."""
    (root / CASE).write_text("message: Dispute\nexpect: {went_to: cards}\n")
    (root / DATA).unlink()
    (root / CARDS).write_text("system_prompt: cards\ndescription: Cards and disputes\n")
    wait_until(lambda: "and disputes" in window.workspace.fresh().sources[CARDS].text)
    panel = show_tests(window)
    click(window, "Record")
    click(window, "Run All")
    wait_for_statuses(window, routing="passed")
    (root / CARDS).write_text("system_prompt: cards\ndescription: Cards alone\n")
    wait_for_statuses(window, routing="out of date")
    click(window, "Replay")
    click(window, "Run All")
    wait_for_statuses(window, routing="stale")
    return panel


def wait_for_text(window, text):
    wait_until(lambda: text in visible_text(window.causes.view))


def test_the_cause_of_a_test_links_to_its_step_and_its_line(window, stale):
    click_link(stale.details, "Find the cause")
    wait_for_text(window, "lead › a reply")
    view = window.causes.view
    assert "description: Cards alone" in visible_text(view)

    click(view, "cards.yaml:2")
    assert window.editors.shown_path == CARDS
    window.editors.open_work(view, "Cause")
    click(view, "Show the Step")
    wait_until(lambda: window.trace.isVisible() and window.trace.table.current)
    assert window.trace.table.current.id.endswith(".m1")


def test_the_cause_stands_above_the_failing_run_and_not_above_the_passing_one(window, stale):
    click_link(stale.details, "Find the cause")
    view, banner, table = window.causes.view, window.causes.banner, window.trace.table
    click(view, "Show the Step")
    wait_until(banner.isVisible)
    assert "10 of 10 reruns pass. Without that, 0 do." in visible_text(banner)
    assert table.cause_id == table.current.id
    click(banner, "Analyze…")
    dialog().reject()
    click(banner, "cards.yaml:2")
    assert window.editors.shown_path == CARDS
    window.editors.open_work(view, "Cause")
    click(view, "Show It in the Passing Run")
    assert (window.trace_tab.is_current, banner.isVisible()) == (True, False)


@pytest.mark.parametrize("how", ["Cancel", "closing the tab"])
def test_a_search_shows_its_progress_and_can_be_cancelled(window, stale, provider, how):
    provider.requests.clear()
    provider.respond = lambda request: hang()
    click_link(stale.details, "Find the cause")
    wait_for_text(window, "Running the test… 1 run so far")
    wait_until(lambda: provider.requests)
    if how == "Cancel":
        click(window.causes.view, "Cancel")
        wait_for_text(window, "Cancelled.")
    else:
        window.editors.close_work(window.causes.view)
    wait_until(lambda: window.causes.job is None and all(request.closed.is_set() for request in provider.requests))


def test_a_failed_cell_is_compared_with_a_variant_that_passed(window):
    window.actions.trigger("experiments.new")
    add_sharper(window)
    run_to_the_end(window)
    view = window.experiments.view
    click_cell(view.results.rows, 0, 2)
    click(view, "Find the cause: current")
    wait_for_text(window, "lead › a reply")
    shown = visible_text(window.causes.view)
    assert "Why does row d1 of routing in current fail?" in shown
    assert "description: Cards" in shown
