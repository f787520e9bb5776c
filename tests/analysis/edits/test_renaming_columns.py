"""Renaming a data set's column in the tests that use it."""

import pytest

from studio.analysis.edits.changes import edited, text_edits
from studio.analysis.edits.data_rows import rename_column
from studio.errors import StudioError
from studio.project.data_sets import read_data_set
from studio.project.eval_cases import Case, read_case

FOLDER = "AI/Agents/a/Evals"
DATA = read_data_set(f"{FOLDER}/rows.csv", "Question,team\nHi,cards\n")


def renamed(text, new):
    case = Case("a/t", "a", read_case(f"{FOLDER}/t.yaml", text))
    return edited(text, text_edits(rename_column(DATA, "question", new, [case]).edits).get(case.path, []))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('message: "{QUESTION} {team} {{question}}"  # why', 'message: "{it\'s} {team} {{question}}"  # why'),
        ("message: {question}", 'message: "{it\'s}"'),
        ("message: 'Say {question}'", "message: 'Say {it''s}'"),
        ("description: About {question}\nmessage: Hi", "description: About {question}\nmessage: Hi"),
    ],
)
def test_only_the_templates_of_that_column_change(before, after):
    assert renamed(f"dataset: rows.csv\n{before}\n", "it's") == f"dataset: rows.csv\n{after}\n"


def test_a_test_of_another_data_set_stays():
    text = 'dataset: other.csv\nmessage: "{question}"\n'
    assert renamed(text, "ask") == text


def test_a_name_that_no_template_can_hold_is_refused():
    with pytest.raises(StudioError, match="no template can name"):
        renamed('dataset: rows.csv\nmessage: "{question}"\n', "a: b")
