import random

import pytest

from studio.agents.listed_tools import ListedTools
from studio.analysis.diagnostics import blocking
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.project.loading.loader import ProjectLoader
from studio.project.uses import flows_of
from tests.support.files import write_files
from tests.support.projects import AGENT, SUB, found, shop

REFUNDS, FRAUD = f"{SUB}/refunds.yaml", f"{SUB}/refunds/Subagents/fraud.yaml"
SKILL, GUARDS = "shop/AI/Skills/returns.md", "shop/Flows/guards.py"
FLOWS = "def Check(arguments): ...\ndef Other(arguments): ...\ndef Audit(result): ...\n"
ALL = "{approve: true, before: Check, after: Audit, bind: {order: orderId}, read_only: true}"
IN_FULL = {"approve", "before Check", "after Audit", "order=orderId", "read_only"}


def team(root, parent, child, more=""):
    files = f"=== {GUARDS}\n{FLOWS}=== {AGENT}\n{parent}\n=== {REFUNDS}\ndescription: Refunds\n{child}\n{more}"
    return shop(root, files)


def skill(tools):
    return f"=== {SKILL}\n---\ndescription: Returns\ntools: {tools}\n---\n"


def applied(project, tool, agent="shop/desk/refunds", skills_read=()):
    """What the runtime would do around a call; None when the tool is not offered."""
    rules = ListedTools(project.team.agents[agent], skills_read).rules(tool)
    if rules is None:
        return None
    said = {option for rule in rules for option in ("approve", "read_only") if getattr(rule, option)}
    said |= {f"{at} {getattr(rule, at).name}" for rule in rules for at in ("before", "after") if getattr(rule, at)}
    return said | {f"{binding.parameter}={binding.input}" for rule in rules for binding in rule.bind}


@pytest.mark.parametrize(
    ("options", "lost", "gained"),
    [
        ("{}", set(), set()),
        ("{before: , approve: ~}", set(), set()),
        ("{approve: false}", {"approve"}, set()),
        ("{read_only: no}", {"read_only"}, set()),
        ("{before: none}", {"before Check"}, set()),
        ("{after: False}", {"after Audit"}, set()),
        ("{bind: {}}", {"order=orderId"}, set()),
        ("{before: Other}", {"before Check"}, {"before Other"}),
        ("{bind: {order: ticket}}", {"order=orderId"}, {"order=ticket"}),
    ],
)
def test_a_child_inherits_each_option_that_it_does_not_set(tmp_path, options, lost, gained):
    project = team(tmp_path, f"tools: [refund: {ALL}]", f"tools: [refund: {options}]").load()
    assert applied(project, "refund") == IN_FULL - lost | gained
    assert applied(project, "refund", "shop/desk") == IN_FULL
    assert not blocking(project, "shop/desk")


@pytest.mark.parametrize(
    ("parent", "child", "more", "tool"),
    [
        (f"tools: [LU__shop__refund: {ALL}]", "tools: [refund]", "", "refund"),
        (f"tools: [refund: {ALL}]", "tools: [LU__shop__refund]", "", "LU__shop__refund"),
        (f"tools: [refund: {ALL}]", "skills: [returns]", skill("[refund]"), "refund"),
        ("skills: [returns]", "tools: [refund]", skill(f"[refund: {ALL}]"), "refund"),
        (f"tools: [refund: {{enabled: false, {ALL[1:]}]", "tools: [refund]", "", "refund"),
        (f"tools: [MCP__files__rm_*: {ALL}]", "mcp_interfaces: [files]", "", "MCP__files__rm_all"),
        (f"tools: [MCP__*: {ALL}]", "mcp_interfaces: [files]\ntools: [MCP__files__rm]", "", "MCP__files__rm"),
        (f"tools: [MCP__files__rm: {ALL}]", "mcp_interfaces: [files]\ntools: [MCP__files__*]", "", "MCP__files__rm"),
    ],
)
def test_options_hold_however_the_tool_is_listed(tmp_path, parent, child, more, tool):
    project = team(tmp_path, parent, child, more).load()
    assert applied(project, tool, skills_read=["returns"]) == IN_FULL
    assert {"Check", "Audit"} <= {flow.name for flow in flows_of(project.team.agents["shop/desk/refunds"])}


def test_a_default_built_in_is_guarded(tmp_path):
    project = team(tmp_path, "tools: [current_datetime: {approve: true}]", "").load()
    assert applied(project, "current_datetime") == {"approve"}


def test_a_child_turns_an_option_off_for_one_tool_of_a_pattern(tmp_path):
    child = "mcp_interfaces: [files]\ntools: [MCP__files__rm_temp: {approve: false}]"
    project = team(tmp_path, "tools: [MCP__files__rm_*: {approve: true, before: Check}]", child).load()
    assert applied(project, "MCP__files__rm_temp") == {"before Check"}
    assert applied(project, "MCP__files__rm_all") == {"approve", "before Check"}
    assert applied(project, "MCP__files__read") == set()


def test_an_unread_skill_turns_nothing_off(tmp_path):
    child = "tools: [refund]\nskills: [returns]"
    project = team(tmp_path, "tools: [refund: {approve: true}]", child, skill("[refund: {approve: false}]")).load()
    assert applied(project, "refund") == {"approve"}
    assert applied(project, "refund", skills_read=["returns"]) == set()


def test_all_entries_of_the_nearest_agent_apply(tmp_path):
    parent = "tools: [refund: {before: Check}]\nskills: [returns]"
    project = team(tmp_path, parent, "tools: [refund]", skill("[refund: {before: Other}]")).load()
    assert applied(project, "refund") == {"before Check", "before Other"}


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("tools: []", {"approve", "before Check"}),
        ("tools: [refund: {approve: false}]", {"before Check"}),
        ("tools: [refund: {before: Other}]", {"approve", "before Other"}),
    ],
)
def test_a_grandchild_takes_each_option_from_the_nearest_agent(tmp_path, middle, expected):
    fraud = f"=== {FRAUD}\ndescription: Fraud\ntools: [refund]\n"
    project = team(tmp_path, "tools: [refund: {approve: true, before: Check}]", middle, fraud).load()
    assert applied(project, "refund", "shop/desk/refunds/fraud") == expected


def test_a_sibling_inherits_and_a_linked_agent_does_not(tmp_path):
    parent = "tools: [refund: {approve: true}]\nsub_agents: [night: {sibling: true}, support: {lu: crm}]"
    others = (
        "=== shop/AI/Agents/desk/night.yaml\ndescription: Night\ntools: [refund]\n"
        "=== crm/AI/Agents/support/agent.yaml\ndescription: Tickets\ntools: [LU__shop__refund]\n"
    )
    project = team(tmp_path, parent, "", others).load()
    assert applied(project, "refund", "shop/desk/night") == {"approve"}
    assert applied(project, "LU__shop__refund", "crm/support") == set()


def test_another_products_flow_of_the_same_name_is_another_tool(tmp_path):
    other = '=== crm/Flows/a.py\ndef refund() -> str:\n    """Another."""\n'
    project = team(tmp_path, "tools: [refund: {approve: true}]", "tools: [LU__crm__refund]", other).load()
    assert applied(project, "LU__crm__refund") == set()


def test_an_inherited_entry_offers_nothing(tmp_path):
    child = team(tmp_path, f"tools: [refund: {ALL}]", "tools: []").load().team.agents["shop/desk/refunds"]
    assert list(ListedTools(child).offered()) == []
    assert flows_of(child) == []
    assert child.inputs == ()


def test_a_flow_named_none_is_still_a_guard(tmp_path):
    flow = "=== shop/Flows/odd.py\ndef none(arguments): ...\n"
    assert applied(team(tmp_path, "", "tools: [refund: {before: none}]", flow).load(), "refund") == {"before none"}


@pytest.mark.parametrize(
    ("child", "more", "inputs"),
    [
        ("tools: [refund]", "", [("clerk", True), ("orderId", False)]),
        ("tools: [refund: {before: none}]", "", [("orderId", False)]),
        ("skills: [returns]", skill("[refund: {before: none, bind: {}}]"), []),
        ("tools: [refund: {enabled: false}]", "", []),
        ("mcp_interfaces: [files]", "", [("clerk", True)]),
        ("mcp_interfaces: [files]\ntools: [MCP__files__*: {before: none}]", "", []),
    ],
)
def test_only_inherited_options_that_can_apply_bring_inputs(tmp_path, child, more, inputs):
    parent = "tools: [refund: {before: Guard, bind: {order: orderId}}, MCP__files__rm: {before: Guard}]"
    agent = team(tmp_path, parent, child, more).load().team.agents["shop/desk/refunds"]
    assert [(need.name, need.required) for need in agent.inputs] == inputs


@pytest.mark.parametrize(
    ("parent", "more", "codes"),
    [
        ("tools: [refund: {before: Chek}]", "", ["missing-hook"]),
        ("tools: [refnd: {approve: true}]", "", ["missing-flow"]),
        ("skills: [returns]", skill("[refund: {before: Chek}]"), ["missing-hook"]),
        ("skills: [returns]", skill("[refund: {aprove: true}]"), ["unknown-key"]),
        ("skills: [retrns]", "", ["missing-skill"]),
        ("tools: [refund: {before: Check}]", f"=== {GUARDS}\nimport no_such_module\n{FLOWS}", ["missing-import"]),
        ("tools: [refnd, current_datetime: {before: Chek}]\nhooks: {step_end: Gone}", "", []),
    ],
)
def test_a_child_run_alone_is_stopped_by_errors_that_would_cost_it_a_guard(tmp_path, parent, more, codes):
    project = team(tmp_path, parent, "tools: [refund]", more).load()
    assert [problem.code for problem in blocking(project, "shop/desk/refunds")] == codes


def test_renaming_a_guard_keeps_it_on_the_child(tmp_path):
    loader = team(tmp_path, "tools: [refund: {before: Check}]", "tools: [refund]")
    apply_change(tmp_path, rename_flow(loader.load(), GUARDS, "Check", "Verify").change())
    assert applied(loader.load(), "refund") == {"before Verify"}
    assert found(loader.load()) == []


def test_reloading_after_each_edit_gives_what_a_fresh_load_gives(tmp_path):
    entries = [
        "[]",
        "[refund]",
        f"[refund: {ALL}]",
        "[refund: {before: Other, approve: no}]",
        "[refund: {after: none}]",
    ]
    agents = [f"description: A\n{more}tools: {tools}\n" for tools in entries for more in ("", "skills: [returns]\n")]
    texts = {
        **dict.fromkeys((AGENT, REFUNDS, FRAUD), agents),
        SKILL: [skill(tools).partition("\n")[2] for tools in entries],
        GUARDS: [FLOWS, f"\n{FLOWS}", f"\n\n{FLOWS}", FLOWS.replace("(arguments", "(arguments, clerk")],
    }
    loader = team(tmp_path, "", "", f"=== {FRAUD}\ndescription: Fraud\n")
    chance, buffers = random.Random(7), {}
    for _ in range(150):
        path = chance.choice([*texts, GUARDS])
        buffers[path] = chance.choice(texts[path])
        assert loader.load(buffers, rescan=False).team == ProjectLoader(tmp_path).load(buffers).team


def test_a_database_is_inherited_unless_the_child_names_one(tmp_path):
    loader = team(tmp_path, "settings: {database: all.db}", "")
    assert [agent.id for agent in loader.load().team.agents.values() if agent.inherits_database] == [
        "shop/desk/refunds"
    ]
    write_files(tmp_path, f"=== {REFUNDS}\nsettings: {{database: all.db}}\n")
    assert not any(agent.inherits_database for agent in loader.load().team.agents.values())
