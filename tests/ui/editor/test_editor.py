import pytest
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QApplication

from studio.ui.editor.document import BufferDocument
from tests.support.ui import DESK, FLOWS, RETURNS, click, dialog, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.editor import label_texts


def edit(window, path, content=None):
    if content is not None:
        (window.workspace.root / path).write_bytes(content.encode())
    window.navigator.open_location(path)
    return window.editors.current


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffa: 1\r\nb: no\u00a0break\r\n",
        "a: 1\r\nb: 2\nc: 3\r\n",
        "a: 漢字 😀\t \n\n\nb: no last line end",
        "a: one\u2028two\u2029three\ufdd0\u00ad\x0c\n",
    ],
)
def test_saving_changes_only_what_was_typed(window, root, content):
    page = edit(window, "notes.yaml", content)
    assert not page.buffer.dirty
    type_text(window, "x")
    assert window.isWindowModified()
    press(window, "Ctrl+S")
    assert (root / "notes.yaml").read_bytes() == content.replace("a", "xa", 1).encode()
    assert not window.isWindowModified()


def test_a_failed_save_keeps_the_file_and_stays_dirty(window, root):
    before = (root / DESK).read_bytes()
    page = edit(window, DESK)
    type_text(window, "# ")
    (root / DESK).chmod(0o444)
    press(window, "Ctrl+S")
    assert "Could not save" in dialog().windowTitle()
    assert page.buffer.dirty
    assert (root / DESK).read_bytes() == before


@pytest.mark.parametrize(
    ("answer", "stays", "saved"), [("Cancel", True, False), ("Don’t Save", False, False), ("Save", False, True)]
)
def test_closing_a_dirty_tab_asks(window, root, answer, stays, saved):
    edit(window, DESK)
    type_text(window, "[")
    wait_until(lambda: window.workspace.problems)
    press(window, "Ctrl+W")
    click(dialog(), answer)
    wait_until(lambda: not shown_dialog() and (DESK in window.editors.pages) == stays)
    assert (root / DESK).read_text().startswith("[") == saved
    wait_until(lambda: bool(window.workspace.problems) == (stays or saved))


@pytest.mark.parametrize(
    ("path", "typed", "expected"),
    [
        ("a.yaml", "tools:\n- name: x\nlu: y", "tools:\n  - name: x\n    lu: y"),
        ("a.yaml", "prompt: |\none\n\ntwo", "prompt: |\n  one\n\n  two"),
        ("a.yaml", "- a\n- b", "- a\n- b"),
        ("a.py", "def f():\nif x:\nreturn 1\npass", "def f():\n    if x:\n        return 1\n    pass"),
    ],
)
def test_enter_indents(window, path, typed, expected):
    page = edit(window, path, "")
    type_text(window, typed)
    assert page.buffer.text == expected


@pytest.mark.parametrize(
    ("path", "commented", "indented"),
    [
        ("a.py", "# a😀\n\n#   b\n", "    a😀\n\n      b\n"),
        ("a.md", "<!-- a😀 -->\n\n<!--   b -->\n", "  a😀\n\n    b\n"),
    ],
)
def test_comment_and_indent_a_selection(window, path, commented, indented):
    text = "a😀\n\n  b\n"
    page = edit(window, path, text)
    for keys, expected in [
        ("Ctrl+/", commented),
        ("Ctrl+/", text),
        ("Tab", indented),
        ("Shift+Tab", text),
        ("Ctrl+Z", indented),
    ]:
        press(window, "Ctrl+A")
        press(window, keys)
        assert page.buffer.text == expected


def test_find_and_replace(window):
    page = edit(window, "a.md", "😀 cat Cat\ncatalog cat\n")
    press(window, "Ctrl+H")
    type_text(window, "cat\n")
    assert page.find_bar.count.text() == "2 of 4"
    assert page.editor.textCursor().selectedText() == "Cat"
    click(page, "Whole words")
    press(window, "Tab")
    type_text(window, "d\\1\n")
    assert page.buffer.text == "😀 cat d\\1\ncatalog cat\n"
    click(page, "Replace All")
    assert page.buffer.text == "😀 d\\1 d\\1\ncatalog d\\1\n"
    press(window, "Esc")
    press(window, "Ctrl+Z")
    assert page.find_bar.isHidden()
    assert page.buffer.text == "😀 cat d\\1\ncatalog cat\n"


def test_lines_in_sight_are_coloured_before_those_above(window):
    editor = edit(window, "long.py", "def f():\n    return 1\n" * 20_000).editor
    editor.go_to(39_000)
    wait_until(lambda: editor.textCursor().block().layout().formats())
    assert editor.highlighter.busy


def test_copy_keeps_no_break_spaces(window):
    edit(window, "a.md", "a\u00a0b\nc")
    press(window, "Ctrl+A")
    press(window, "Ctrl+C")
    assert QApplication.clipboard().text() == "a\u00a0b\nc"
    QApplication.clipboard().clear()


def test_repeated_outside_saves_are_reloaded_and_keep_the_cursor(window, root):
    page = edit(window, RETURNS)
    page.editor.go_to(4, 5)
    for word in ("First", "Second"):
        draft = root / "draft"
        draft.write_text(page.buffer.text.replace("description: ", f"description: {word} "))
        draft.replace(root / RETURNS)
        wait_until(lambda word=word: word in window.workspace.project.team.agents["store/desk/returns"].description)
    assert page.buffer.text.startswith("description: Second First")
    assert not page.buffer.dirty
    assert page.editor.textCursor().blockNumber() == 3


@pytest.mark.parametrize(("choice", "expected"), [("Take Theirs", "# theirs\n"), ("Save Mine", "# mine\n")])
def test_an_outside_change_to_a_dirty_file_gets_a_choice(window, root, choice, expected):
    page = edit(window, FLOWS, "\n")
    type_text(window, "# mine")
    (root / FLOWS).write_text("# theirs\n")
    assert not window.workspace.save_all()
    click(dialog(), "OK")
    assert (root / FLOWS).read_text() == "# theirs\n"
    click(page.banner, choice)
    assert page.buffer.text == (root / FLOWS).read_text() == expected
    assert page.banner.isHidden()
    assert not page.buffer.dirty


def test_a_deleted_file_stays_deleted_until_it_is_saved(window, root):
    page = edit(window, RETURNS)
    (root / RETURNS).unlink()
    wait_until(lambda: page.banner.isVisible() and window.workspace.problems)
    assert window.workspace.save_all()
    assert not (root / RETURNS).exists()
    click(page.banner, "Save Mine")
    wait_until(lambda: not window.workspace.problems)


@pytest.mark.parametrize(("choice", "back"), [("Discard Mine", False), ("Save Mine", True)])
def test_unsaved_text_of_a_deleted_file_waits_for_a_choice(window, root, choice, back):
    page = edit(window, RETURNS)
    type_text(window, "# mine\n")
    (root / RETURNS).unlink()
    assert not window.workspace.save_all()
    assert f"{RETURNS}: It was deleted" in label_texts(dialog())
    click(dialog(), "OK")
    assert not (root / RETURNS).exists()
    click(page.banner, choice)
    assert window.workspace.save_all()
    assert (root / RETURNS).exists() == (RETURNS in window.editors.pages) == back


def test_a_file_that_is_not_text_is_refused_with_the_cause(window, root):
    (root / "old.yaml").write_bytes("a: é".encode("latin-1"))
    window.navigator.open_location("old.yaml")
    assert any("not UTF-8" in label.text() for label in dialog().findChildren(type(window.problems.empty.hint)))
    assert window.editors.paths == [DESK]


def test_opening_and_closing_tabs_leaks_nothing(window):
    def cycle():
        edit(window, DESK).editor.moveCursor(QTextCursor.MoveOperation.End)
        press(window, "Ctrl+W")
        wait_until(lambda: not window.editors.pages and not window.findChildren(BufferDocument))

    cycle()
    widgets = len(QApplication.allWidgets())
    for _ in range(200):
        cycle()
    wait_until(lambda: len(QApplication.allWidgets()) <= widgets)
