import pytest

from studio.errors import StudioError
from tests.support.harness import echo, task
from tests.support.provider import call

PROJECT = """
=== CLAUDE.md
main rules.
=== .mcp.json
{"mcpServers": {"box": {"command": PYTHON, "args": [SERVER]}}}
=== .claude/settings.json
{"permissions": {"allow": ["mcp__box__refuse"], "deny": ["mcp__box__die", "Agent(banned)", "Read(./.env)"]}}
=== .claude/skills/style/SKILL.md
---
name: style
description: House style: short
---
Be brief.
=== .claude/agents/review/reader.md
---
name: reader
description: Use when: reading.\\nExamples: <example>user: "Read"</example>
tools: Read, Bash(git log:*), mcp__box__refuse, mcp__box__about, Agent(plain)
model: opus
maxTurns: 4
effort: high
skills: style
---

reader reads.

---
Second part.
=== .claude/agents/plain.md
---
name: plain
description: Thinks
tools: []
---
plain thinks.
=== .claude/agents/banned.md
---
name: banned
description: Never
permissionMode: plan
---
banned
=== .claude/agents/README.md
Our agents.
"""


def test_a_project_is_carried_over(run_import):
    new = run_import(PROJECT)
    reader = new["main/reader"]
    assert new.routes("main") == {"plain": "task", "reader": "task"}
    assert new.routes("main/reader") == {"plain": "task"}
    assert reader.system_prompt == "reader reads.\n\n---\nSecond part.\n"
    assert reader.description == 'Use when: reading.\nExamples: <example>user: "Read"</example>'
    assert reader.settings.max_iterations == 4
    assert reader.settings.thinking == "high"
    assert new.model("main/reader").model.startswith("anthropic/claude-opus")
    assert [(skill.description, skill.body, skill.auto_load) for skill in reader.skills] == [
        ("House style: short", "Be brief.", True)
    ]
    assert not new["plain"].mcp_interfaces
    assert [(tool.name, tool.enabled) for tool in new["banned"].tools] == [("MCP__box__*", False)]
    assert new.noted("`Read`, `Bash(git log:*)`.") == [".claude/agents/review/reader.md:4 left out"]
    assert new.noted("front matter") == [".claude/agents/README.md:1 left out"]
    assert not new.noted("not a key")


async def test_an_imported_agent_runs_within_its_tool_list_and_permissions(import_into_harness, harness):
    import_into_harness(PROJECT)
    calls = [call(f"MCP__box__{name}") for name in ("refuse", "stall", "about")]
    harness.respond(main=[[task("reader")], echo], reader=[calls, echo])
    done = await harness.run()
    assert [question.tool for question in done.questions] == ["MCP__box__about"]
    codes = [harness.steps(done, f"MCP__box__{name}")[0].failure.code for name in ("refuse", "stall")]
    assert codes == ["mcp_failed", "unknown_tool"]
    assert "MCP__box__die" not in harness.requests("main")[0].tools


@pytest.mark.parametrize(
    "description",
    [
        "Use when: asked",
        "[Beta] checks `code`: all of it",
        '"Quoted" and more',
        'Examples:\n\n<example>\nContext: A test\nuser: "Hi"\nnote: x\nassistant: Hello\n</example>',
        "Chats\nuser: Hi\nassistant: Hello",
        "Open: <example>\nuser: Hi",
    ],
)
def test_front_matter_need_not_be_yaml(run_import, description):
    new = run_import(
        f"=== a.md\n---\nname: a\ndescription: {description}\ntools:\n  - Grep\nmood: calm\n---\nText", "a.md"
    )
    assert new.report.agents == ("a",)
    assert new["a"].description == description
    assert new["a"].system_prompt == "Text"
    assert new.noted("`Grep`") == [f"a.md:{4 + description.count(chr(10))} left out"]
    assert new.noted("`mood`") == [f"a.md:{6 + description.count(chr(10))} left out"]


@pytest.mark.parametrize("line", ["Tools: Read", "allowed-tools: Read", "disallowedTools: mcp__*", "tools: {a: b}"])
def test_no_spelling_of_a_restriction_grants_a_server(run_import, line):
    new = run_import(f"=== a.md\n---\nname: a\n{line}\nmcpServers:\n  - box: {{command: box}}\n---\n", "a.md")
    assert list(new.config.mcp_interfaces) == ["box"]
    assert new["a"].mcp_interfaces == ()


def test_denying_the_agent_tool_leaves_no_hand_off(run_import):
    new = run_import(PROJECT.replace('"Agent(banned)"', '\n\t"Task"'))
    assert new.routes("main") == new.routes("reader") == {}


def test_settings_that_cannot_be_read_stop_the_import(run_import):
    with pytest.raises(StudioError, match=r"settings\.json:1: .* Mend this file"):
        run_import(PROJECT.replace('"deny":', '"deny"'))


@pytest.mark.parametrize("other", ["", "color: a: b\n"])
@pytest.mark.parametrize(
    ("written", "read"),
    [("Fix #1 bugs in the C# code", None), ("#1 fixer", None), ("'Fix #1' # a comment", "Fix #1")],
)
def test_a_hash_does_not_end_a_description(run_import, written, read, other):
    imported = run_import(f"=== .claude/agents/db.md\n---\nname: db # short\n{other}description: {written}\n---\nBody")
    assert imported["db"].description == (read or written)
