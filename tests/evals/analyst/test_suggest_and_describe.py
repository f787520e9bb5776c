"""Suggest tests, and Describe a team."""

import json

import pytest

from studio.analysis.diagnostics import check
from studio.analysis.disclosure import analyst_model
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.proposals import change_from, create_team
from studio.errors import StudioError
from studio.evals.analyst.describing import describe_team
from studio.evals.analyst.suggesting import suggest_tests
from studio.evals.runner import run_tests
from studio.project.loading.loader import ProjectLoader
from studio.protocol.proposals import DescribeTeam, SuggestTests


def member(name, parent=""):
    return {"name": name, "description": f"About: {name}", "system_prompt": "You help.\n# Always.", "parent": parent}


async def test_suggested_tests_are_run_first_and_stop_no_build(desk):
    paid = {"mocks": [{"name": "pay", "returns": "ok"}]}
    tests = [
        {"name": "Card", "message": "My card", "expect": {"went_to": ["cards"]}, **paid},
        {"name": "card", "message": "My mortgage", "expect": {"went_to": ["loans"]}},
        {"name": "typo", "message": "Hi", "expect": {"went_to": ["nobody"]}},
        {"name": "faked", "message": "Hi", "expect": {"contains": ["x"]}, "mocks": [{"name": "task", "returns": "x"}]},
    ]
    desk.models.replies = [json.dumps({"tests": tests})]
    before = desk.files()
    suggestions = await suggest_tests(desk.project, SuggestTests("main"))
    assert desk.files() == before
    assert [(test.name, bool(test.failure)) for test in suggestions.tests] == [
        ("main/card", False),
        ("main/card-2", True),
    ]
    assert len(suggestions.notes) == 2

    apply_change(desk.root, change_from("Save", [file for test in suggestions.tests for file in test.files]))
    assert sorted(result.status for result in await run_tests(desk.root)) == ["passed", "skipped"]


async def test_a_described_team_becomes_a_valid_project_on_the_same_model(desk, tmp_path_factory):
    wrong = [member("desk"), member("../out")]
    right = [member("desk"), member("orders"), member("refunds", "orders")]
    desk.models.replies = [json.dumps({"agents": agents}) for agents in (wrong, right)]
    draft = await describe_team(desk.project, DescribeTeam("A shop"))
    assert desk.models.asked[0].goal == "A shop"

    folder = create_team(tmp_path_factory.mktemp("new") / "shop", draft, analyst_model(desk.project))
    project = ProjectLoader(folder).load()
    assert list(project.team.agents) == ["desk", "desk/orders", "desk/orders/refunds"]
    assert project.team.agents["desk"].system_prompt.strip() == "You help.\n# Always."
    assert project.team.config.interface("default").api_base == desk.harness.provider.url
    assert not [problem for problem in check(project) if problem.severity == "error"]


async def test_a_team_that_never_validates_is_an_error(desk):
    desk.models.replies = [json.dumps({"agents": [member("desk"), member("orders", "nobody")]})]
    with pytest.raises(StudioError, match="no earlier agent"):
        await describe_team(desk.project, DescribeTeam("A shop"))
