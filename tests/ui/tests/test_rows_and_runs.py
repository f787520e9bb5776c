"""What the Tests panel shows of a run: its conversation, its rows and the runs before it."""

import threading

import pytest
from PySide6.QtWidgets import QApplication

from studio.protocol.eval_results import CaseResult, PackedRow, RowResult
from studio.ui.tests import archive
from studio.ui.tests.results import StoredResult
from tests.support.files import write_files
from tests.support.harness import until
from tests.support.provider import Provider, hang
from tests.support.ui import click, click_row, finish, wait_until
from tests.ui.helpers.chat import trusted_project, visible_text
from tests.ui.helpers.experiments import DATA, HOME, ROWS, TEAM, click_cell, respond, texts
from tests.ui.helpers.tests_panel import click_link, show_tests, wait_for_statuses

PLAIN = f"=== {HOME}/Evals/plain.yaml\nmessage: My card\nexpect: {{contains: cards}}\n"


@pytest.fixture
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM + PLAIN)


def run_all(window, mode="Live", **statuses):
    panel = show_tests(window)
    click(window, mode)
    click(window, "Run All")
    wait_until(lambda: window.tests.suite.busy)
    wait_for_statuses(window, **statuses)
    return panel


def test_a_test_shows_its_message_answer_model_and_tokens(window):
    panel = run_all(window, plain="passed", routing="failed")
    click_row(panel.list, "plain", x=80)
    text = visible_text(panel.details)
    assert all(part in text for part in ("My card", "Here is cards.", "openai/fake", " tokens"))


def test_rows_are_stored_apart_and_shown_after_a_restart(window, open_window, root):
    run_all(window, plain="passed", routing="failed")
    finish(window.tests.suite.runs_of(""))  # what was to be written is written
    assert b"Here is loans" not in (root / ".studio" / "tests.json").read_bytes()
    finish(window.shut_down())
    panel = show_tests(open_window(root))
    click_row(panel.list, "routing", x=80)
    click(panel, "Not passed 7")
    assert texts(panel.case.rows.table, 0) == ["Dispute 0"]
    click_cell(panel.case.rows.table, 0, 0)
    assert "Row d0" in visible_text(panel.details) and "Here is loans." in visible_text(panel.details)


def test_rows_show_while_others_still_run(window, provider):
    provider.respond = lambda request: hang() if "Dispute 6" in request.goal else respond(request)
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    click_row(panel.list, "routing", x=80)
    wait_until(lambda: panel.case.rows.table.count == 8)
    assert "8 rows of routing" in panel.summary.text()


def test_a_row_stays_selected_when_its_test_ends(window, provider):
    may_answer = threading.Event()

    async def slowly(request):
        if "Dispute 6" in request.goal:
            await until(may_answer.is_set)
        return respond(request)

    provider.respond = slowly
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    click_row(panel.list, "routing", x=80)
    rows = panel.case.rows
    wait_until(lambda: rows.table.count == 8)
    click_cell(rows.table, 3, 0)
    selected = rows.current
    may_answer.set()
    wait_for_statuses(window, plain="passed", routing="failed")
    wait_until(lambda: rows.table.count == 9 and rows.current == selected and rows.current is not selected)


def test_an_earlier_run_can_be_looked_at(window, provider):
    run_all(window, plain="passed", routing="failed")
    provider.respond = lambda request: "No idea"
    panel = run_all(window, plain="failed", routing="failed")
    click_row(panel.list, "plain", x=80)
    click_link(panel.details, "Earlier runs")
    menu = wait_until(QApplication.activePopupWidget)
    _, earlier = menu.actions()
    earlier.trigger()
    menu.close()
    assert "Here is cards." in visible_text(panel.details)


def test_recording_again_calls_the_model_only_for_stale_rows(window, provider, root):
    rows = ROWS.partition("d0")[0]
    write_files(root, f"=== {DATA}\n{rows}")
    run_all(window, "Record", plain="passed", routing="passed")
    write_files(root, f"=== {DATA}\n{rows}n,New card,cards\n")
    panel = run_all(window, "Replay", plain="passed", routing="stale")
    goals = []
    provider.respond = lambda request: goals.append(request.goal) or respond(request)
    click_link(panel.details, "Record It")
    wait_for_statuses(window, plain="passed", routing="passed")
    assert goals and all("New card" in goal for goal in goals)


def test_only_the_latest_runs_are_kept(tmp_path):
    for time in range(archive.KEPT_RUNS + 2):
        stored = StoredResult(CaseResult("a", "a.yaml"), [], time)
        archive.keep_run(tmp_path, stored, [PackedRow.of(RowResult(str(time), "passed"))])
    runs = archive.runs_of(tmp_path, "a.yaml")
    assert [run.time for run in runs] == list(range(archive.KEPT_RUNS + 1, 1, -1))
    assert [row.unpack().id for row in archive.rows_of(tmp_path, runs[-1])] == ["2"]
    assert len(list(tmp_path.rglob("*.rows"))) == archive.KEPT_RUNS
