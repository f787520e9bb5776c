import pytest

from studio.analysis.diagnostics import check, fixes_for
from studio.analysis.edits.changes import apply_change
from studio.cli import main
from tests.support.projects import AGENT, SUB, found, shop

REFUNDS = f"{SUB}/refunds.yaml"
SKILL = "shop/AI/Skills/returns.md"
CASE = "shop/AI/Agents/desk/Evals/a.yaml"
FLOW = "shop/Flows/more.py"
MODELS = "llm_interfaces:\n  default: "


def offered(project):
    (problem,) = check(project)
    return {fix.title: fix for fix in fixes_for(project, problem)}


@pytest.mark.parametrize(
    ("path", "before", "title", "after", "unambiguous"),
    [
        (AGENT, "tools: [refnd]  # pay", "Change to refund", "tools: [refund]  # pay", True),
        (AGENT, "tools: [refunds]", "Change to refund", "tools: [refund]", False),
        (AGENT, "tools: [defund]", "Change to refund", "tools: [refund]", False),
        (AGENT, "tools: [refund2]", "Change to refund", "tools: [refund]", False),
        (AGENT, "tools: [refu]", "Change to refund", "tools: [refund]", False),
        (AGENT, "tools:\n- 'Refund': {approve: true}", "Change to refund", "tools:\n- 'refund': {approve: true}", True),
        (AGENT, "tools: [LU__shop__refnd]", "Change to refund", "tools: [LU__shop__refund]", True),
        (AGENT, "tools: [LU__Shop__refund]", "Change to shop", "tools: [LU__shop__refund]", True),
        (AGENT, "tools: [MCP__fiels__*]", "Change to files", "tools: [MCP__files__*]", True),
        (AGENT, "x-a: &a [refnd]\ntools: *a", "Change to refund", "x-a: &a [refund]\ntools: *a", True),
        (AGENT, "tools: [zzz]", "Remove the entry", "tools: []", False),
        (AGENT, "tools: [task, refund]", "Remove the entry", "tools: [refund]", False),
        (AGENT, "tools: [refund: {before: Zzz}]", "Remove the hook", "tools: [refund]", False),
        (AGENT, "hooks: {step_start: loadScope}", "Change to LoadScope", "hooks: {step_start: LoadScope}", True),
        (AGENT, "sub_agents:\n- refunds\n- {name: zzz, lu: crm}", "Remove the entry", "sub_agents:\n- refunds", False),
        (AGENT, "sub_agents: [support: {lu: CRM}]", "Change to crm", "sub_agents: [support: {lu: crm}]", True),
        (AGENT, "descripton: a  # b", "Change to description", "description: a  # b", True),
        (AGENT, "tool: [refund]", "Change to tools", "tools: [refund]", True),
        (AGENT, "tools: [refund: {aprove: yes}]", "Change to approve", "tools: [refund: {approve: yes}]", True),
        (AGENT, "zzz: 1\ncopies: no", "Remove zzz", "copies: no", False),
        (AGENT, "max_retries: 1  # few", "Move to settings", "settings:\n  max_retries: 1  # few", True),
        (AGENT, "settings:\n  timeout: 1\n  copies: no", "Move it out", "copies: no\nsettings:\n  timeout: 1", True),
        (AGENT, "subagent_questions: anwser", "Change to answer", "subagent_questions: answer", True),
        (AGENT, "tools: refund", "Make it a list", "tools:\n  - refund", True),
        (AGENT, "tools: [refund, refund]", "Remove the entry", "tools: [refund]", True),
        (AGENT, "tools: [refund, refund: {approve: yes}]", "Remove the entry", "tools: [refund]", False),
        (AGENT, "copies: no\nobservability: no", "Remove observability", "copies: no", False),
        (REFUNDS, "description: a\nplanning: true", "Remove planning", "description: a", False),
        (REFUNDS, "description: a\nresponse_prompt: b", "Move to constraints", "description: a\nconstraints: b", False),
        (
            AGENT,
            "sub_agents: \n- refunds: {invoke: delegate}",
            "Call it by task",
            "sub_agents: \n- refunds: {invoke: task}",
            False,
        ),
        (
            AGENT,
            "sub_agents: [{name: refunds, invoke: delegate}]",
            "Turn on delegate",
            "sub_agents: [{name: refunds, invoke: delegate}]\ndelegate: true",
            False,
        ),
        (
            AGENT,
            "system_prompt: Hand over to `refund`",
            "Change to refunds",
            "system_prompt: Hand over to `refunds`",
            False,
        ),
        (
            AGENT,
            "system_prompt: Ask `refunds`\nsub_agents: [refunds: {enabled: no}]",
            "Unmute refunds",
            "system_prompt: Ask `refunds`",
            False,
        ),
        (
            AGENT,
            "copies: no  # studio: ignore link-cycel",
            "Change to link-cycle",
            "copies: no  # studio: ignore link-cycle",
            False,
        ),
        (
            CASE,
            "message: a\nexpect: {went_to: ['refnds']}",
            "Change to refunds",
            "message: a\nexpect: {went_to: ['refunds']}",
            False,
        ),
        (CASE, "message: a\nreal: qurey", "Change to query", "message: a\nreal: query", False),
        (CASE, "agent: desk/refund\nmessage: a", "Change to desk/refunds", "agent: desk/refunds\nmessage: a", False),
        (FLOW, "é = 'é'; total = 1; x = totl", "Change to total", "é = 'é'; total = 1; x = total", False),
        (FLOW, "from orders import refnd", "Change to refund", "from orders import refund", False),
        (SKILL, "---\nname: a\n---\nSoon.", "Add a description", "---\ndescription: Soon.\nname: a\n---\nSoon.", False),
        ("studio.yaml", MODELS + "{model: opneai/x}", "Change to openai", MODELS + "{model: openai/x}", False),
        (AGENT, "settings: {thinking: low}", "Turn thinking off", "settings: {thinking: off}", False),
        (AGENT, "description: a\nsub_agents: [desk: {lu: shop}]", "Remove the entry", "description: a", False),
        (
            "studio.yaml",
            MODELS + "{model: ollama/q}",
            "Change to ollama_chat/q",
            MODELS + "{model: ollama_chat/q}",
            True,
        ),
        (SKILL, "---\ndescripton: a\n---\nb: c: d", "Change to description", "---\ndescription: a\n---\nb: c: d", True),
        (SKILL, "A month.", "Add front matter", "---\ndescription: A month.\n---\nA month.", False),
    ],
)
def test_an_edit_fixes_the_problem_and_nothing_else(tmp_path, path, before, title, after, unambiguous):
    loader = shop(tmp_path, f"=== {path}\n{before}\n")
    fix = offered(loader.load())[title]
    apply_change(tmp_path, fix.change)
    assert (tmp_path / path).read_text().strip() == after
    assert fix.unambiguous == unambiguous
    assert found(loader.load()) == []


@pytest.mark.parametrize(
    ("wrong", "title", "right"),
    [
        (f"{SUB}/a.yaml.txt", "Rename to a.yaml", f"{SUB}/a.yaml"),
        (f"{SUB}/refunds/a.yaml", "Move it there", f"{SUB}/refunds/Subagents/a.yaml"),
        ("crm/AI/Agents/support/subagents/a.yaml", "Rename to Subagents", "crm/AI/Agents/support/Subagents/a.yaml"),
        ("shop/AI/Agents/b/agents.yaml", "Rename to agent.yaml", "shop/AI/Agents/b/agent.yaml"),
        ("shop/AI/Agents/b.yaml", "Move it there", "shop/AI/Agents/b/agent.yaml"),
        ("other/ai/Agents/b/agent.yaml", "Rename to AI", "other/AI/Agents/b/agent.yaml"),
        ("other/Agents/b/agent.yaml", "Move it there", "other/AI/Agents/b/agent.yaml"),
    ],
)
def test_a_near_miss_is_moved_to_where_it_is_read(tmp_path, wrong, title, right):
    loader = shop(tmp_path, f"=== {wrong}\ndescription: Gifts\n")
    fix = offered(loader.load())[title]
    apply_change(tmp_path, fix.change)
    assert loader.load().node_at(right).definition.description == "Gifts"
    assert found(loader.load()) == []
    assert not fix.unambiguous


def test_a_near_miss_is_never_moved_over_something(tmp_path):
    assert offered(shop(tmp_path, f"=== {SUB}/refunds.yaml.txt\ndescription: Other\n").load()) == {}


@pytest.mark.parametrize(("gone", "prompt"), [("system_prompt", "Filed"), ("system_prompt_file", "Typed")])
def test_either_of_two_conflicting_keys_can_go(tmp_path, gone, prompt):
    text = "system_prompt: Typed\nsystem_prompt_file: a.txt"
    loader = shop(tmp_path, f"=== {AGENT}\n{text}\n=== shop/AI/Agents/desk/a.txt\nFiled\n")
    apply_change(tmp_path, offered(loader.load())[f"Remove {gone}"].change)
    assert found(loader.load()) == []
    assert loader.load().find_agent("desk").system_prompt.strip() == prompt


@pytest.mark.parametrize(
    ("text", "made"),
    [
        ("system_prompt: Hand over to `loyalty`", f"{SUB}/loyalty.yaml"),
        ("sub_agents: [loyalty]", f"{SUB}/loyalty.yaml"),
        ("sub_agents: [loyalty: {sibling: true}]", "shop/AI/Agents/desk/loyalty.yaml"),
        ("sub_agents: [loyalty: {lu: crm}]", "crm/AI/Agents/loyalty/agent.yaml"),
        ("skills: [vouchers]", "shop/AI/Skills/vouchers.md"),
        ("tools: [stock]", "shop/Flows/stock.py"),
        ("tools: [LU__crm__stock]", "crm/Flows/stock.py"),
        ("hooks: {step_end: Review}", "shop/Flows/Review.py"),
        ("tools: [refund: {before: Vet}]", "shop/Flows/Vet.py"),
        ("system_prompt_file: texts/p.md", "shop/AI/Agents/desk/texts/p.md"),
    ],
)
def test_creating_what_is_missing(tmp_path, text, made):
    loader = shop(tmp_path, f"=== {AGENT}\n{text}")
    fix = offered(loader.load())["Create it"]
    apply_change(tmp_path, fix.change)
    assert fix.change.open_path == made and not fix.unambiguous
    assert found(loader.load()) == [] and loader.load().team.agents["shop/desk"].inputs == ()


def test_a_new_guard_asks_until_it_is_written(tmp_path):
    project = shop(tmp_path, f"=== {AGENT}\nhooks: {{pre_tool_call: Vet}}").load()
    exec(offered(project)["Create it"].change.edits[0].text, names := {})
    assert names["Vet"]("refund", {}, "1", 1) == "ASK"


def test_declaring_an_input_edits_the_parent(tmp_path):
    loader = shop(tmp_path, f"=== {REFUNDS}\ndescription: a\nhooks: {{step_start: LoadScope}}")
    apply_change(tmp_path, offered(loader.load())["Declare it in desk"].change)
    assert [need.name for need in loader.load().team.agents["shop/desk"].inputs] == ["customerId"]


@pytest.mark.parametrize(
    "text",
    [
        "tools: [refund, refnd: {approve: true}]",
        "description: a\ndescripton: b",
        "thinking: low\nsettings: {thinking: off}",
        "tools: [query: {description: a}]",
        "tools: none",
        "hooks: {pre_tool_call: Gone}",
        "sub_agents: [../../x]",
        "tools: [refnd",
    ],
)
def test_fix_leaves_what_is_in_doubt(tmp_path, text):
    shop(tmp_path, f"=== {AGENT}\n{text}")
    before = (tmp_path / AGENT).read_bytes()
    assert main(["validate", str(tmp_path), "--fix"]) == 1
    assert (tmp_path / AGENT).read_bytes() == before


def test_fix_says_what_it_did_and_is_idempotent(tmp_path, capsys):
    shop(tmp_path)
    text = "\ufeff# Ours\r\ndescripton: é\r\ntool: refnd\r\nsettings:\r\n    timout: 5\r\n"
    (tmp_path / AGENT).write_bytes(text.encode())
    fixed = "\ufeff# Ours\r\ndescription: é\r\ntools:\r\n    - refund\r\nsettings:\r\n    timeout: 5\r\n".encode()
    assert main(["validate", str(tmp_path), "--fix"]) == 0
    said = capsys.readouterr()
    assert f"{AGENT}:2: fixed: Change to description [unknown-key]" in said.err and "Fixed 5 Problems" in said.err
    assert (tmp_path / AGENT).read_bytes() == fixed and said.out == ""
    assert main(["validate", str(tmp_path), "--fix"]) == 0
    assert (tmp_path / AGENT).read_bytes() == fixed and "fixed:" not in capsys.readouterr().err
