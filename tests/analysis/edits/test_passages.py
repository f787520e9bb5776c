"""An edit of what a model was sent goes back to the file that it came from."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from studio.agents import roles
from studio.agents.prompt import skill_text, system_prompt
from studio.analysis.edits.changes import apply_change, edited
from studio.analysis.edits.passage_edits import Rewrite, change_for, divide, line_of
from studio.analysis.edits.passages import Origin, Origins
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.project.python.flow_files import read_flows
from studio.traces.requests import Speaker
from tests.support.files import write_files

BANK = "AI/Agents/bank/agent.yaml"
LOAN = "AI/Agents/bank/Subagents/loan.yaml"
RATES = "AI/Agents/bank/Subagents/loan/Subagents/rates.yaml"
PROMPT = "AI/Agents/bank/Subagents/loan.md"
TERMS = "AI/Skills/terms.md"
FEES = "AI/Skills/fees.md"
FLOWS = "Flows/money.py"
FILES = f'''
=== {BANK}
# The front door
system_prompt: |
  You run the bank.

  ## Constraints
  Be brief.
response_prompt: Answer warmly.
constraints:
  - Never guess.  # learnt the hard way
  - Name the source.
delegate: true
planning: {{prompt: Plan in three steps.}}
allow_sub_agents: {{prompt: Do your share.}}
spawners:
  checker: {{system_prompt: Check it., tool_description: Starts a checker.}}
=== {LOAN}
description: Loans
system_prompt_file: loan.md
constraints: Quote in dollars.
skills: [{{name: terms, auto_load: true}}, fees]
sub_agents: [{{name: rates, as_tool: true}}]
tools: [payoff, bare]
=== {PROMPT}
You look after loans.
=== {RATES}
description: |
  Quotes the rates of today.
  Knows no others.
system_prompt: Quote.
inputs: [region]
=== {TERMS}
---
description: Terms
---

A term is in months.
=== {FEES}
---
description: What things cost
---
A fee is five dollars.
=== {FLOWS}
def payoff(número: int = "é") -> int:
    """Find the payoff."""  # stays
    return 1


def bare() -> int:
    return 2
'''
TOP = [Speaker("bank", "bank", None, is_helper=False)]
DELEGATE = [Speaker("loan", "bank/loan", "delegate", is_helper=False), *TOP]


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path, FILES)


def load(root):
    return ProjectLoader(root).load()


def prompt_of(root, speakers):
    team = load(root).team
    role = roles.as_owner(team.agents["bank"])
    agent = team.agents[speakers[0].agent_id]
    if speakers is DELEGATE:
        role = roles.as_delegate(agent, role)
    return system_prompt(agent, team, role, "The customer is Ann.", {"terms": "CREATE TABLE terms(months)"})


def apply(root, passages, text):
    """Apply an edited text, and give its division and the files that changed."""
    division = divide(passages, text)
    change = change_for(load(root), division.rewrites)
    apply_change(root, change)
    return division, {edit.path for edit in change.edits}


@pytest.mark.parametrize(
    ("speakers", "old", "new", "path"),
    [
        (TOP, "run the bank", "own the bank", BANK),
        (TOP, "Be brief.", "Be brief.\n\nAnd be kind: always.", BANK),
        (TOP, "You run", "Hello.\nYou run", BANK),
        (TOP, "three steps", "two steps", BANK),
        (TOP, "- loan: Loans", "- loan: Loans and mortgages", LOAN),
        (TOP, "- Never guess.", "- Never guess.\n- Never round.", BANK),
        (TOP, "\n- Name the source.", "", BANK),
        (DELEGATE, "after loans.", "after loans.\nA payoff has interest.", PROMPT),
        (DELEGATE, "Knows no others.", "Knows no others. Is fast.", RATES),
        (DELEGATE, "What things cost", "Prices", FEES),
        (DELEGATE, "in months.", "in months.\n\nOr years.", TERMS),
        (DELEGATE, "Answer warmly", "Answer coldly", BANK),
        (DELEGATE, "Quote in dollars.", "Quote in euros.", LOAN),
        (DELEGATE, "Quote in dollars.", "Quote in dollars.\n- Round down.", LOAN),
        (DELEGATE, "Name the source", "Name every source", BANK),
    ],
)
def test_the_files_send_the_edited_prompt_after_it_is_applied(root, speakers, old, new, path):
    sent = prompt_of(root, speakers)
    wanted = sent.replace(old, new)
    passages = Origins(load(root), speakers).of_prompt(sent)
    assert "".join(passage.text for passage in passages) == sent != wanted
    division, changed = apply(root, passages, wanted)
    assert (changed, division.refusals) == ({path}, [])
    assert prompt_of(root, speakers) == wanted == division.text


def test_comments_and_line_breaks_of_the_files_stay(root):
    before = {path: (root / path).read_text() for path in (BANK, RATES, TERMS)}
    sent = prompt_of(root, DELEGATE)
    wanted = sent.replace("of today", "of now").replace("Never guess", "Never invent").replace("in months", "in days")
    apply(root, Origins(load(root), DELEGATE).of_prompt(sent), wanted)
    assert (root / BANK).read_text() == before[BANK].replace("Never guess", "Never invent")
    assert (root / RATES).read_text() == before[RATES].replace("of today", "of now")
    assert (root / TERMS).read_text() == before[TERMS].replace("in months", "in days")


@pytest.mark.parametrize(
    "old", ["## Loaded Skills", "Call `read_skill`", "The customer", "TABLE terms", "required inputs", "- rates"]
)
def test_the_runtime_s_text_goes_into_no_file(root, old):
    sent = prompt_of(root, DELEGATE)
    division, changed = apply(root, Origins(load(root), DELEGATE).of_prompt(sent), sent.replace(old, "Other"))
    assert not changed
    assert "Studio writes that text" in division.refusals[0]


def test_rules_of_two_files_that_touch_go_each_to_its_own(root):
    sent = prompt_of(root, DELEGATE)
    passages = Origins(load(root), DELEGATE).of_prompt(sent)
    assert not divide(passages, sent.replace("- Quote in dollars.\n", "")).rewrites
    apply(root, passages, sent.replace("in dollars", "in whatever the customer holds").replace("Never guess", "Ask"))
    agents = load(root).team.agents
    assert agents["bank/loan"].constraints == ("Quote in whatever the customer holds.",)
    assert agents["bank"].constraints == ("Ask.", "Name the source.")


def test_an_edit_of_a_hook_s_context_does_not_hold_back_the_others(root):
    sent = prompt_of(root, DELEGATE)
    wanted = sent.replace("is Ann", "is Bo").replace("after loans", "after debts")
    division, changed = apply(root, Origins(load(root), DELEGATE).of_prompt(sent), wanted)
    assert (changed, len(division.refusals)) == ({PROMPT}, 1)


@pytest.mark.parametrize(("path", "word"), [(PROMPT, "loans"), (TERMS, "months"), (RATES, "others"), (BANK, "warmly")])
def test_a_file_that_has_changed_since_is_named_and_left_alone(root, path, word):
    sent = prompt_of(root, DELEGATE)
    (root / path).write_text((root / path).read_text().replace(word, "theirs"))
    division, changed = apply(root, Origins(load(root), DELEGATE).of_prompt(sent), sent.replace(word, "mine", 1))
    assert not changed
    assert division.refusals[0].startswith(f"{path} has changed since")


@pytest.mark.parametrize(
    ("name", "route", "old"), [("worker", "spawn_worker", "Do your share."), ("checker", "spawn_checker", "Check it.")]
)
def test_a_helper_s_prompt_goes_to_its_own_key(root, name, route, old):
    before = (root / BANK).read_text()
    speakers = [Speaker(name, "bank", route, is_helper=True), *TOP]
    apply(root, Origins(load(root), speakers).of_prompt(old), "Be quick.")
    assert (root / BANK).read_text() == before.replace(old, "Be quick.")


def test_descriptions_of_tools_go_to_a_docstring_a_sub_agent_and_a_spawner(root):
    before = (root / FLOWS).read_text()
    origins = Origins(load(root), DELEGATE)
    apply(root, origins.of_tool("payoff", "Find the payoff."), "Find the payoff.\n\nWith interest.")
    assert (root / FLOWS).read_text() == before.replace('payoff."""', 'payoff.\n\n    With interest.\n    """')
    apply(root, origins.of_tool("bare", ""), "Give two.")
    assert (root / FLOWS).read_text().endswith('int:\n    """Give two."""\n    return 2\n')
    apply(root, origins.of_tool("rates", "Quotes the rates of today.\nKnows no others."), "Quotes.")
    apply(root, Origins(load(root), TOP).of_tool("spawn_checker", "Starts a checker."), "Checks.")
    agents = load(root).team.agents
    assert agents["bank/loan/rates"].description == "Quotes."
    assert agents["bank"].spawners[0].tool_description == "Checks."


@pytest.mark.parametrize(("name", "reason"), [("task", "Studio"), ("MCP__a__b", "MCP"), ("API__a__b", "OpenAPI")])
def test_a_description_that_no_project_text_holds_says_whose_it_is(root, name, reason):
    division = divide(Origins(load(root), DELEGATE).of_tool(name, "Old"), "New")
    assert not division.rewrites
    assert reason in division.refusals[0]


def test_the_result_of_read_skill_goes_to_the_skill(root):
    sent = skill_text(load(root).team.agents["bank/loan"].skills[1], "")
    _, changed = apply(root, Origins(load(root), DELEGATE).of_message(sent, "read_skill"), sent.replace("five", "six"))
    assert changed == {FEES}
    assert (root / FEES).read_text().endswith("---\nA fee is six dollars.\n")


def test_two_different_edits_of_one_description_are_refused(root):
    rewrites = [Rewrite(Origin(RATES, form, ("description",)), form) for form in ("line", "value")]
    with pytest.raises(StudioError, match="edited in two ways"):
        change_for(load(root), rewrites)


def test_a_link_leads_to_the_line_of_the_text(root):
    project = load(root)
    assert line_of(project, Origin(BANK, "value", ("response_prompt",))) == 7
    assert line_of(project, Origin(FLOWS, "docstring", ("bare",))) == 6


@settings(derandomize=True, max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("\"'\\né", min_size=1, max_size=5), min_size=1, max_size=3).map("\n".join))
def test_any_text_reads_back_from_its_docstring(root, text):
    project = load(root)
    change = change_for(project, [Rewrite(Origin(FLOWS, "docstring", ("payoff",)), text)])
    assert read_flows(FLOWS, edited(project.sources[FLOWS].text, change.edits)).flows[0].docstring == text


def test_a_stray_space_before_a_prompt_leaves_its_block_as_it_was(root):
    before = (root / BANK).read_text()
    sent = prompt_of(root, TOP)
    division, _ = apply(root, Origins(load(root), TOP).of_prompt(sent), f"  Now. {sent}")
    assert (root / BANK).read_text() == before.replace("You run", "Now. You run")
    assert division.text == prompt_of(root, TOP)
