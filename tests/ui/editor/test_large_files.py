"""A large file goes into its editor a part at a time."""

import pytest

from tests.support.ui import wait_until

PATH = "notes.txt"
LINES = 60_000
TEXT = "".join(f"line {number} 😀\n" for number in range(1, LINES + 1))


@pytest.fixture
def editor(window, root):
    (root / PATH).write_text(TEXT, encoding="utf-8")
    editor = window.editors.source(PATH).editor
    assert editor.blockCount() < LINES
    return editor


def test_all_of_it_arrives_and_nothing_counts_as_edited(editor):
    wait_until(lambda: editor.blockCount() > LINES)
    assert editor.toPlainText() == TEXT
    assert (editor.buffer.dirty, editor.textCursor().position()) == (False, 0)


def test_typing_before_the_end_has_arrived_loses_nothing(editor):
    editor.insertPlainText("new ")
    assert editor.buffer.text == f"new {TEXT}"
    wait_until(lambda: editor.blockCount() > LINES)
    assert editor.toPlainText() == f"new {TEXT}"


def test_a_change_of_the_buffer_meanwhile_is_shown(editor):
    editor.buffer.replace_text(f"{TEXT}last")
    assert editor.toPlainText() == f"{TEXT}last"


def test_going_to_a_line_does_not_wait_for_it(editor):
    editor.go_to(LINES)
    assert editor.textCursor().block().text() == f"line {LINES} 😀"
