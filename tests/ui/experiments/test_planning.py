"""Variants from a folder and from git, and the estimate before a run."""

import shutil
import subprocess

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.provider import Provider
from tests.support.ui import click, dialog, wait_until
from tests.ui.helpers.chat import trusted_project
from tests.ui.helpers.experiments import CARDS, CASE, TEAM, add_sharper, close_dialog, respond, run_to_the_end
from tests.ui.helpers.tests_panel import show_tests, wait_for_statuses


@pytest.fixture
def root(tmp_path):
    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def begin(window):
    window.navigator.open_location(CASE)
    window.actions.trigger("experiments.new")
    return window.experiments.view


def add_variant(window, tab, kind, source):
    click(window.experiments.view, "Variant")
    shown = dialog()
    QTest.keyClicks(shown.name, kind)
    QTest.mouseClick(shown.kinds, Qt.MouseButton.LeftButton, pos=shown.kinds.tabRect(tab).center())
    QTest.keyClicks(shown.sources[kind], source)
    close_dialog("Add")
    wait_until(lambda: kind in [variant.name for variant in window.experiments.session.plan.variants])


def test_a_folder_and_a_git_revision_are_variants(window, root):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Save"]):
        subprocess.run(["git", *words], cwd=root, check=True)
    other = shutil.copytree(root, root.parent / "other", ignore=shutil.ignore_patterns(".studio", ".git"))
    (other / CARDS).write_text("description: Cards and disputes\nsystem_prompt: cards\n")
    begin(window)
    add_variant(window, 2, "folder", "../other")
    add_variant(window, 3, "revision", "HEAD")
    run_to_the_end(window)
    scores = window.experiments.session.scores
    assert [(score.passed, score.verdict) for score in scores] == [(2, "baseline"), (9, "better"), (2, "unclear")]
    assert scores[2].spent == 0


def test_the_cost_is_estimated_before_a_run_from_the_latest_results_of_its_tests(window):
    assert "$" not in begin(window).about.text()
    show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, routing="failed")
    wait_until(lambda: not window.tests.suite.busy)
    view = begin(window)
    add_sharper(window)
    assert "about $0.054" in view.about.text()
