"""Ticking the tools of an API or an MCP server changes only the entries concerned."""

import json

import pytest

from studio.analysis.edits.changes import edited
from studio.analysis.edits.tool_sources import offer_mcp_tools, offer_operations, offered_operations
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

OPERATIONS = ["get", "list", "pay"]
AGENT = "AI/Agents/desk/agent.yaml"
SPEC = {"openapi": "3.0.0", "paths": {f"/{name}": {"get": {"operationId": name}} for name in OPERATIONS}}


@pytest.fixture
def load(tmp_path):
    def load(text):
        config = "api_interfaces: {shop: {openapi: shop.json}}\nmcp_interfaces: {files: {command: [files]}}"
        write_files(tmp_path, f"=== studio.yaml\n{config}\n=== shop.json\n{json.dumps(SPEC)}\n=== {AGENT}\n")
        (tmp_path / AGENT).write_text(text)
        project = ProjectLoader(tmp_path).load()
        return project, project.find_agent("desk")

    return load


@pytest.mark.parametrize(
    ("before", "chosen", "after"),
    [
        ("description: D\n", ["get"], "description: D\ntools:\n  - query\n  - current_datetime\n  - API__shop__get\n"),
        ("tools:\n  - query  # why\n", OPERATIONS, "tools:\n  - query  # why\n  - API__shop__*\n"),
        ("tools:\n  - API__shop__*\n", ["get", "pay"], "tools:\n  - API__shop__get\n  - API__shop__pay\n"),
        ("tools: [API__shop__*]\n", OPERATIONS, "tools: [API__shop__*]\n"),
        ("tools: [API__shop__get]\n", [], "tools: []\n"),
        (
            "tools:\n  - API__shop__list\n  - API__shop__pay: {approve: false}  # safe\n",
            ["get"],
            "tools:\n  - API__shop__pay: {enabled: false, approve: false}  # safe\n  - API__shop__get\n",
        ),
        (
            "tools:\n  - API__shop__pay: {approve: true, enabled: false}\n",
            ["pay"],
            "tools:\n  - API__shop__pay: {approve: true}\n",
        ),
        (
            "tools:\n  - name: API__shop__*\n    approve: true\n",
            ["get", "list"],
            "tools:\n  - name: API__shop__*\n    approve: true\n  - name: API__shop__pay\n    enabled: false\n",
        ),
    ],
)
def test_the_agent_offers_the_chosen_operations_and_keeps_its_guards(load, before, chosen, after):
    assert edited(before, offer_operations(*load(before), "shop", chosen, OPERATIONS)) == after
    _, agent = load(after)
    assert offered_operations(agent, "shop") == set(chosen)


def test_nearly_all_of_many_operations_are_written_as_a_pattern_with_its_exceptions(load):
    available = [f"op{number}" for number in range(100)]
    after = edited("tools: [query]\n", offer_operations(*load("tools: [query]\n"), "shop", available[1:], available))
    assert after == "tools: [query, API__shop__*, {API__shop__op0: {enabled: false}}]\n"


def test_a_pattern_that_turns_a_chosen_operation_off_is_named(load):
    with pytest.raises(StudioError, match=r"API__shop__p\*"):
        offer_operations(*load("tools: [{API__shop__p*: {enabled: false}}]\n"), "shop", ["pay"], OPERATIONS)


@pytest.mark.parametrize("before", ["", "mcp_interfaces: [files]\n", "mcp_interfaces: [{files: {tools: [w*]}}]\n"])
@pytest.mark.parametrize("chosen", [["read", "list"], []])
def test_the_chosen_mcp_tools_become_the_servers_filter(load, before, chosen):
    _, agent = load(edited(before, offer_mcp_tools(*load(before), "files", chosen)))
    assert agent.mcp_tool_filters == {"files": tuple(chosen)}
