"""`studio experiment`."""

import asyncio
import json
import subprocess
import sys

import pytest

from studio.cli import main
from studio.traces.experiments.files import list_experiments
from tests.support.harness import until
from tests.support.provider import fail, hang, in_turn


@pytest.fixture
def studio(lab, capsys, monkeypatch):
    monkeypatch.setattr("studio.cli.collect_rarely", lambda: None)

    def run(*words):
        status = main(["experiment", str(lab.root), *words])
        return status, *capsys.readouterr()

    return run


def test_a_worse_variant_exits_with_1_and_prints_this_json(lab, studio):
    lab.commit()
    lab.sharpen()
    status, out, _ = studio("--case", "one", "--variant", "old=HEAD", "--json")
    shared = {"total": 8, "cost": 0.48, "fixed": []}
    current = {"name": "current", "passed": 8, "interval": [0.6756, 1.0], "regressed": [], "verdict": "baseline"}
    regressed = [f"l{n}" for n in range(6)]
    old = {"name": "old", "passed": 2, "interval": [0.0715, 0.5907], "regressed": regressed, "verdict": "worse"}
    assert json.loads(out) == {"id": list_experiments(lab.root)[0].id, "variants": [current | shared, old | shared]}
    assert status == 1


def test_an_outage_exits_with_3_and_names_its_cause(lab, studio):
    lab.provider.respond = lambda request: fail(401, "Bad key")
    status, out, err = studio("--json")
    assert (status, json.loads(out)["variants"][0]["total"]) == (3, 0)
    assert "8 runs had an error" in err
    assert "Bad key" in err


def test_a_stored_experiment_is_listed_shown_exported_compared_and_deleted(lab, studio):
    status, first, _ = studio("--variant", f"small={lab.small_config()}")
    assert status == 0
    assert "better: 6 fixed, 0 regressed, p = 0.031" in first
    (stored,) = list_experiments(lab.root)
    assert "current 25%, small 100%" in studio("--list")[1]
    export = lab.root / "runs.csv"
    for _ in range(2):  # it may replace its own export
        assert studio("--show", stored.id, "--export", str(export))[:2] == (0, first)
    assert len(export.read_text("utf-8-sig").splitlines()) == 17
    assert "Routes of small" in studio("--show", stored.id, "--details")[1]
    assert f"{stored.id}/small" in studio("--compare", stored.id, stored.id)[1]
    assert studio("--delete", stored.id)[0] == 0
    assert studio("--show", stored.id) == (2, "", f"studio: There is no experiment `{stored.id}`.\n")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--case", "two"], "There is no test `two`"),
        (["--repeat", "0"], "1 to 1,000 times"),
        (["--max-cost", "nan"], "above 0"),
        (["--chats", "0"], "from 1"),
        (["--chats", "1", "--case", "one"], "either tests"),
        (["--delete", ".."], "There is no experiment"),
        (["--resume", "abc", "--fresh"], "for a new experiment"),
        (["--export", "AI/Agents/main/Evals/rows.csv"], "is not an exported experiment"),
    ],
)
def test_a_wrong_call_exits_with_2_before_any_request(lab, studio, monkeypatch, words, error):
    monkeypatch.chdir(lab.root)
    status, _, err = studio(*words)
    assert (status, lab.provider.requests) == (2, [])
    assert error in err


async def test_a_killed_experiment_goes_on_without_repeating_a_row(lab):
    lab.respond(cards=in_turn("Card", "Card", "Card", hang(), "Card"))
    command = [sys.executable, "-m", "studio", "experiment", str(lab.root), "--fresh", "--parallel", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            await until(lambda: len(lab.harness.requests("cards")) == 4 or process.poll() is not None)
        finally:
            process.kill()
    (stopped,) = list_experiments(lab.root)
    assert stopped.status == "stopped"
    done = await asyncio.to_thread(lab.harness.cli, "experiment", "--resume", stopped.id, "--json")
    assert (done.returncode, json.loads(done.stdout)["variants"][0]["total"]) == (0, 8)
    assert len(lab.harness.requests("cards")) == 9
