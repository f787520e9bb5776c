import json

import pytest

from studio.analysis.edits.create import examples
from studio.cli import main
from studio.util.user_state import is_trusted
from tests.support.projects import AGENT, shop


@pytest.mark.parametrize("example", [None, *examples()])
def test_a_new_project_is_clean_and_trusted(tmp_path, capsys, example):
    folder = tmp_path / "my project"
    assert main(["new", str(folder), *(["--example", example] if example else [])]) == 0
    capsys.readouterr()
    assert main(["validate", str(folder), "--strict"]) == 0 and capsys.readouterr().out == ""
    assert is_trusted(folder) and ".env" in (folder / ".gitignore").read_text().split()
    assert main(["new", str(folder)]) == 2 and "not empty" in capsys.readouterr().err


def test_a_new_project_takes_a_sub_agent_and_runs_without_a_key(tmp_path, capsys):
    main(["new", str(tmp_path)])
    assert main(["add", str(tmp_path), "assistant", "poet"]) == 0
    assert capsys.readouterr().out.endswith("AI/Agents/assistant/Subagents/poet.yaml\n")
    assert main(["add", str(tmp_path), "asistant", "b"]) == 2 and "`assistant`" in capsys.readouterr().err
    assert main(["run", str(tmp_path), "assistant", "Count the words in: one two three"]) == 0
    assert "Words: 3" in capsys.readouterr().out


def test_validate_lists_problems_and_sets_the_exit_status(tmp_path, capsys):
    shop(tmp_path, f"=== {AGENT}\nobservability: false")
    assert main(["validate", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith(f"{AGENT}:1:1: warning: ")
    assert main(["validate", str(tmp_path), "--strict", "--format", "json"]) == 1
    (problem,) = json.loads(capsys.readouterr().out)["problems"]
    assert (
        problem.items()
        >= {"path": AGENT, "line": 1, "column": 1, "severity": "warning", "code": "always-recorded"}.items()
    )
    assert main(["validate", str(tmp_path / "gone")]) == 2


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("tools.refnd.approve", "refund"),
        ("skills.retruns.auto_load", "returns"),
        ("sub_agents.refund.enabled", "refunds"),
    ],
)
def test_set_adds_no_entry_for_a_mistyped_key(tmp_path, capsys, key, meant):
    shop(tmp_path, f"=== {AGENT}\ntools: [refund]\n")
    before = (tmp_path / AGENT).read_bytes()
    assert main(["set", str(tmp_path), "desk", key, "true"]) == 2
    assert f"mean `{meant}`" in capsys.readouterr().err and (tmp_path / AGENT).read_bytes() == before
    assert main(["set", str(tmp_path), "desk", key.replace(key.split(".")[1], meant), "true"]) == 0
    assert capsys.readouterr().err == ""


def test_set_writes_a_value_that_names_nothing_yet_and_says_so(tmp_path, capsys):
    shop(tmp_path, f"=== {AGENT}\ntools: [gone]\n")
    assert main(["set", str(tmp_path), "desk", "hooks.step_end", "Later"]) == 0
    (said,) = capsys.readouterr().err.splitlines()
    assert "no flow `Later`" in said and "Later" in (tmp_path / AGENT).read_text()
    assert main(["set", str(tmp_path), "desk", "tools.gone.enabled", "false"]) == 0
