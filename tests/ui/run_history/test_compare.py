from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPlainTextEdit

from studio.core.usage import Usage
from tests.support.synthetic import START, write_chat
from tests.support.ui import click, dialog, press, wait_until
from tests.ui.helpers.chat import trusted_example, visible_text, wait_for_turn
from tests.ui.helpers.run_history import answer_dialog, cells, dialog_titled, open_history, runs_panel, select


def comparison():
    shown = dialog_titled("Compare two turns")
    wait_until(lambda: shown.outline)
    return shown


def texts(shown):
    return wait_until(shown.texts.toPlainText).splitlines()


def test_a_rerun_is_compared_with_its_original(open_window, tmp_path):
    window = open_window(trusted_example(tmp_path))
    click(window, "Raise my limit to 8,000 and check my loan")
    original = wait_for_turn(window, "done").state
    click(window, "Compare…")
    assert "Edit and rerun" in answer_dialog("There is no other turn to compare with", "OK")

    window.show_span(next(span.id for span in original.tree.spans.values() if span.name == "getCreditScore"))
    click(window, "Edit and rerun from here")
    form = dialog()
    form.findChildren(QPlainTextEdit)[-1].setPlainText("510")
    form.live_tools.click()  # so that the answer differs: the limit is already raised
    wait_until(form.accept_button.isEnabled)
    click(form, "Rerun")
    wait_until(lambda: window.chat.transcript.chat_id != original.turn.chat_id)
    fork = wait_for_turn(window, "done").state

    click(window, "Compare…")
    shown = comparison()
    assert [box.currentData() for box in shown.sides] == [original.id, fork.id]
    assert shown.sides[0].currentText().startswith("Original")
    assert shown.about.text() == "First divergence · getCreditScore · changed"
    assert texts(shown) == ["OUTPUT", "- 742", "+ 510"]
    assert shown.totals[1][1].text() == f"{fork.turn.usage.tokens - original.turn.usage.tokens:+,}"
    click(shown, "Show Before in Trace")
    assert window.trace.state == original
    assert window.trace.table.current.summary == "742"
    spent = sum(span.usage.tokens for span in fork.tree.spans.values() if span.usage and not span.reused)
    assert runs_panel(window).list.chats[0].usage.tokens == spent < fork.turn.usage.tokens


def test_a_turn_that_never_worked_has_no_time(window, root):
    with open_history(root) as journal:
        write_chat(journal)
        turn = write_chat(journal, at=START + 5)
        call = journal.step(f"{turn.id}.m1")
        call.span.status = "skipped"
        journal.put_steps([call])
    select(runs_panel(window).list, 1, Qt.KeyboardModifier.ControlModifier)
    press(window, "Ctrl+Alt+D")
    assert comparison().totals[0][0].text() == "1.0 s → no time"


def test_two_chats_selected_in_runs_are_compared(window, root):
    with open_history(root) as journal:
        write_chat(journal, answer="<b>Yes</b>", calls=[("rate", "done")])
        calls = [("rate", "done"), ("audit", "failed")]
        usage = Usage(20, 5, None)
        write_chat(journal, answer="No " * 1000, calls=calls, usage=usage, at=START + 5)
    panel = runs_panel(window)
    select(panel.list, 1, Qt.KeyboardModifier.ControlModifier)
    press(window, "Ctrl+Alt+D")
    shown = comparison()
    assert [line[2] for line in cells(shown.table)] == [
        "output",
        "output, first divergence",
        "same",
        "added",
        "input, output",
    ]
    assert [[label.text() for label in pair] for pair in shown.totals] == [
        ["3.0 s → 3.0 s", "same"],
        ["30 → 50", "+20"],
        ["$0.040 → no price", "unknown"],
    ]
    wait_until(shown.isActiveWindow)
    QTest.keyClick(shown.table, Qt.Key.Key_F7)
    assert shown.current.span.name == "audit"
    assert texts(shown)[-1] == "+ Result 2"
    click(shown, "Swap")
    assert cells(comparison().table)[3][2] == "removed"
    select(shown.table, 0)
    assert texts(shown)[-1] == "+ <b>Yes</b>"
    click(shown, "Cut here. Show all")
    assert "No " * 600 in dialog_titled("Text differences").view.toPlainText()
    answer_dialog("Text differences", "Close")
    assert "Differences in 4 of 5 steps" in visible_text(shown)
