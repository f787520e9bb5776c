"""Nothing is paid twice, or other than as approved: the rerun dialog and the approval card."""

import pytest
from PySide6.QtWidgets import QLineEdit

from tests.support.provider import Provider, call
from tests.support.ui import click, dialog, wait_until
from tests.ui.helpers.chat import question_cards, send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.run_history import answer_dialog, runs_panel

LEAD = "AI/Agents/lead/agent.yaml"
FLOWS = "Flows/money.py"
TEAM = f'''
=== {LEAD}
description: Leads
system_prompt: You are lead.
tools: [pay]
=== {FLOWS}
def pay(amount: int, currency: str = "USD") -> str:
    """Pay."""
    with open("paid.txt", "a") as file:
        file.write(f"{{amount}} ")
    return "paid"
'''


@pytest.fixture
def provider():
    with Provider(lambda request: "Done" if request.results else call("pay", amount=5)) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


def paid(root):
    return (root / "paid.txt").read_text().split()


def replace_in(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def rerun_dialog(window):
    send_message(window, "Pay")
    window.show_span(f"{wait_for_turn(window, 'done').state.id}.m1")
    click(window, "Edit and rerun from here")
    form = dialog()
    wait_until(form.accept_button.isEnabled)
    return form


def rerun(window, form, status):
    original = window.chat.transcript.chat_id
    click(form, "Rerun")
    wait_until(lambda: window.chat.transcript.chat_id != original)
    wait_for_turn(window, status)


def approval(window, root):
    replace_in(root / LEAD, "[pay]", "[pay: {approve: true}]")
    send_message(window, "Pay")
    wait_for_turn(window, "waiting")
    return question_cards(window)[0]


def test_a_rerun_does_not_pay_again(window, root):
    form = rerun_dialog(window)
    assert not form.live_tools.isChecked()
    assert not form.again.rows
    assert "gets the original's recorded result" in visible_text(form)
    rerun(window, form, "done")
    assert paid(root) == ["5"]


def test_a_new_call_in_a_rerun_waits_for_approval(window, root, provider):
    form = rerun_dialog(window)
    provider.respond = lambda request: call("pay", amount=9)
    rerun(window, form, "waiting")
    assert "the original turn did not make this call" in visible_text(question_cards(window)[0])
    assert paid(root) == ["5"]


def test_live_tools_lists_the_payment_and_pays_again(window, root):
    form = rerun_dialog(window)
    form.live_tools.click()
    wait_until(form.accept_button.isEnabled)
    assert [row.title for row in form.again.rows] == ["pay"]
    assert "can happen twice" in visible_text(form)
    rerun(window, form, "done")
    assert paid(root) == ["5", "5"]


def test_an_approval_marks_the_defaults(window, root):
    assert "amount: 5\ncurrency: USD  # default" in visible_text(approval(window, root))


def test_an_approval_says_why_it_is_asked_again(window, root):
    first = approval(window, root)
    first_id = first.question.id
    replace_in(root / FLOWS, "{amount}", "{amount * 100}")
    click(first, "Approve")
    wait_until(lambda: window.chat.transcript.next_question and first_id not in window.chat.transcript.questions.items)
    (second,) = question_cards(window)
    assert "Its code has changed since you were asked" in visible_text(second)
    assert not (root / "paid.txt").exists()
    click(second, "Approve")
    wait_for_turn(window, "done")
    assert paid(root) == ["500"]


def test_clearing_out_keeps_a_chat_that_waits_and_says_so(window, root):
    approval(window, root)
    runs_panel(window)
    click(window, "Clear out…")
    dialog().findChild(QLineEdit).setText("2999-01-01")
    answer_dialog("Clear out old history", "Show What Will Go")
    assert "It keeps 1 chat waiting for an approval or an answer." in answer_dialog("Nothing to clear out", "OK")
    assert len(window.runs.journal.chats()) == 1


def test_the_chat_says_when_an_approved_call_could_not_run(window, root):
    card = approval(window, root)
    replace_in(root / LEAD, "[pay: {approve: true}]", "[]")
    click(card, "Approve")
    wait_for_turn(window, "done")
    wait_until(lambda: "Nothing ran for your approval of pay" in visible_text(window.chat.transcript))
    assert not (root / "paid.txt").exists()
