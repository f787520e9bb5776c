"""The Tests panel, with clicks and keys, through real workers."""

import pytest

from studio.traces.debugging import Breakpoint
from studio.ui.client import jobs
from tests.support.files import write_files
from tests.support.provider import Provider, hang
from tests.support.ui import click, click_row, delete_pending, dialog, finish, press, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.tests_panel import (
    EVALS,
    LEAD,
    TEAM,
    badge,
    click_link,
    respond,
    show_tests,
    statuses,
    wait_for_statuses,
)

CASES = f"""
=== {EVALS}/greets.yaml
message: hi
expect: {{contains: Hello}}
=== {EVALS}/weighs.yaml
message: weigh
real: [weigh, die, block]
expect:
  called: weigh
"""


@pytest.fixture
def provider():
    with Provider(lambda request: hang() if request.last == "hang" else respond(request)) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM + CASES)


def ask_for(root, message):
    (root / EVALS / "weighs.yaml").write_text(f"message: {message}\nreal: [die, block]\n")


def test_a_recorded_test_goes_stale_after_an_edit_and_can_be_recorded_again(window, open_window, root):
    panel = show_tests(window)
    assert statuses(window) == {"greets": "not run", "weighs": "not run"}
    assert badge(window) == "2"
    click(window, "Record")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", weighs="passed")
    assert (root / EVALS / "weighs.recording.json").exists()
    assert badge(window) == "2 ✓"
    click(window, "Covered: 1 of 1 agent, 1 of 3 tools (1 ran, 0 only recorded or mocked)")
    assert [row.title for row in panel.gaps.rows] == ["die", "block"]

    window.navigator.open_location(LEAD, 2, 28)
    type_text(window, "s")
    wait_for_statuses(window, greets="out of date", weighs="out of date")
    assert badge(window) == "2"
    assert panel.coverage.text() == "Coverage is out of date"
    press(window, "Ctrl+Z")
    wait_for_statuses(window, greets="passed", weighs="passed")

    type_text(window, "s")
    click(window, "Replay")
    press(window, "Ctrl+T")
    wait_for_statuses(window, greets="stale", weighs="stale")
    assert "You are leads." in (root / LEAD).read_text()
    assert "+You are leads." in visible_text(panel.details)
    assert badge(window) == "2 stale"
    assert panel.summary.property("tone") == "warning"
    assert "--record" not in visible_text(panel.details)
    assert "Tests · 2 stale" in map(window.docks.bottom.bar.tabText, range(window.docks.bottom.bar.count()))
    click_link(panel.details, "Record It")
    wait_for_statuses(window, greets="passed", weighs="stale")
    assert panel.coverage.text() == "Coverage is out of date"

    finish(window.shut_down())
    window = open_window(root)
    wait_for_statuses(window, greets="passed", weighs="stale")
    (root / EVALS / "greets.recording.json").write_text("{}")
    wait_for_statuses(window, greets="out of date", weighs="stale")


def test_a_failed_recording_says_that_the_earlier_one_is_kept(open_window, root):
    window = open_window(write_files(root, f"=== {EVALS}/weighs.recording.json\n{{}}\n"))
    panel = show_tests(window)
    click(window, "Record")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", weighs="could not run")
    assert "The earlier recording is kept." in visible_text(panel.details)


def test_a_failure_links_to_its_line_and_span_and_runs_again_alone(open_window, root, provider):
    window = open_window(
        write_files(root, f"=== {EVALS}/weighs.yaml\nmessage: weigh\nreal: weigh\nexpect:\n  never_called: weigh\n")
    )
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", weighs="failed")
    assert "Not recorded" not in visible_text(panel.details)
    click_link(panel.details, "Show in Trace")
    assert window.trace.table.current.name == "weigh"
    show_tests(window)
    click_link(panel.details, "weighs.yaml:4")
    assert window.editors.current.editor.textCursor().blockNumber() == 3
    window.editors.current.editor.go_to(4, 3)
    for _ in "never_":
        press(window, "Delete")
    wait_for_statuses(window, greets="passed", weighs="out of date")

    before = len(provider.requests)
    press(window, "Ctrl+Shift+P")
    type_text(window, "Run Each Test 3 Times\n")
    click(window, "Run Failed")
    wait_for_statuses(window, greets="passed", weighs="passed")
    assert panel.list.current.detail == "passed · 3 of 3 runs passed"
    assert len(provider.requests) - before == 6

    click_row(panel.list, "greets", x=80)
    click_row(panel.list, "greets", x=panel.list.viewport().width() - 20)
    wait_until(lambda: panel.list.current.detail == "passed · 3 of 3 runs passed")


@pytest.mark.parametrize("message", ["hang", "block"])
def test_a_chat_goes_on_beside_a_test_that_hangs_until_it_is_cancelled(window, root, message, monkeypatch):
    monkeypatch.setattr(jobs, "GRACE_SECONDS", 0.1 if message == "block" else 60)
    ask_for(root, message)
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_until(lambda: statuses(window) == {"greets": "passed", "weighs": "running"})
    wait_until(lambda: message == "hang" or (root / "began").exists())
    assert panel.summary.text() == "1 of 2 tests done"
    send_message(window, "hi")
    wait_for_turn(window, "done")
    click(panel, "Cancel")
    wait_for_statuses(window, greets="passed", weighs="not run")
    assert not panel.progress.isVisible()


def test_a_worker_that_dies_fails_the_running_test_and_ends_the_run(window, root):
    ask_for(root, "die")
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", weighs="could not run")
    assert "The runtime crashed" in panel.summary.text()
    assert "This test was running" in visible_text(panel.details)
    assert not panel.progress.isVisible()
    assert window.actions["tests.all"].available


def test_nothing_runs_or_is_written_without_trust(open_window, root):
    window = open_window(root.rename(root.with_name("foreign")))
    press(window, "Ctrl+T")
    click(dialog(), "Cancel")
    wait_for_statuses(window, greets="not run", weighs="not run")
    delete_pending()
    assert not (window.workspace.root / ".studio").exists()
    press(window, "Ctrl+T")
    click(dialog(), "Trust and Run")
    wait_for_statuses(window, greets="could not run", weighs="could not run")
    assert "It has no recording" in visible_text(show_tests(window).details)


def test_closing_the_window_ends_the_tests_worker(window, root):
    ask_for(root, "hang")
    show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_until(lambda: statuses(window).get("weighs") == "running")
    link = window.tests.suite.job.link
    finish(window.shut_down())
    assert not link.running


def test_tests_ignore_breakpoints_and_a_misplaced_test_file_is_reported(window, root):
    write_files(root, f"=== {EVALS}/lost.yaml.txt\nmessage: hi\n")
    window.debugging.breakpoints.add([Breakpoint("model"), Breakpoint("tool")])
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, greets="passed", weighs="passed")
    assert panel.summary.text() == "2 passed · 1 could not run"
    (root / EVALS / "lost.yaml.txt").unlink()
    wait_until(lambda: panel.summary.text() == "2 passed")


def test_coverage_names_a_tool_that_a_replay_only_had_recorded(window):
    panel = show_tests(window)
    for mode in ("Record", "Replay"):
        click(window, mode)
        window.actions.trigger("tests.all")
        wait_until(lambda: window.tests.suite.busy)
        wait_for_statuses(window, greets="passed", weighs="passed")
    click(window, "Covered: 1 of 1 agent, 1 of 3 tools (0 ran, 1 only recorded or mocked)")
    assert {row.title: row.chip for row in panel.gaps.rows} == {
        "die": "",
        "block": "",
        "weigh": "only recorded or mocked",
    }
