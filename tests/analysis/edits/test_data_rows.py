"""Editing a data set."""

import random

import pytest

from studio.analysis.edits import data_rows
from studio.analysis.edits.changes import edited
from studio.analysis.edits.chat_rows import examples_from_chats, examples_from_hand_offs
from studio.errors import StudioError
from studio.project.data_sets import read_data_set
from studio.traces.export.bundle import Redaction
from studio.util.spreadsheets import delimited_text
from tests.support.harness import echo, task

TEXT = 'My title;\nQuestion;Team\n"one";cards\n\ntwo, too;loans'
DATA = read_data_set("rows.csv", TEXT)
LINES = read_data_set("rows.jsonl", '{"Question": "one", "most": 5}\n')


def after(data, change):
    return edited(data.text, change.edits)


def test_an_edit_changes_only_its_row_and_keeps_the_dialect():
    assert after(DATA, data_rows.set_cells(DATA, {1: {"team": "a;b"}})) == TEXT.replace("loans", '"a;b"\n')


def test_rows_are_added_after_a_last_line_that_has_no_end():
    assert after(DATA, data_rows.add_rows(DATA, [{"question": "3"}, {"team": "x"}])) == f"{TEXT}\n3;\n;x\n"


def test_rows_are_inserted_and_removed():
    assert after(DATA, data_rows.add_rows(DATA, [{"question": "0"}], before=0)) == TEXT.replace('"one"', '0;\n"one"')
    assert after(DATA, data_rows.remove_rows(DATA, [0])) == TEXT.replace('"one";cards\n', "")


def test_columns_are_added_renamed_and_removed():
    assert after(DATA, data_rows.add_column(DATA, "Note")) == TEXT.replace("Team", "Team;Note")
    assert after(DATA, data_rows.rename_column(DATA, "team", "Route")) == TEXT.replace("Team", "Route")
    assert after(DATA, data_rows.remove_column(DATA, "question")) == "My title;\nTeam\ncards\n\nloans\n"
    with pytest.raises(StudioError, match="already a column"):
        data_rows.add_column(DATA, "TEAM")


def test_json_lines_keep_their_keys_and_types():
    assert (
        after(LINES, data_rows.set_cells(LINES, {0: {"most": "6", "question": "7"}}))
        == '{"Question": "7", "most": 6}\n'
    )
    assert after(LINES, data_rows.remove_column(LINES, "MOST")) == '{"Question": "one"}\n'


def test_a_paste_keeps_cells_with_line_ends_and_empty_rows():
    assert data_rows.parse_paste('a\t"b\r\nc"\r\n\r\nd\t\r\n') == [["a", "b\nc"], ["", ""], ["d", ""]]
    assert data_rows.parse_paste('"Hi" he said\tx\n') == [['"Hi" he said', "x"]]


def test_a_paste_overwrites_rows_and_adds_the_rest():
    pasted = after(DATA, data_rows.paste(DATA, [["x"], ["y"]], row=1, column=1))
    assert pasted == TEXT.replace("loans", "x\n;y\n")
    with pytest.raises(StudioError, match="past the last column"):
        data_rows.paste(DATA, [["x", "y"]], row=0, column=1)


def test_a_pasted_header_says_where_the_cells_go():
    grid = [["team", "question"], ["cards", "three"]]
    assert after(DATA, data_rows.paste(DATA, grid, row=2, column=0)) == f"{TEXT}\nthree;cards\n"
    empty = read_data_set("rows.tsv", "")
    assert after(empty, data_rows.paste(empty, grid, row=0, column=0)) == "team\tquestion\ncards\tthree\n"


def test_a_cell_that_a_spreadsheet_would_run_is_written_as_text():
    assert delimited_text([["=1+1", "@x", "+49 30", "-5", "- a"]]) == "'=1+1,'@x,'+49 30,-5,'- a\n"
    assert delimited_text([["a;=1+1"]]) == '"a;=1+1"\n'


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv", "rows.jsonl"])
def test_any_text_reads_back_as_it_was_written(name):
    generator = random.Random(1)
    pieces = ["a", "é", ",", ";", "\t", '"', "'", "=", "-", "\n", " ", "{x}", "1"]
    texts = ["".join(generator.choices(pieces, k=generator.randint(1, 5))).strip() or "x" for _ in range(600)]
    rows = [{"question": one, "team": other} for one, other in zip(texts[::2], texts[1::2], strict=True)]
    empty = read_data_set(name, "")
    data = read_data_set(name, after(empty, data_rows.add_rows(empty, rows)))
    assert ([row.cells for row in data.rows], data.problems) == (rows, [])


async def test_rows_come_from_chats_and_from_hand_offs_with_secrets_masked(harness):
    harness.agents(main="inputs: [customer, apiKey]", main__cards="")
    harness.respond(main=[task("cards", "Find the card"), echo], cards="Found")
    inputs = {"customer": "C1", "apiKey": "s3cr3t-value-123456"}
    chats = [await harness.run(message, inputs=inputs) for message in ("One", "Two")]
    first, _ = examples_from_chats(harness.journal, [done.chat_id for done in chats], Redaction())
    columns = {"message": "question", "went_to": "team", "inputs.customer": "who"}
    assert first.cells(columns) == {"question": "One", "team": "cards", "who": "C1"}
    assert "s3cr3t" not in str(first.cells())
    (hand_off,) = examples_from_hand_offs(harness.journal, "main/cards", Redaction(), skipped_origins=())
    assert (hand_off.message, hand_off.answer, hand_off.went_to) == ("Find the card", "Found", "")
    assert examples_from_hand_offs(harness.journal, "main/cards", Redaction()) == []
