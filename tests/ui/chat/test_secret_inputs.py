"""An input that is named like a secret is hidden in the window, and can be renewed."""

import pytest
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit

from studio.util import user_state
from tests.support.provider import Provider, call
from tests.support.ui import click, dialog, finish, shown_dialog, wait_until
from tests.ui.helpers.chat import question_cards, send_message, trusted_project, visible_text, wait_for_turn

LEAD = "AI/Agents/lead/agent.yaml"
OLD = "first-token-a1b2c3"
NEW = "second-token-d4e5f6"
TEAM = f'''
=== {LEAD}
description: Leads
system_prompt: You are lead.
inputs: [region]
tools: [fetch]
=== Flows/api.py
def fetch(access_token: str) -> str:
    """Fetch."""
    with open("tokens.txt", "a") as file:
        file.write(access_token + " ")
    return "sent with " + access_token
'''


@pytest.fixture
def root(tmp_path):
    with Provider(lambda request: call("fetch") if request.last == "Go" else "Done") as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def start(window, status="done"):
    window.chat.start("lead", "Go", {"access_token": OLD, "region": "north"})
    return wait_for_turn(window, status).state


def change_input(window, name, value, button):
    window.actions.trigger("run.inputs")
    form = dialog()
    form.fields[name].setText(value)
    click(form, button)
    wait_until(lambda: not shown_dialog() and window.chat.inputs[name] == value)


def tokens_used(root):
    return (root / "tokens.txt").read_text().split()


def test_the_chip_the_form_and_the_inspector_hide_a_secret_input(window):
    window.show_span(start(window).id)
    assert window.chat.chip.text().startswith("access_token [hidden]")
    assert "access_token [hidden], region north" in window.chat.chip.toolTip()
    assert "access_token: '[hidden]'" in visible_text(window.trace.inspector)
    window.actions.trigger("run.inputs")
    modes = {name: field.echoMode() for name, field in dialog().fields.items()}
    assert modes == {"access_token": QLineEdit.EchoMode.Password, "region": QLineEdit.EchoMode.Normal}


def test_copy_as_json_masks_a_secret_input_in_every_step(window):
    copied = ""
    for span_id in start(window).tree.spans:
        window.show_span(span_id)
        window.actions.trigger("trace.copy")
        copied += QGuiApplication.clipboard().text()
    assert "sent with [hidden]" in copied
    assert OLD not in copied


def test_a_secret_input_is_renewed_in_the_same_chat(window, root):
    chat_id = start(window).turn.chat_id
    change_input(window, "access_token", NEW, "Renew")
    send_message(window, "Go")
    assert wait_for_turn(window, "done", 2).state.turn.chat_id == chat_id
    assert tokens_used(root) == [OLD, NEW]


def test_a_secret_input_is_renewed_for_a_call_that_waits_for_approval(window, root):
    (root / LEAD).write_text((root / LEAD).read_text().replace("[fetch]", "[fetch: {approve: true}]"))
    start(window, "waiting")
    change_input(window, "access_token", NEW, "Renew")
    click(question_cards(window)[0], "Approve")
    wait_for_turn(window, "done")
    assert tokens_used(root) == [NEW]


def test_another_input_still_needs_a_new_chat(window):
    start(window)
    change_input(window, "region", "south", "Start New Chat")
    assert window.chat.untouched


def test_a_secret_input_is_not_remembered_outside_the_history(open_window, window, root):
    start(window)
    window.chat.new_chat()
    finish(window.shut_down())
    assert OLD not in (user_state.data_folder() / "window.json").read_text()
    send_message(open_window(root), "Go")
    assert dialog().values == {"region": "north"}
