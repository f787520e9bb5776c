"""The playground, with clicks and keys, through the real worker."""

from itertools import cycle

import pytest
from PySide6.QtGui import QTextOption

from studio.traces.debugging import Breakpoint
from tests.support.provider import Provider, call, fail, hang
from tests.support.ui import click, dialog, finish, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_example, trusted_project, visible_text, wait_for_turn

LOAN = "AI/Agents/bank/Subagents/loan.yaml"
FLOWS = "Flows/money.py"
TEAM = f'''
=== AI/Agents/bank/agent.yaml
system_prompt: You are bank.
=== {LOAN}
description: Loans
system_prompt: You are loan.
constraints: Be exact.
tools: [pay]
=== {FLOWS}
def pay(amount: int) -> str:
    """Pay."""
    with open("paid.txt", "a") as file:
        file.write(f"{{amount}} ")
    return f"paid {{amount}}"
'''
FIRST_CALL = ".t1-1.run.m1"


@pytest.fixture
def provider():
    wavering = cycle([9, 9, 5])

    def respond(request):
        if "Hang" in request.system:
            return hang()
        if request.body["model"] == "broken":
            return fail(400, "No such thing.")
        if request.results:
            return request.last
        if "bank" in request.system:
            return call("task", agent="loan", goal="Pay it")
        if "interest" not in request.system:
            return call("pay", amount=5)
        return call("pay", amount=next(wavering) if request.body["model"] == "small" else 9)

    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    root = trusted_project(tmp_path, provider, TEAM)
    with (root / "studio.yaml").open("a") as file:
        file.write(
            f"  small: {{model: openai/small, api_base: '{provider.url}', price: {{input: 200, output: 200}}}}\n"
        )
        file.write(f"  broken: {{model: openai/broken, api_base: '{provider.url}', fallback: [default]}}\n")
    return root


def open_playground(window, path=FIRST_CALL):
    if window.trace.state is None:
        send_message(window, "Go")
        wait_for_turn(window, "done")
    window.show_span(window.trace.state.id + path)
    press(window, "Ctrl+Shift+G")
    return window.playground.page


def add_to_prompt(window, page, text):
    page.editor.prompt.setFocus()
    press(window, "Ctrl+Home")
    press(window, "End")
    type_text(window, text)


def take_samples(page):
    click(page, "Try")
    wait_until(lambda: not page.is_sampling)
    return {
        model: [(card.count.text(), card.text.toPlainText()) for card in column.cards]
        for model, column in page.replies.columns.items()
    }


def test_samples_of_two_models_are_grouped_and_priced_and_run_no_tool(window, root):
    page = open_playground(window)
    assert window.trace_tab.is_current
    add_to_prompt(window, page, " Add interest.")
    click(page, "+ Model")
    type_text(window, "small\n")
    assert take_samples(page) == {
        "default": [("3 of 3 alike", "pay: 9")],
        "small": [("2 of 3 alike", "pay: 9"), ("1 of 3", "pay: 5")],
    }
    assert page.replies.recorded.cards[0].text.toPlainText() == "pay: 5"
    assert page.cost.text().startswith("6 samples · 90 tokens · $0.01")
    assert (root / "paid.txt").read_text() == "5 "
    assert len(window.runs.journal.chats()) == 1


def test_an_unedited_sample_sends_the_recorded_request(window, provider):
    page = open_playground(window, ".t1-1.run.m2")
    take_samples(page)
    assert provider.requests[-1].body == provider.requests[2].body


def test_edited_messages_arguments_and_descriptions_reach_the_model(window, provider):
    page = open_playground(window, ".t1-1.run.m2")
    editor = page.editor
    editor.texts[0].setPlainText("Pay more")
    editor.texts[2].setPlainText("refused")
    (arguments,) = editor.arguments.values()
    arguments.setPlainText('{"amount": ')
    assert take_samples(page) == {}
    assert "must be a JSON object" in page.note.text()
    arguments.setPlainText('{"amount": 7}')
    click(page, "Edit a description…")
    type_text(window, "pay\n")
    type_text(window, "Now. ")
    assert take_samples(page) == {"default": [("3 of 3 alike", "refused")]}
    sent = provider.requests[-1]
    assert sent.goal == "Pay more"
    assert sent.messages[2]["tool_calls"][0]["function"]["arguments"] == '{"amount": 7}'
    assert sent.body["tools"][0]["function"]["description"] == "Now. Pay."


def test_a_long_message_gets_its_field_when_asked_for(window, provider):
    window.chat.send("Go " * 2000 + "on")
    wait_for_turn(window, "done")
    page = open_playground(window, ".m1")
    click(page, "Edit 6,002 characters")
    type_text(window, "Now ")
    take_samples(page)
    assert provider.requests[-1].goal == "Now " + "Go " * 2000 + "on"


def test_a_model_that_fails_says_so_and_its_fallback_is_not_asked(window):
    page = open_playground(window)
    click(page, "Remove the model default")
    take_samples(page)
    assert page.note.text() == "Add a model to ask."
    page.choices.add_model("broken")
    ((count, text),) = take_samples(page)["broken"]
    assert count == "3 of 3 failed"
    assert "No such thing" in text


def test_cancel_ends_the_requests_and_sends_no_more(window, provider):
    page = open_playground(window)
    before = len(provider.requests)
    page.choices.set_count(10)
    add_to_prompt(window, page, " Hang")
    press(window, "Ctrl+Return")
    wait_until(lambda: len(provider.requests) == before + 4)
    click(page, "Cancel")
    wait_until(lambda: all(request.closed.is_set() for request in provider.requests) and not page.is_sampling)
    assert len(provider.requests) == before + 4
    assert page.cost.text().startswith("0 of 10 samples · cancelled")


def test_closing_the_window_ends_the_samples(window, provider):
    page = open_playground(window)
    before = len(provider.requests)
    add_to_prompt(window, page, " Hang")
    click(page, "Try")
    wait_until(lambda: len(provider.requests) == before + 3)
    finish(window.shut_down())
    wait_until(lambda: all(request.closed.is_set() for request in provider.requests))


def test_a_scripted_model_gives_the_recorded_reply_again(open_window, tmp_path):
    root = trusted_example(tmp_path)
    window = open_window(root)
    window.chat.start(window.workspace.project.find_agent("banking").id, "Check my loan", {"customerId": "1001"})
    wait_for_turn(window, "done")
    for path in (".m1", ".t1-1.run.m2"):
        page = open_playground(window, path)
        recorded = page.replies.recorded.cards[0].text.toPlainText()
        assert take_samples(page) == {"default": [("3 of 3 alike", recorded)]}
        assert not any(passage.changed_path for passage in page.editor.prompt._passages)


def test_edits_of_two_files_are_applied_and_undone_as_one_step(window, root):
    def texts():
        return [(root / path).read_text() for path in (LOAN, FLOWS)]

    loan, flows = texts()
    page = open_playground(window)
    assert page.editor.origin.link.text() == "loan.yaml"
    add_to_prompt(window, page, " Add interest.")
    click(page, "Edit a description…")
    type_text(window, "pay\n")
    type_text(window, "Now. ")
    page.editor.texts[0].setPlainText("Pay more")
    click(page, "Apply to the file")
    applied = [loan.replace("are loan.", "are loan. Add interest."), flows.replace('"Pay.', '"Now. Pay.')]
    assert texts() == applied
    assert "Applied to loan.yaml, money.py." in page.note.text()
    assert "Not applied: Message 1, user. A message is part of the conversation" in page.note.text()
    press(window, "Ctrl+Z")
    assert texts() == [loan, flows]
    click(page, "Apply to the file")
    assert texts() == applied
    add_to_prompt(window, page, " Twice.")
    click(page, "Apply to the file")
    assert "system_prompt: You are loan. Add interest. Twice.\n" in texts()[0]


def test_a_file_that_has_changed_since_is_named_and_not_written(window, root):
    page = open_playground(window)
    changed = (root / LOAN).read_text().replace("You are", "Be")
    (root / LOAN).write_text(changed)
    window.actions.spawn(window.workspace.rescan())
    wait_until(lambda: "loan.yaml has changed since" in visible_text(page))
    add_to_prompt(window, page, " Mine.")
    click(page, "Apply to the file")
    assert f"{LOAN} has changed since this call" in page.note.text()
    assert (root / LOAN).read_text() == changed


def test_going_on_from_a_sample_reruns_the_turn_with_that_reply(window, root):
    page = open_playground(window)
    original = window.trace.state
    add_to_prompt(window, page, " Add interest.")
    take_samples(page)
    click(page.replies.columns["default"], "Go on from this reply")
    rerun = dialog()
    assert "not in the files" in visible_text(rerun)
    rerun.live_tools.setChecked(True)
    wait_until(rerun.accept_button.isEnabled)
    click(rerun, "Rerun")
    wait_until(lambda: not shown_dialog() and window.trace.state is not original)
    state = wait_for_turn(window, "done").state
    assert state.turn.answer == "paid 9"
    assert state.tree.spans[state.id + FIRST_CALL].edited
    assert window.chat.isVisible()


def test_going_on_from_a_sample_at_a_pause_continues_the_turn(window, root):
    window.debugging.breakpoints.add([Breakpoint("model", "bank/loan")])
    send_message(window, "Go")
    wait_until(lambda: window.debugging.pane.current)
    window.debugging.breakpoints.remove(window.debugging.breakpoints.all)
    page = open_playground(window)
    add_to_prompt(window, page, " Add interest.")
    take_samples(page)
    click(page, "Go on from this reply")
    assert wait_for_turn(window, "done").state.turn.answer == "paid 9"


def test_edits_stay_while_other_steps_are_read(window):
    page = open_playground(window)
    add_to_prompt(window, page, " Mine.")
    assert open_playground(window, ".m1") is not page
    window.show_span(window.trace.state.id + ".t1-1")
    assert window.trace.inspector.isVisible()
    assert "Mine." in open_playground(window).editor.prompt.text
    assert len(window.playground._pages) == 1


def test_the_shortcut_tries_also_after_a_model_was_added(window):
    page = open_playground(window)
    click(page, "+ Model")
    type_text(window, "small\n")
    press(window, "Ctrl+Return")
    wait_until(lambda: page.cost.text().startswith("6 samples"))


def test_a_line_of_many_kilobytes_wraps_anywhere_and_is_sent_as_it_was(window, provider):
    line = "QUJD" * 5000
    window.chat.send(line)
    wait_for_turn(window, "done")
    page = open_playground(window, ".m1")
    click(page, "Edit 20,000 characters")
    assert page.editor.texts[0].wordWrapMode() == QTextOption.WrapMode.WrapAnywhere  # by words takes 20 times as long
    type_text(window, "Now ")
    take_samples(page)
    assert provider.requests[-1].goal == f"Now {line}"


def test_a_prompt_on_one_long_line_is_put_in_late_and_is_no_edit(window, root):
    prompt = "You are bank. " + "銀行" * 6000
    (root / "AI/Agents/bank/agent.yaml").write_text(f"system_prompt: {prompt}\n", encoding="utf-8")
    page = open_playground(window, ".m1")
    field = page.editor.prompt
    assert field.text.startswith(prompt)
    wait_until(lambda: field.toPlainText().startswith(prompt))
    assert (field.change, field.isReadOnly(), page.is_used, page.can_apply) == (None, False, False, False)
