from contextlib import closing
from itertools import count

import pytest
from PySide6.QtWidgets import QApplication, QCheckBox

from studio.store.intents import rate_turn
from studio.store.opening import journal_of
from studio.ui.chat.turn_actions import TurnAction
from tests.support.provider import call, fail, hang
from tests.support.ui import click, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import question_cards, restart, send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.run_history import answer_dialog, cells, dialog_titled, pick, runs_panel, wait_for_chats

TEAM = '''
=== AI/Agents/desk/agent.yaml
description: Desk
system_prompt: You are desk.
tools: [pay]
settings: {max_retries: 0}
=== Flows/money.py
def pay(amount: int) -> str:
    """Pay."""
    with open("paid.txt", "a") as file:
        file.write(f"{amount}\\n")
    return f"paid {amount}"


def notify(final_answer: str) -> None:
    with open("notified.txt", "a") as file:
        file.write("sent\\n")
'''


@pytest.fixture
def root(tmp_path, provider):
    """The model pays when a message says `Pay N`, and numbers its answers."""
    numbers = count(1)

    def respond(request):
        last = request.messages[-1]
        if last["role"] == "user" and last["content"].startswith("Pay"):
            return [call("pay", amount=int(last["content"].split()[1]))]
        return f"**Answer** {next(numbers)}"

    provider.respond = respond
    return trusted_project(tmp_path, provider, TEAM)


def say(window, message, number=1, status="done"):
    send_message(window, message)
    return wait_for_turn(window, status, number)


def turn_in_new_chat(window, old_chat_id, status="done", number=1):
    wait_until(lambda: window.chat.transcript.chat_id != old_chat_id)
    return wait_for_turn(window, status, number)


def edit(view, message):
    click(view, "Edit Message…")
    dialog = dialog_titled("Edit the message")
    press(dialog, "Ctrl+A")
    press(dialog, "Backspace")
    type_text(dialog, f"{message}\n")
    return dialog


def write_note(view, button, note):
    click(view, button)
    type_text(dialog_titled("Note on this answer"), f"{note}\n")
    wait_until(lambda: not shown_dialog() and view.note.items)


def messages(window, chat_id):
    return [(turn.message, turn.answer) for turn in window.runs.journal.turns(chat_id)]


def test_copy_puts_the_answers_markdown_on_the_clipboard(window):
    click(say(window, "Hello"), "Copy Answer")
    assert QApplication.clipboard().text() == "**Answer** 1"


def test_up_brings_back_the_last_message_only_into_an_empty_box(window):
    say(window, "First")
    say(window, "Second", 2)
    press(window, "Up")
    press(window, "Up")
    assert window.chat.composer.text == "Second"
    window.chat.composer.field.clear()
    press(window, "Ctrl+L")
    press(window, "Up")
    assert window.chat.composer.text == "Second"


def test_regenerate_keeps_the_original_and_does_not_pay_again(window, root):
    view = say(window, "Pay 5")
    first = view.state.turn.chat_id
    for number in (2, 3):
        before = view.state.turn.chat_id
        click(view, "Regenerate Answer")
        view = turn_in_new_chat(window, before)
        assert view.state.turn.answer == f"**Answer** {number}"
    assert (root / "paid.txt").read_text() == "5\n"
    assert messages(window, first) == [("Pay 5", "**Answer** 1")]
    click(view, "Earlier Version")
    assert window.chat.transcript.chat_id == before


def test_a_double_click_regenerates_once(window):
    view = say(window, "Hello")
    first = view.state.turn.chat_id
    click(view, "Regenerate Answer")
    click(view, "Regenerate Answer")
    turn_in_new_chat(window, first)
    assert len(window.runs.journal.chats()) == 2


def test_a_failed_turn_can_be_regenerated(window, provider):
    provider.respond = lambda request: fail(400, "No")
    view = say(window, "Hello", status="failed")
    provider.respond = lambda request: "Better"
    first = view.state.turn.chat_id
    click(view, "Regenerate Answer")
    assert turn_in_new_chat(window, first).state.turn.answer == "Better"


def test_editing_an_earlier_message_keeps_the_later_turns_and_the_draft(window, provider):
    say(window, "One")
    view = say(window, "Two", 2)
    say(window, "Three", 3)
    first = view.state.turn.chat_id
    type_text(window, "A draft")
    edit(view, "Zwei")
    chat_id = turn_in_new_chat(window, first, number=2).state.turn.chat_id
    assert messages(window, chat_id) == [("One", "**Answer** 1"), ("Zwei", "**Answer** 4")]
    assert [message["content"] for message in provider.requests[-1].messages[1:]] == ["One", "**Answer** 1", "Zwei"]
    assert [message for message, _ in messages(window, first)] == ["One", "Two", "Three"]
    assert window.chat.composer.text == "A draft"


def test_a_new_call_after_an_edit_waits_for_approval(window, root):
    view = say(window, "Pay 5")
    first = view.state.turn.chat_id
    edit(view, "Pay 7")
    turn = turn_in_new_chat(window, first, "waiting").state.turn
    assert question_cards(window)[0].question.arguments == {"amount": 7}
    assert (root / "paid.txt").read_text() == "5\n"
    assert window.runs.journal.chat(turn.chat_id).title == "Pay 7"


def test_an_edit_that_is_refused_stays_in_its_dialog(window, root):
    view = say(window, "Hello")
    (root / "AI/Agents/desk/agent.yaml").write_text("description: Desk\ntools: [missing]\n")
    dialog = edit(view, "")
    wait_until(lambda: dialog.error.text() == "The message is empty.")
    type_text(dialog, "Hard to type\n")
    wait_until(lambda: "missing" in dialog.error.text())
    assert dialog.field.toPlainText() == "Hard to type"
    assert len(window.runs.journal.chats()) == 1


def test_a_hook_runs_again_only_after_the_user_was_told(open_window, root):
    with (root / "AI/Agents/desk/agent.yaml").open("a") as file:
        file.write("\nhooks: {step_end: notify}\n")
    window = open_window(root)
    view = say(window, "Hello")
    click(view, "Edit Message…")
    assert "notify (step_end hook of desk)" in answer_dialog("Edit the message", "Cancel")
    click(view, "Regenerate Answer")
    assert "notify (step_end hook of desk)" in answer_dialog("Regenerate the answer?", "Cancel")
    wait_until(lambda: not shown_dialog())
    assert (root / "notified.txt").read_text() == "sent\n"
    before = view.state.turn.chat_id
    click(view, "Regenerate Answer")
    dialog_titled("Regenerate the answer?").findChild(QCheckBox).setChecked(True)
    answer_dialog("Regenerate the answer?", "Regenerate")
    view = turn_in_new_chat(window, before)
    before = view.state.turn.chat_id
    click(view, "Regenerate Answer")
    turn_in_new_chat(window, before)
    assert (root / "notified.txt").read_text() == "sent\n" * 3


def test_a_running_turn_offers_nothing(window, provider):
    provider.respond = lambda request: hang()
    view = say(window, "Hello", status="running")
    assert not view.answer_actions.isVisible()
    assert not [action.id for action in window.actions if action.id.startswith("chat.") and action.available]


def test_a_rating_and_its_note_outlast_the_window_and_filter_runs(window, open_window):
    say(window, "Unrated")
    press(window, "Ctrl+L")
    view = say(window, "Disliked")
    click(view, "Bad Answer")
    write_note(view, "Add a Note…", "Too <b>short</b>")
    window = restart(window, open_window)
    assert "Too <b>short</b>" in visible_text(wait_for_turn(window, "done"))
    assert window.actions["chat.rate_bad"].checked()
    panel = runs_panel(window)
    pick(panel.filters.rating, "Rated bad")
    wait_for_chats(panel, "Disliked")
    assert "rated bad" in cells(panel.list)[0][0]
    pick(panel.filters.rating, "Not rated")
    wait_for_chats(panel, "Unrated")
    pick(panel.filters.origin, "From HTTP")
    wait_for_chats(panel)
    click(panel, "Clear Filters")
    wait_for_chats(panel, "Disliked", "Unrated")


def test_a_thumb_replaces_or_withdraws_the_rating_and_keeps_the_note(window):
    view = say(window, "Hello")
    window.actions.trigger("chat.rate_bad")
    write_note(view, "Add a Note…", "Hmm")
    for rating in (1, 0):
        click(view, "Good Answer")
        wait_until(lambda rating=rating: view.state.turn.rating == rating)
    assert window.runs.journal.turn(view.state.id).rating_note == "Hmm"


def test_a_key_in_a_note_is_not_stored(window, root):
    view = say(window, "Hello")
    (root / ".env").write_text("SHOP_API_KEY=planted-value-123\n")
    click(view, "Bad Answer")
    write_note(view, "Add a Note…", "Try planted-value-123")
    assert window.runs.journal.turn(view.state.id).rating_note == "Try [hidden]"


def test_an_added_action_shows_under_the_answer_and_the_note(window):
    seen = []
    action = TurnAction("chat.look", "Look", seen.append, lambda state: True, places=("answer", "note"))
    window.run_controller.add_turn_action(action)
    view = say(window, "Hello")
    click(view, "Good Answer")
    write_note(view, "Add a Note…", "Fine")
    click(view.answer_actions, "Look")
    click(view.note, "Look")
    window.actions.trigger("chat.look")
    assert seen == [view.state] * 3


def test_a_rating_by_another_program_shows_in_the_open_chat(window, root):
    view = say(window, "Hello")
    with closing(journal_of(root)) as journal, journal.database.transaction():
        rate_turn(journal, view.state.id, -1, "Too short", bytes)
    wait_until(lambda: "Too short" in visible_text(view))
    assert view.answer_actions._buttons["chat.rate_bad"].isChecked()
