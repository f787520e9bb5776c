import pytest

from studio.analysis.diagnostics import check, fixes_for
from tests.support.projects import AGENT, SUB, found, shop

TEAM = f'''
=== studio.yaml
llm_interfaces: {{default: {{script: script.yaml}}}}
mcp_interfaces: {{files: {{command: [files-server]}}}}
ignore_problems: [no-secondary-model]
=== {AGENT}
description: Front desk
tools: [refund, points, wrapped, current_datetime: {{enabled: no}}]
inputs: [member]
skills: [returns]
mcp_interfaces: [files]
delegate: true
background_tasks: true
allow_sub_agents: true
spawners: {{research: , other: {{tool_name: dig}}}}
sub_agents: [refunds: {{as_tool: yes, invoke: task}}, support: {{lu: crm}}, night: {{enabled: no}}]
=== {SUB}/night.yaml
description: After hours
=== shop/Flows/more.py
def points(member: str, year: int = 1):
    """Points."""
@staticmethod
def wrapped():
    """Wraps."""
=== script.yaml
rules:
'''
TOOL, ARGUMENT, CHILD = "script-unknown-tool", "script-wrong-argument", "script-unknown-agent"


@pytest.mark.parametrize(
    ("rule", "code", "marked", "words"),
    [
        ("calls: [noSuchTool]", TOOL, "noSuchTool", "No agent has a tool"),
        ("agent: support, calls: [refund: {order: a}]", TOOL, "refund", "List that flow"),
        ("agent: worker, calls: [pionts]", TOOL, "pionts", "mean `points`"),
        ("agent: support, calls: [spawn_worker: {input: a}]", TOOL, "spawn_worker", "`allow_sub_agents: true`"),
        ("agent: support, calls: [MCP__files__read]", TOOL, "MCP__files__read", "passed over"),
        ("after: [refund, pionts], reply: a", TOOL, "pionts", "no result"),
        ("calls: [task: {task_id: z, agent: nobody, goal: x}]", CHILD, "nobody", "sub-agent"),
        ("agent: support, calls: [task: {task_id: z, agent: gone, goal: x}]", CHILD, "gone", "sub-agent"),
        ("calls: [delegate: {agent: refunds, goal: x}]", CHILD, "refunds", "route"),
        ("calls: [run_subtask: {target_agent: refund, title: a, instruction: b}]", CHILD, "refund", "mean `refunds`"),
        ("calls: [delegate: {agent: support, lu: crn, goal: x}]", ARGUMENT, "crn", "Data Product"),
        ("calls: [refunds: {goal: x}]", ARGUMENT, "goal", "It takes `input`"),
        ("calls: [refund: {ordr: x}]", ARGUMENT, "ordr", "mean `order`"),
        ("calls: [refund]", ARGUMENT, "refund", "needs `order`"),
        ("calls: [task: {task_id: x}]", ARGUMENT, "task", "needs `goal`"),
        ("calls: [read_skill: {name: retruns}]", ARGUMENT, "retruns", "mean `returns`"),
        ("calls: [dig: {task: a, model_role: fast}]", ARGUMENT, "fast", "model interface"),
        ("agent: dsk, calls: [noSuchTool]", CHILD, "dsk", "never used"),
    ],
)
def test_a_call_that_cannot_work_is_reported(tmp_path, rule, code, marked, words):
    project = shop(tmp_path, f"{TEAM}- {{{rule}}}").load()
    assert found(project) == [(code, marked)]
    (problem,) = check(project)
    assert words in problem.message and problem.severity == "warning"
    assert bool(fixes_for(project, problem)) == ("Did you mean" in problem.message)


@pytest.mark.parametrize(
    "rule",
    [
        "{calls: [MCP__files__anything: {a: 1}, wrapped: {a: 1}, points, current_datetime]}",
        "{agent: [support, desk], calls: [refund: {order: a}, ask_user: {question: a}]}",
        "{agent: [worker, research], calls: [refund: {order: a}]}",
        "{calls: [spawn_research: {task: a}, dig: {task: a, model_role: default}, refunds: {input: a}]}",
        "{calls: [task: {task_id: a, goal: b, agent: night}, task: {task_id: a, goal: b, agent: }]}",
        "{calls: [delegate: {agent: '{message}', goal: b}, delegate: {agent: support, lu: crm, goal: b}]}",
        "{calls: [task: &a {task_id: a, goal: b}, task: {<<: *a, args: {c: d}}]}",
        "{agent: judge, calls: [noSuchTool]}",
        "calls: [refund]  # studio: ignore script-wrong-argument -- it shows the error",
    ],
)
def test_a_valid_call_has_no_problem(tmp_path, rule):
    assert found(shop(tmp_path, f"{TEAM}- {rule}").load()) == []


def test_findings_follow_the_agents_and_flows(tmp_path):
    loader = shop(tmp_path, f"{TEAM}- calls: [refund: {{order: a}}]")
    assert found(loader.load()) == []
    assert found(loader.load({AGENT: "description: a"})) == [(TOOL, "refund")]
    assert [code for code, _ in found(loader.load({AGENT: "tools: [a"}))] == ["yaml-syntax"]
    assert found(loader.load({"shop/Flows/orders.py": "def refund(number: str):\n 'A.'"})) == [(ARGUMENT, "order")]
    assert found(loader.load({"shop/Flows/orders.py": "@staticmethod\ndef refund(number: str):\n 'A.'"})) == []
