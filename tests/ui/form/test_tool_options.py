"""The options of a `tools` entry in the form: its own, and those that it inherits."""

import pytest

from studio.project.definitions import Binding
from tests.support.files import write_files
from tests.support.ui import type_text
from tests.ui.helpers.form import click_card, click_control, control, form_text, pick, wait_for_snapshot

LEAD = "AI/Agents/lead/agent.yaml"
AIDE = "AI/Agents/lead/Subagents/aide.yaml"
TEAM = f'''
=== studio.yaml
llm_interfaces:
  default: {{model: openai/small, api_base: "http://127.0.0.1:9/v1"}}
=== {LEAD}
description: Leads
system_prompt: You are lead.
inputs: [customerId, region]
tools:
  - look
  - wipe: {{approve: true, before: Check, bind: {{customer_id: customerId}}}}
=== {AIDE}
description: Helps
system_prompt: You are aide.
tools:
  - wipe
=== Flows/data.py
def look(customer_id: str) -> str:
    """Look."""
def wipe(customer_id: str, area: str) -> str:
    """Wipe."""
def Check() -> str:
    """Check."""
'''


@pytest.fixture
def first_view():
    return "Tree"


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "team", TEAM)


def open_options(window, agent, tool):
    click_card(window, agent)
    return click_control(window, tool)


def tool_of(window, agent_id, name):
    wait_for_snapshot(window)
    return next(tool for tool in window.workspace.project.team.agents[agent_id].tools if tool.name == name)


def test_a_tool_is_marked_read_only(window):
    chip = open_options(window, "lead", "look")
    click_control(window, "Read-only")
    assert tool_of(window, "lead", "look").read_only
    assert chip.text() == "look · read-only"


def test_a_parameter_is_bound_to_an_input(window):
    chip = open_options(window, "lead", "look")
    pick(window, "Add to Bind", "customer_id")
    type_text(window, "customerId")
    assert tool_of(window, "lead", "look").bind == (Binding("customer_id", "customerId"),)
    assert chip.text() == "look · bound"


def test_a_sub_agent_shows_the_options_that_it_inherits(window):
    chip = open_options(window, "aide", "wipe")
    assert chip.text() == "wipe · asks · hooked · bound"
    assert control(window, "Approve").isChecked()
    assert control(window, "Before").text() == "Check"
    assert "customer_id: customerId" in form_text(window)
    assert form_text(window).count("inherited from lead") == 3


def test_an_inherited_approval_is_turned_off_and_reset(window):
    before = window.workspace.text(AIDE)
    open_options(window, "aide", "wipe")
    click_control(window, "Approve")
    assert "approve: false" in window.workspace.text(AIDE)
    assert "overrides lead" in form_text(window)
    click_control(window, "Reset Approve")
    assert window.workspace.text(AIDE) == before


def test_a_new_binding_keeps_the_inherited_ones(window):
    open_options(window, "aide", "wipe")
    pick(window, "Add to Bind", "area")
    type_text(window, "region")
    assert tool_of(window, "lead/aide", "wipe").bind == (
        Binding("customer_id", "customerId"),
        Binding("area", "region"),
    )
