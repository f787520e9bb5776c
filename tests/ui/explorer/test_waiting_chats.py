"""A preview, Undo and Redo name the chats whose waiting calls the change would make fail."""

import pytest

from studio.analysis.edits.affected_chats import note_waiting_chats
from studio.analysis.edits.delete import delete_file
from studio.analysis.edits.refactor.move import move_agent
from studio.analysis.edits.refactor.rename import rename_agent
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.analysis.edits.structure import delete_agent
from tests.support.provider import call
from tests.support.ui import click, dialog, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import question_cards, send_message, trusted_project, wait_for_turn
from tests.ui.helpers.editor import label_texts, open_source, wait_for_preview

MONEY = "Flows/money.py"
TEAM = f'''
=== AI/Agents/lead/agent.yaml
description: Leads
system_prompt: You are lead.
background_tasks: true
=== AI/Agents/lead/Subagents/left.yaml
description: Left
system_prompt: You are left.
tools: [count, {{pay: {{approve: true}}}}]
=== AI/Agents/lead/Subagents/right.yaml
description: Right
system_prompt: You are right.
=== {MONEY}
def pay() -> str:
    """Pay."""
    return "paid"


def count() -> int:
    """Count."""
    return 1
'''
TASK = call("task", task_id="a", agent="left", goal="Go")
BACKGROUND = {"target_agent": "left", "title": "Pay", "instruction": "Go"}


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


def start(window, provider, hand_off):
    provider.respond = lambda it: "Done" if it.results else hand_off if "are lead" in it.system else call("pay")
    send_message(window, "Settle up")


def warns(work):
    note_waiting_chats(work)
    return any("the chat “Settle up”" in note for note in work.notes)


@pytest.mark.parametrize("hand_off", [TASK, call("delegate_task", **BACKGROUND)])
def test_the_preview_names_a_waiting_chat_only_if_the_change_affects_it(window, provider, hand_off):
    start(window, provider, hand_off)
    (card,) = question_cards(window)
    files = window.workspace.project
    assert warns(rename_flow(files, MONEY, "pay", "settle"))
    assert warns(rename_agent(files, "lead/left", "west"))
    assert warns(rename_agent(files, "lead", "chief"))
    assert warns(move_agent(files, "lead/left", "lead/right"))
    assert warns(delete_agent(files, "lead/left"))
    assert warns(delete_file(files, MONEY))
    assert not warns(rename_flow(files, MONEY, "count", "tally"))
    assert not warns(delete_agent(files, "lead/right"))
    click(card, "Approve")
    wait_for_turn(window, "done", 1 if hand_off is TASK else 2)
    assert not warns(delete_agent(files, "lead/left"))


def test_the_preview_names_the_chat_of_a_scheduled_task(window, provider):
    start(window, provider, call("delegate_task", **BACKGROUND, run_at="2999-01-01T00:00:00Z"))
    wait_for_turn(window, "done")
    open_source(window, "AI/Agents/lead/Subagents/left.yaml")
    press(window, "F2")
    type_text(dialog(), "west")
    form = wait_for_preview()
    assert "will fail, in the chat “Settle up”" in label_texts(form)
    form.reject()


def cancel(form):
    click(form, "Cancel")
    wait_until(lambda: not shown_dialog())


@pytest.mark.parametrize(
    "rename",
    [lambda files: rename_agent(files, "lead/left", "west"), lambda files: rename_flow(files, MONEY, "pay", "settle")],
    ids=["agent", "flow"],
)
def test_redo_asks_before_removing_what_a_waiting_call_needs_and_undo_restores_it_unasked(window, provider, rename):
    history = window.workspace.history
    window.workspace.apply(rename(window.workspace.project).change())
    window.actions.trigger("edit.undo")
    start(window, provider, TASK)
    question_cards(window)
    open_source(window, "studio.yaml")
    press(window, "Ctrl+Y")
    assert "will fail, in the chat “Settle up”" in label_texts(dialog())
    cancel(dialog())
    assert not history.undos
    press(window, "Ctrl+Y")
    click(dialog(), "Redo Anyway")
    wait_until(lambda: history.undos)
    press(window, "Ctrl+Z")
    wait_until(lambda: history.redos)
    click(question_cards(window)[0], "Approve")
    wait_for_turn(window, "done")
    assert ["paid"] in [request.results for request in provider.requests]


def test_undo_asks_before_removing_an_agent_only_if_it_has_a_scheduled_task(window, provider):
    workspace = window.workspace
    workspace.apply(rename_agent(workspace.project, "lead/left", "west").change())
    workspace.apply(rename_agent(workspace.project, "lead/right", "east").change())
    start(window, provider, call("delegate_task", **BACKGROUND | {"target_agent": "west"}, run_at="2999-01-01T00:00Z"))
    wait_for_turn(window, "done")
    open_source(window, "studio.yaml")
    press(window, "Ctrl+Z")
    wait_until(lambda: "lead/right" in workspace.project.nodes)
    press(window, "Ctrl+Z")
    assert "will fail, in the chat “Settle up”" in label_texts(dialog())
    cancel(dialog())
    assert "lead/west" in workspace.project.nodes
