import re
from pathlib import Path

import pytest

from studio.analysis.diagnostics import blocking, check
from studio.project.eval_cases import cases_of, read_case
from tests.support.projects import AGENT, found, shop

EVALS = "shop/AI/Agents/desk/Evals"
DESK = f"=== {AGENT}\ntools: [refund]\nmcp_interfaces: [files]\ninputs: [channel]\n"
HEAD = "inputs: {channel: web}\nmessage: Hi\n"


def in_cases(project):
    return [shown for shown, problem in zip(found(project), check(project), strict=True) if "Evals" in problem.path]


@pytest.mark.parametrize(
    ("text", "code", "marked"),
    [
        ("", "missing-key", "one.yaml"),
        ("message: [", "yaml-syntax", "one.yaml"),
        (HEAD + "turns: [Hi]", "conflicting-keys", "turns"),
        (HEAD + "expect: {contain: x}", "unknown-key", "contain"),
        (HEAD + "contains: x", "unknown-key", "contains"),
        (HEAD + "expect: {matches: [a, '(']}", "invalid-value", "'('"),
        (HEAD + "expect: {contains: ''}", "invalid-value", "contains"),
        (HEAD + "now: 01/02/2030", "invalid-value", "01/02/2030"),
        (HEAD + "agent: dusk", "test-unknown-agent", "dusk"),
        (HEAD + "expect: {never_went_to: refund}", "test-unknown-agent", "refund"),
        (HEAD + "expect: {went_to: [refunds: {from: support}]}", "test-unknown-agent", "support"),
        (HEAD + "expect: {went_to: [refunds: {route: delegate}]}", "test-unknown-tool", "refunds: {route: delegate}"),
        (HEAD + "expect: {never_called: [refnud]}", "test-unknown-tool", "refnud"),
        (HEAD + "expect: {called: {refnud: {times: 1}}}", "test-unknown-tool", "refnud"),
        (HEAD + "expect: {called: {refund: {}, task: {}}}", "wrong-type", "{refund: {}, task: {}}"),
        (HEAD + "mocks: [MCP__crm__find]", "test-unknown-tool", "MCP__crm__find"),
        (HEAD + "real: Guard", "test-unknown-tool", "Guard"),
        ("inputs: {channel: web, chanel: web}\nmessage: Hi", "test-unknown-input", "chanel"),
        ("message: Hi", "test-missing-input", "message: Hi"),
    ],
)
def test_a_broken_case_is_a_problem_that_blocks_no_run(tmp_path, text, code, marked):
    project = shop(tmp_path, f"{DESK}=== {EVALS}/one.yaml\n{text}").load()
    assert in_cases(project) == [(code, marked)]
    assert blocking(project, "shop/desk") == []


@pytest.mark.parametrize(
    "text",
    [
        "expect: {called: [{refund: {times: 1}}], never_went_to: [{name: refunds, route: task}]}",
        "expect: {<<: {never_called: [{refund: {by: desk}}]}, went_to: [{refunds: {times: 2}}]}",
        "mocks: [{refund: {returns: {done: true}}}]\nanswers: [{decision: deny, reason: No}]",
        "turns: [{message: Hi, expect: {called: [{name: refund}]}}]",
    ],
)
def test_a_mapping_stands_for_a_list_of_one(text):
    text = text if text.startswith("turns") else HEAD + text
    listed, single = read_case("one.yaml", text), read_case("one.yaml", re.sub(r"[][]", " ", text))
    assert single.values == listed.values
    assert single.problems == []


def test_a_misnamed_case_blocks_no_run(tmp_path):
    project = shop(tmp_path, f"=== {EVALS}/one.yaml.txt\n").load()
    assert in_cases(project) == [("near-miss", "one.yaml.txt")]
    assert blocking(project, "shop/desk") == []


def test_cases_are_listed_by_agent_and_path(tmp_path):
    case = HEAD + "real: [ref*, MCP__files__read, MCP__*]\nexpect: {called: [task, ask_user], went_to: desk/refunds}"
    files = f"{DESK}=== {EVALS}/b/c.yml\n{case}\n=== {EVALS}/a.yaml\n{HEAD}=== {EVALS}/a.recording.json\n"
    project = shop(
        tmp_path, f"{files}=== crm/AI/Agents/desk/agent.yaml\n=== crm/AI/Agents/desk/Evals/a.yaml\nmessage: Hi"
    ).load()
    assert [case.name for case in cases_of(project)] == ["crm/desk/a", "shop/desk/a", "shop/desk/b/c"]
    assert in_cases(project) == []


def test_the_manuals_examples_are_sound_cases():
    page = (Path(__file__).parents[2] / "docs" / "testing.md").read_text("utf-8")
    cases = [text for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "message:" in text]
    assert len(cases) >= 3
    for text in cases:
        assert read_case("one.yaml", text).problems == []
