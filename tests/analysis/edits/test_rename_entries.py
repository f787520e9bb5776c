import pytest

from studio.analysis.diagnostics import check
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.refactor.rename_entries import rename_entry
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader

AGENT = "AI/Agents/desk/agent.yaml"
FILES = {
    "studio.yaml": """\
llm_interfaces:
  default: {model: openai/a, fallback: [quick]}
  quick:  # cheap
    model: openai/b
mcp_interfaces:
  files: {command: [server], env: {TOKEN: x}}
""",
    "studio.local.yaml": "llm_interfaces:\n  quick: {model: openai/c}\n",
    AGENT: """\
description: Desk
mcp_interfaces: [files]
tools: [MCP__files__read]
spawners:
  critic: {model_role: quick}
settings: {compaction_interface: quick}
""",
    "AI/Agents/desk/Evals/a.yaml": """\
say: Hello
judge_model: quick
expect: {called: [spawn_critic, MCP__files__read], went_to: [critic]}
""",
}


@pytest.fixture
def loader(tmp_path):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    return ProjectLoader(tmp_path)


@pytest.mark.parametrize(
    ("path", "key_path"),
    [
        ("studio.yaml", ["llm_interfaces", "quick"]),
        ("studio.yaml", ["mcp_interfaces", "files"]),
        ("studio.yaml", ["mcp_interfaces", "files", "env", "TOKEN"]),
        (AGENT, ["spawners", "critic"]),
    ],
)
def test_renaming_an_entry_updates_every_use(loader, path, key_path):
    before = [problem.code for problem in check(loader.load())]
    apply_change(loader.root, rename_entry(loader.load(), path, key_path, "other").change())
    for file, text in FILES.items():
        assert (loader.root / file).read_text() == text.replace(key_path[-1], "other")
    assert [problem.code for problem in check(loader.load())] == before


@pytest.mark.parametrize(
    ("old", "new", "words"), [("default", "main", "names no model"), ("quick", "default", "taken")]
)
def test_a_rename_that_would_change_an_agents_model_is_refused(loader, old, new, words):
    with pytest.raises(StudioError, match=words):
        rename_entry(loader.load(), "studio.yaml", ["llm_interfaces", old], new)
