"""The keys of MCP and API interfaces, as the loader reads them."""

import pytest

from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.form_edits import set_from_text
from studio.analysis.edits.refactor.rename import rename_subject
from studio.project.loading.command_line import command_words
from studio.project.loading.loader import ProjectLoader


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (["python server.py"], ["python", "server.py"]),
        (["python -u", "my server.py"], ["python", "-u", "my server.py"]),
        (["python 'my server.py' --tag=#1"], ["python", "my server.py", "--tag=#1"]),
        ([r'"C:\Program Files\node.exe" tools\a.js'], [r"C:\Program Files\node.exe", r"tools\a.js"]),
        (["my tools/run"], ["my tools/run"]),
        (["my tools/run --port 1"], ["my tools/run", "--port", "1"]),
        (["/home/o'neil/run", "a"], ["/home/o'neil/run", "a"]),
    ],
)
def test_a_command_line_is_split_into_words(tmp_path, written, words):
    (tmp_path / "my tools").mkdir()
    (tmp_path / "my tools" / "run").touch()
    assert list(command_words(written, tmp_path)) == words


def test_an_agent_keeps_the_tool_filter_of_each_server(harness):
    harness.configure("mcp_interfaces: {a: {command: run a}, b: {command: [b]}, c: {command: [c]}}")
    harness.agents(main="mcp_interfaces: [a, {b: {tools: [read_*]}}, {name: c, tools: []}]")
    team = ProjectLoader(harness.root).load().team
    assert team.config.mcp_interfaces["a"].command == ("run", "a")
    assert team.agents["main"].mcp_interfaces == ("a", "b", "c")
    assert team.agents["main"].mcp_tool_filters == {"b": ("read_*",), "c": ()}


def test_an_input_in_a_header_is_declared_by_the_agents_that_use_the_server(harness):
    harness.configure("mcp_interfaces: {a: {url: 'http://localhost', headers: {Authorization: '${input.token}'}}}")
    harness.agents(main="mcp_interfaces: [a]")
    assert [declared.name for declared in ProjectLoader(harness.root).load().team.agents["main"].inputs] == ["token"]


def test_an_api_interface_is_read(harness):
    harness.write("=== shop.yaml\nopenapi: 3.0.0\npaths: {}")
    harness.configure("api_interfaces: {shop: {openapi: ./shop.yaml, base_url: 'http://localhost'}}")
    api = ProjectLoader(harness.root).load().team.config.api_interfaces["shop"]
    assert (api.openapi, api.base_url) == ("shop.yaml", "http://localhost")


def test_renaming_a_server_keeps_its_filter(harness):
    harness.configure("mcp_interfaces: {a: {command: run a}}")
    harness.agents(main="mcp_interfaces: [a: {tools: [read_*]}]")
    loader = ProjectLoader(harness.root)
    apply_change(harness.root, rename_subject(loader.load(), "mcp", "studio.yaml", "a", "files").change(set()))
    assert loader.load().team.agents["main"].mcp_tool_filters == {"files": ("read_*",)}


def test_a_command_that_is_entered_in_a_form_is_split_at_spaces_alone(harness):
    loader = ProjectLoader(harness.root)
    change = set_from_text(loader.load(), "studio.yaml", ["mcp_interfaces", "a", "command"], "run --only a,b")
    apply_change(harness.root, change)
    assert loader.load().team.config.mcp_interfaces["a"].command == ("run", "--only", "a,b")
