import json

import pytest

from studio.cli import main
from tests.support.projects import AGENT, SUB, shop


@pytest.fixture
def validate(tmp_path, capsys, monkeypatch):
    def run(files, *options):
        shop(tmp_path / "my, agents", files)
        monkeypatch.chdir(tmp_path)
        main(["validate", "my, agents", *options])
        return capsys.readouterr().out

    return run


def test_text_marks_the_place(validate):
    lines = validate(f"=== {AGENT}\nx-a: 1\ntools: [query, zzz] # \t名").splitlines()
    assert lines[1:] == ["    2 | tools: [query, zzz] #  名", "      |                ^^^"]
    assert validate(f"=== {AGENT}\n{{description: 名前, tools: [zzz]}}").splitlines()[2] == f"      | {' ' * 28}^^^"


def test_a_long_line_is_cut_around_the_mark(validate):
    _, line, marks = validate(f"=== {AGENT}\n{{description: {'a ' * 500}, tools: [zzz]}}").splitlines()
    assert len(line) < 130 and line[marks.index("^") :].startswith("zzz")


@pytest.mark.parametrize(
    "interface", ["{model: ollama_chat/b, params: {api_key: %s}, zzz: 1}", "{api_key_env: %s}", "{token: %s"]
)
@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_no_report_shows_a_key(validate, interface, form):
    out = validate(f"=== studio.yaml\nllm_interfaces:\n  default: {interface % 'not-a-real-one'}", "--format", form)
    assert "studio.yaml" in out and "not-a-real-one" not in out


def test_github_annotations_are_escaped(validate):
    out = validate(f'=== {AGENT}\nskills: ["5%\\n::stop"]\nsnap_a: 1', "--format", "github").splitlines()
    place = f"file=my%2C agents/{AGENT},line=1,endLine=1,col=10,endColumn=22,title=missing-skill"
    assert out[0].startswith(f"::error {place}::There is no skill `5%25%0A::stop`.")
    assert len(out) == 2 and out[1].startswith("::notice ")


def test_sarif_lists_rules_and_positions(validate):
    log = json.loads(validate(f"=== {SUB}/é.yaml\ndescription: a\nsnap_a: 1\ntools: [zzz]", "--format", "sarif"))
    (run,) = log["runs"]
    assert log["version"] == "2.1.0" and run["columnKind"] == "unicodeCodePoints"
    rules = run["tool"]["driver"]["rules"]
    assert [(rules[result["ruleIndex"]]["id"], result["level"]) for result in run["results"]] == [
        ("no-effect", "note"),
        ("missing-flow", "error"),
    ]
    assert run["results"][1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": f"my%2C%20agents/{SUB}/%C3%A9.yaml"},
        "region": {"startLine": 3, "startColumn": 9, "endLine": 3, "endColumn": 12},
    }
