"""Drive the running half of the window as a user does."""

import shutil

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QTextEdit

from studio.util import user_state
from studio.util.resources import RESOURCES
from tests.support.files import write_files
from tests.support.ui import click, finish, type_text, wait_until


def trusted_example(folder, name="banking"):
    root = shutil.copytree(RESOURCES / "examples" / name, folder / name, ignore=shutil.ignore_patterns(".studio"))
    user_state.trust_project(root)
    return root


def trusted_project(folder, provider, files):
    """A trusted project whose default model is the fake provider."""
    root = write_files(folder / "team", files)
    interface = f"{{model: openai/fake, api_base: '{provider.url}', price: {{input: 100, output: 100}}}}"
    (root / "studio.yaml").write_text(f"llm_interfaces:\n  default: {interface}\n")
    user_state.trust_project(root)
    return root


def send_message(window, message):
    window.chat.setFocus()
    type_text(window, f"{message}\n")


def wait_for_turn(window, status, number=1):
    """The view of the chat's `number`th turn, once it has that status and is drawn."""
    transcript = window.chat.transcript

    def found():
        views = list(transcript.turns.items.values())[number - 1 : number]
        return views and views[0].state.turn.status == status and views[0]

    view = wait_until(found)
    if status != "running":  # the record of a quick turn can be read before the last of its events has come
        wait_until(lambda: not view.state.live or any(".bg" in span_id for span_id in view.state.open))
    wait_until(lambda: view.state.active or not transcript._stale)
    return view


def question_cards(window, count=1):
    questions = window.chat.transcript.questions
    wait_until(lambda: len(questions.items) == count and all(card.isVisible() for card in questions.items.values()))
    return list(questions.items.values())


def restart(window, open_window):
    """Close the window, open another, and choose the latest chat from its history menu."""
    root = window.workspace.root
    finish(window.shut_down())
    window = open_window(root)
    history = window.chat.history
    click(window, "Chat History")
    QTest.mouseClick(history, Qt.MouseButton.LeftButton, pos=history.actionGeometry(history.actions()[0]).center())
    return window


def visible_text(widget):
    labels = [label.text() for label in widget.findChildren(QLabel) if label.isVisibleTo(widget)]
    return "\n".join(labels + [box.toPlainText() for box in widget.findChildren(QTextEdit) if box.isVisibleTo(widget)])


def trace_outline(window):
    return ["  " * span.id.count(".") + span.name for span in window.trace.table.rows.spans]
