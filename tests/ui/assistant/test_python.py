"""Completion and signatures in a flow."""

import os
import signal

import pytest
from PySide6.QtCore import QProcess

from tests.support.ui import FLOWS, press, type_text, wait_until


@pytest.fixture
def editor(window):
    window.navigator.open_location(FLOWS)
    editor = window.editors.current.editor
    editor.setFocus()
    press(window, "Ctrl+End")
    type_text(window, "import json")
    press(window, "Escape")
    press(window, "Return")
    return editor


def offered(window):
    suggestions = window.assistant.suggestions
    return [row.title for row in suggestions.list.rows] if suggestions.isVisible() else []


def help_process(window):
    (process,) = wait_until(lambda: window.assistant.python.findChildren(QProcess))
    return wait_until(process.processId)


def test_typing_narrows_the_names_and_enter_takes_one(window, editor):
    type_text(window, "json.")
    wait_until(lambda: "loads" in offered(window))
    type_text(window, "du")
    wait_until(lambda: offered(window) == ["dump", "dumps"])
    press(window, "Down")
    wait_until(lambda: window.assistant.suggestions.help.text().startswith("dumps(obj"))
    press(window, "Return")
    assert editor.buffer.text.endswith("\njson.dumps")


def test_the_signature_follows_the_cursor_and_goes_with_the_call(window, editor):
    box = window.assistant.python.signature
    type_text(window, "findOrder(")
    wait_until(lambda: box.isVisible() and "<u>number: str</u>" in box.call.text())
    assert box.summary.text() == "Find an order."
    type_text(window, "1)")
    wait_until(box.isHidden)


def test_typing_goes_on_while_the_answer_takes_its_time(window, editor):
    press(window, "Ctrl+Space")
    process_id = help_process(window)
    os.kill(process_id, signal.SIGSTOP)
    try:
        type_text(window, "x = 1\njson.lo")
        press(window, "Ctrl+Space")
        assert editor.buffer.text.endswith("x = 1\njson.lo")
    finally:
        os.kill(process_id, signal.SIGCONT)
    wait_until(lambda: offered(window) == ["load", "loads"])


def test_a_process_that_died_is_replaced(window, editor):
    press(window, "Ctrl+Space")
    wait_until(lambda: offered(window))
    process_id = help_process(window)
    os.kill(process_id, signal.SIGKILL)
    wait_until(lambda: not any(child.processId() for child in window.assistant.python.findChildren(QProcess)))
    type_text(window, "json.lo")
    wait_until(lambda: offered(window) == ["load", "loads"])
