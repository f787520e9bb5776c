import pytest

from studio.analysis.edits.refactor.move import move_agent
from studio.analysis.ide.completion import complete
from studio.analysis.ide.inherited import inherited_options
from studio.analysis.ide.model_view import model_view
from studio.analysis.ide.navigation import hover
from tests.support.projects import AGENT, SUB, shop

REFUNDS = f"{SUB}/refunds.yaml"
PARENT = f"=== {AGENT}\ntools:\n- refund: {{approve: true, before: Guard, bind: {{order: orderId}}}}\n"


def at(root, marked):
    text = marked.replace("‸", "")
    return shop(root, PARENT).load({REFUNDS: text}), REFUNDS, text, marked.index("‸")


@pytest.mark.parametrize(
    ("marked", "first"),
    [
        ("tools: [refund: {read‸", "read_only: "),
        ("tools: [refund: {bind: {‸}}]", "order: "),
        ("tools: [refund: {bind: {o‸", "order: "),
        ("tools:\n- name: refund\n  bind:\n    ‸", "order: "),
        ("tools:\n- refund:\n    bind:\n      or‸: id", "order"),
        ("tools: [refund: {bind: {order: ‸}}]", "clerk"),
        ("tools:\n- refund:\n    bind:\n      order: ‸", "clerk"),
        ("tools: [refund: {before: no‸}]", "none"),
    ],
)
def test_completion_knows_a_tools_options(tmp_path, marked, first):
    assert complete(*at(tmp_path, marked)).items[0].insert == first


@pytest.mark.parametrize(
    ("marked", "line"),
    [
        ("tools: [ref‸und]", "Inherits `before: Guard` from `desk`."),
        ("tools:\n- name: ref‸und", "Inherits `bind: {order: orderId}` from `desk`."),
        ("tools: [ref‸und: {approve: no}]", "Replaces `approve: true` of `desk`."),
        ("tools: [refund: {app‸rove: no}]", "Replaces `approve: true` of `desk`."),
    ],
)
def test_hover_says_what_an_entry_inherits(tmp_path, marked, line):
    assert line in hover(*at(tmp_path, marked)).text.split("\n")


def test_a_form_can_ask_what_an_entry_inherits(tmp_path):
    project = at(tmp_path, "tools: [refund: {approve: no}]‸")[0]
    found = inherited_options(project, "shop/desk/refunds", "refund")
    assert {one.option: one.value for one in found} == {
        "approve": True,
        "before": "Guard",
        "bind": {"order": "orderId"},
    }
    assert {one.setter.name for one in found} == {"desk"}


def test_the_model_view_hides_a_bound_parameter(tmp_path):
    refund = model_view(at(tmp_path, "tools: [refund]‸")[0], "shop/desk/refunds").tools[0]
    assert refund.filled == ("order",)
    assert refund.parameters["properties"] == {}


def test_moving_an_agent_notes_the_guards_that_it_loses(tmp_path):
    others = f"=== {REFUNDS}\ntools: [refund]\n=== shop/AI/Agents/night/agent.yaml\ndescription: Night\n"
    work = move_agent(shop(tmp_path, PARENT + others).load(), "shop/desk/refunds", "shop/night")
    assert "It will inherit other guards and options for `refund`." in work.notes
