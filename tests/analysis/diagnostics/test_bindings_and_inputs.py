import pytest

import studio
from studio.analysis.diagnostics import blocking, check, fixes_for
from studio.analysis.edits.changes import apply_change
from studio.cli import main
from studio.project.definitions import Binding, InputDef
from tests.support.projects import AGENT, SUB, found, shop

REFUNDS, SKILL = f"{SUB}/refunds.yaml", "shop/AI/Skills/returns.md"


def desk(root, text, more=""):
    return shop(root, f"=== {AGENT}\n{text}\n{more}").load()


@pytest.mark.parametrize(
    ("tools", "problems"),
    [
        ("[refund: {bind: {order: orderId}, read_only: true}]", []),
        ("[MCP__files__read: {bind: {anything: orderId}}]", []),
        ("[refund: {bind: {ordr: orderId}}]", [("bind-unknown-parameter", "ordr")]),
        ("[{name: refund, bind: {order: a, id: b}}]", [("bind-unknown-parameter", "id")]),
        ("\n- refund:\n  bind:\n    context: a", [("bind-unknown-parameter", "context")]),
        ("[current_datetime: {bind: {zone: region}}]", [("bind-on-built-in", "bind")]),
        ("[refund: {bind: {order}}]", [("missing-key", "order")]),
        ("[refund: {bind: {order: ' '}}]", [("missing-key", "order")]),
        ("[refund: {bind: orderId}]", [("wrong-type", "orderId")]),
    ],
)
def test_a_wrong_bind_is_marked_and_stops_the_agent(tmp_path, tools, problems):
    project = desk(tmp_path, f"tools: {tools}")
    assert found(project) == problems
    assert len(blocking(project, "shop/desk")) == len(problems)


@pytest.mark.parametrize(
    ("bind", "advice"),
    [
        ("{ordr: id}", "Did you mean `order`?"),
        ("{ticket: order}", "The parameter comes first: `order: ticket`."),
        ("{zzz: id}", "It takes `order`."),
    ],
)
def test_an_unknown_parameter_comes_with_advice(tmp_path, bind, advice):
    (problem,) = check(desk(tmp_path, f"tools: [refund: {{bind: {bind}}}]"))
    assert problem.message.endswith(advice)


def test_a_misspelt_parameter_in_a_skill_is_marked_and_fixed_there(tmp_path):
    text = "---\ndescription: a\ntools: [refund: {bind: {ordr: id}}]\n---\nBody\n"
    project = desk(tmp_path, "skills: [returns]", f"=== {SKILL}\n{text}")
    (problem,) = blocking(project, "shop/desk")
    apply_change(tmp_path, fixes_for(project, problem)[0].change)
    assert (tmp_path / SKILL).read_text() == text.replace("ordr", "order")


def test_a_decorated_flow_may_have_other_parameters(tmp_path):
    flow = '=== shop/Flows/a.py\ndef _wrap(f): ...\n@_wrap\ndef pay():\n    """Pay."""\n'
    assert found(desk(tmp_path, "tools: [pay: {bind: {account: id}}]", flow)) == []


def test_a_bound_parameter_needs_no_type(tmp_path):
    flow = '=== shop/Flows/a.py\ndef pay(account):\n    """Pay."""\n'
    assert found(desk(tmp_path, "tools: [pay]", flow)) == [("untyped-parameter", "account")]
    assert found(desk(tmp_path, "tools: [pay: {bind: {account: id}}]", flow)) == []


@pytest.mark.parametrize(("bind", "problems"), [("{b: y}", ["bind-drops-inherited"]), ("{a: y}", []), ("{}", [])])
def test_a_child_that_replaces_a_bind_is_told_what_it_unbinds(tmp_path, bind, problems):
    more = f'=== shop/Flows/a.py\ndef pay(a: str, b: str):\n    """Pay."""\n=== {REFUNDS}\ndescription: a\n'
    project = desk(tmp_path, "inputs: [y]\ntools: [pay: {bind: {a: x}}]", f"{more}tools: [pay: {{bind: {bind}}}]\n")
    assert [problem.code for problem in check(project)] == problems


@pytest.mark.parametrize(("listed", "required"), [("[]", False), ("[orderId]", True)])
def test_bind_declares_its_input(tmp_path, listed, required):
    project = desk(tmp_path, f"inputs: {listed}\ntools: [refund: {{bind: {{order: orderId}}}}]")
    assert project.team.agents["shop/desk"].inputs == (InputDef("orderId", required, ""),)


def test_set_writes_a_binding_and_turns_options_off(tmp_path):
    desk(tmp_path, "tools: [refund]")

    def tool_after(key, value):
        assert main(["set", str(tmp_path), "desk", f"tools.refund.{key}", value]) == 0
        return desk(tmp_path, (tmp_path / AGENT).read_text().strip()).team.agents["shop/desk"].tools[0]

    assert tool_after("bind.order", "orderId").bind == (Binding("order", "orderId"),)
    assert tool_after("read_only", "yes").read_only
    assert tool_after("bind", "{}").turned_off == {"bind"}
    assert tool_after("before", "none").turned_off == {"bind", "before"}
    assert tool_after("approve", "false").turned_off == {"bind", "before", "approve"}


def test_an_agent_in_code_refuses_a_wrong_bind():
    def pay(account: str) -> str:
        """Pay."""

    studio.Agent(tools=[{pay: {"bind": {"account": "id"}, "read_only": True, "before": False}}])
    with pytest.raises(ValueError, match="Did you mean `account`"):
        studio.Agent(tools=[{pay: {"bind": {"acount": "id"}}}])


@pytest.mark.parametrize(
    ("child", "marked", "title"),
    [
        ("inputs: [orderId]", "inputs", "Declare it in desk"),
        ("tools: [refund: {bind: {order: orderId}}]", "tools", "Require it in desk"),
    ],
)
def test_an_input_of_a_sub_agent_alone_is_said_to_be_the_models_choice(tmp_path, child, marked, title):
    loader = shop(tmp_path, f"=== {SUB}/refunds/Subagents/fraud.yaml\ndescription: Fraud\n{child}\n")
    project = loader.load()
    (problem,) = check(project)
    assert found(project) == [("undeclared-input", marked)]
    assert "the model will choose it" in problem.message
    (fix,) = fixes_for(project, problem)
    apply_change(tmp_path, fix.change)
    assert fix.title == title
    assert found(loader.load()) == []


@pytest.mark.parametrize(("listed", "inputs"), [("[]", ()), ("[sessionId]", (InputDef("sessionId", True, "str"),))])
def test_a_runs_fields_are_inputs_only_when_listed(tmp_path, listed, inputs):
    flow = "=== shop/Flows/a.py\ndef Log(sessionId: str, agentName, step_id): ...\n"
    project = desk(tmp_path, f"inputs: {listed}\nhooks: {{on_error: Log}}\ntools: [refund: {{after: Log}}]", flow)
    assert project.team.agents["shop/desk"].inputs == inputs
    assert found(project) == []


def test_a_script_need_not_give_what_bind_or_a_starters_input_fills(tmp_path):
    config = (
        "=== studio.yaml\nllm_interfaces: {default: {script: s.yaml}}\n=== s.yaml\nrules: [{calls: [refund: {}]}]\n"
    )
    starter = "starters: [{message: Hi, inputs: {order: '1'}}]\n"
    assert found(desk(tmp_path, "tools: [refund]", config)) == [("script-wrong-argument", "refund")]
    assert found(desk(tmp_path, "tools: [refund: {bind: {order: id}}]", config)) == []
    assert found(desk(tmp_path, "tools: [refund]", config + starter)) == []
