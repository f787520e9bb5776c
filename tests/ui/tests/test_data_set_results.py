"""Data sets and skipped tests in the Tests panel."""

import pytest

from tests.support.files import write_files
from tests.support.provider import Provider
from tests.support.ui import click, click_row
from tests.ui.helpers.chat import trusted_project, visible_text
from tests.ui.helpers.tests_panel import EVALS, TEAM, badge, respond, show_tests, wait_for_statuses

CASES = f"""
=== {EVALS}/rows.yaml
dataset: rows.csv
message: hi
expect: {{contains: "{{word}}"}}
pass_rate: 0.5
=== {EVALS}/rows.csv
word
Hello
Goodbye
=== {EVALS}/later.yaml
message: hi
skip: Not yet
=== {EVALS}/plain.yaml
message: hi
"""


@pytest.fixture
def root(tmp_path):
    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM + CASES)


def test_a_data_set_shows_its_rate_and_an_edit_outdates_only_its_test(window, root):
    panel = show_tests(window)
    click(window, "Live")
    click(window, "Run All")
    wait_for_statuses(window, rows="passed", later="skipped", plain="passed")
    assert badge(window) == "2 ✓"
    click_row(panel.list, "rows", x=80)
    assert "1 of 2 rows passed (50%)" in visible_text(panel.details)
    write_files(root, f"=== {EVALS}/rows.csv\nword\nHello\n")
    wait_for_statuses(window, rows="out of date", later="skipped", plain="passed")
