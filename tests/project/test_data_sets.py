"""Reading data files as people and spreadsheets save them."""

import pytest

from studio.project.data_sets import read_data_set
from studio.util.text_files import decode

WANTED = frozenset({"question", "team"})
ROWS = [{"question": "Hello, you", "team": "cards"}, {"question": 'Say "hi"; now', "team": "loans"}]
PLAIN = 'question,team\n"Hello, you",cards\n"Say ""hi""; now",loans\n'
SEMICOLONS = 'question;team\nHello, you;cards\n"Say ""hi""; now";loans\n'


def read(text, name="rows.csv", wanted=WANTED):
    return read_data_set(name, decode(text.encode()).text, wanted)


@pytest.mark.parametrize("wanted", [WANTED, frozenset()])
@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "Routing questions;\n;\n" + SEMICOLONS + ";\n",
        "Routing questions\n\n" + PLAIN.replace("cards\n", "cards\n\n,\n"),
        PLAIN.replace("question,team", " Question , TEAM"),
        PLAIN.replace("\n", ",,\n"),
        PLAIN + "question,team\n",
        'question\tteam\nHello, you\tcards\n"Say ""hi""; now"\tloans\n',
        'team,question\ncards,"Hello, you"\nloans,"Say ""hi""; now"\n',
    ],
)
def test_each_way_of_saving_gives_the_same_rows_and_ids(text, wanted):
    data = read(text, wanted=wanted)
    assert data.problems == []
    assert [row.cells for row in data.rows] == ROWS
    assert [row.id for row in data.rows] == [row.id for row in read(PLAIN).rows]


def test_a_title_with_a_comma_is_not_taken_for_the_header():
    assert [row.cells for row in read("Questions, March\n" + PLAIN).rows] == ROWS


def test_a_row_that_holds_a_columns_name_is_not_taken_for_the_header():
    data = read("frage,team\nfirst,cards\nquestion,loans\n", wanted=frozenset({"question"}))
    assert (data.columns, len(data.rows)) == (["frage", "team"], 2)


def test_a_single_column_may_hold_commas_without_quotes():
    data = read("question\nHello, you\nBye\n", wanted=frozenset({"question"}))
    assert [row.cells["question"] for row in data.rows] == ["Hello, you", "Bye"]


def test_a_row_knows_its_line_after_a_cell_with_line_ends():
    assert [row.line for row in read('question,team\n"a\nb",x\n\nc,y\n').rows] == [2, 5]


def test_equal_rows_get_different_ids():
    first, second = read("question,team\na,b\na,b\n").rows
    assert second.id == f"{first.id}-2"


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("a.csv", "question,team\nHello, you,cards\n", 2, "3 cells"),
        ("a.csv", 'question,team\na,b\n"open,cards\nc,d\n', 3, "must end with one"),
        ("a.csv", "question,team,Team\na,b,c\n", 1, "2 columns are named `team`"),
        ("a.csv", "id,question,team\n1,a,b\n1,c,d\n", 3, "Line 2 also has the id"),
        ("a.csv", "a,b;c\n1,2;3\n", 1, "commas or semicolons"),
        ("a.jsonl", '{"question": "a"}\n\n[1]\n', 3, "one JSON object"),
        ("a.jsonl", '{"question": "a", "Question": "b"}\n', 1, "letter case"),
    ],
)
def test_a_damaged_or_ambiguous_file_is_a_problem_at_its_line(name, text, line, words):
    (problem,) = read(text, name).problems
    assert (problem.code, problem.line) == ("invalid-data", line)
    assert words in problem.message
