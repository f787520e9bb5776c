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


def test_the_aligned_trees_the_divergence_and_the_change(tmp_path, traces, capsys):
    assert main(["diff", str(tmp_path), *traces]) == 0
    out = capsys.readouterr().out
    parts = [
        "+     loans  Go",
        f"First divergence: model (changed), at {traces[1]}.m1",
        "+ → task {}",
        "- Hi",
        "+15 tokens, +$0.020",
    ]
    assert ([part for part in parts if part not in out], "\x1b" in out) == ([], False)


def test_json(tmp_path, traces, capsys):
    main(["diff", str(tmp_path), *traces, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["same"], result["first_divergence"], result["change"]) == (
        False,
        1,
        {"seconds": 0, "tokens": 15, "cost": 0.02},
    )
    assert result["steps"][0]["differences"]["output"][0] == {"mark": "-", "text": "Hi"}


def test_the_same_turn_and_an_unknown_one(tmp_path, traces, capsys):
    assert (main(["diff", str(tmp_path), traces[0], traces[0]]), main(["diff", str(tmp_path), traces[0], "x"])) == (
        0,
        2,
    )
    out, err = capsys.readouterr()
    assert ("took the same steps" in out, "no trace “x”" in err) == (True, True)
