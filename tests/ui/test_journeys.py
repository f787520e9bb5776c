"""The main job from end to end, on the banking example, with clicks and keys."""

import gc

import pytest
from PySide6.QtWidgets import QApplication

from studio.ui.chat.cards import CallCard
from tests.support.ui import click, click_row, delete_pending, dialog, press, type_text, wait_until
from tests.ui.helpers.chat import question_cards, restart, trusted_example, visible_text, wait_for_turn


@pytest.fixture
def root(tmp_path):
    root = trusted_example(tmp_path)
    script = root / "demo-script.yaml"
    script.write_text(script.read_text("utf-8").replace("words_per_second:", "x-words_per_second:"), "utf-8")
    return root


def test_author_break_fix_chat_and_find_the_child_under_its_call(window, root):
    click_row(window.explorer.tree, "banking")
    click(window, "New Sub-Agent…")
    form = dialog()
    type_text(form, "savings")
    press(form, "Tab")
    type_text(form, "Savings goals")
    click(form, "Create")
    wait_until(lambda: "customer_bank/banking/savings" in window.workspace.project.team.agents)

    press(window, "Ctrl+End")
    type_text(window, "\nhooks: {step_start: LoadCustomerScop}")
    (problem,) = wait_until(lambda: window.workspace.problems)
    assert problem.code == "missing-hook"
    assert problem.path.rpartition("/")[2] == "savings.yaml"
    press(window, "Left")
    type_text(window, "e")
    wait_until(lambda: not window.workspace.problems)

    click(window, "Run banking")
    type_text(window, "Raise my limit to 8,000 and check my loan\n")
    form = dialog()
    assert not form.accept_button.isEnabled()
    type_text(form, "1001\n")
    view = wait_for_turn(window, "done")
    assert "LoadCustomerScope" in (root / problem.path).read_text()
    assert all(figure in view.answer.toPlainText() for figure in ("$8,000", "$12,430.00"))
    assert view.scripted.isVisible()

    click(view.findChildren(CallCard)[1], "Show in Trace")
    trace = window.trace
    child = trace.table.current
    assert trace.isVisible()
    assert [span.name for span in (child, *trace.state.tree.ancestors(child))] == ["loan", "task", "banking"]
    assert "customerId: '1001'  # set by the caller" in visible_text(trace.inspector)
    wait_until(trace.inspector.widget().isVisible)
    click(trace.inspector.widget(), "loan.yaml")
    assert window.editors.current.buffer.path.endswith("Subagents/loan.yaml")


def test_a_question_from_depth_two_is_answered_after_a_restart(window, open_window):
    click(window, "I want to dispute a charge")
    wait_for_turn(window, "waiting")
    window = restart(window, open_window)
    (card,) = question_cards(window)
    assert card.accessibleName() == "disputes asks"
    assert window.chat.chip.text() == "customerId 1001"
    click(card, card.question.options[1])
    view = wait_for_turn(window, "done")
    assert "I opened dispute" in view.answer.toPlainText()
    assert f"You answered: {card.question.options[1]}" in visible_text(view)
    names = [span.name for span in window.trace.table.rows.spans]
    assert names.count("query") == 1
    assert names.count("openDispute") == 1


def test_opening_and_closing_a_chat_200_times_leaks_nothing(window):
    click(window, "How much is in my accounts?")
    chat_id = wait_for_turn(window, "done").state.turn.chat_id

    def alive_after(rounds):
        for _ in range(rounds):
            window.chat.open_chat(chat_id)
            window.chat.new_chat()
            delete_pending()
        gc.collect()
        return len(QApplication.allWidgets()), len(window.runs._states)

    assert alive_after(1) == alive_after(200)
