import json
from contextlib import closing

import pytest

from studio.cli import main
from studio.store.opening import journal_of
from tests.support.synthetic import write_chat


@pytest.fixture
def traces(tmp_path):
    with closing(journal_of(tmp_path)) as journal:
        left = write_chat(journal, calls=[("rate", "done")])
        return left.id, write_chat(journal, answer="Bye\x1b[2J", calls=[("loans", []), ("rate", "done")]).id


def test_a_diff_shows_both_trees_the_first_divergence_and_the_change(tmp_path, traces, capsys):
    assert main(["diff", str(tmp_path), *traces]) == 0
    out = capsys.readouterr().out
    parts = [
        "+     loans  Go",
        f"First divergence: model (changed), at {traces[1]}.m1",
        "+ → task {}",
        "- Hi",
        "+15 tokens, +$0.020",
    ]
    assert [part for part in parts if part not in out] == []
    assert "\x1b" not in out


def test_a_diff_is_printed_as_json(tmp_path, traces, capsys):
    main(["diff", str(tmp_path), *traces, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["same"] is False
    assert result["first_divergence"] == 1
    assert result["change"] == {"seconds": 0, "tokens": 15, "cost": 0.02}
    assert result["steps"][0]["differences"]["output"][0] == {"mark": "-", "text": "Hi"}


def test_a_turn_equals_itself_and_an_unknown_one_is_an_error(tmp_path, traces, capsys):
    assert main(["diff", str(tmp_path), traces[0], traces[0]]) == 0
    assert main(["diff", str(tmp_path), traces[0], "x"]) == 2
    out, err = capsys.readouterr()
    assert "took the same steps" in out
    assert "no trace “x”" in err
