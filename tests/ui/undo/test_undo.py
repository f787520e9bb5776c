"""One undo history for typing and for changes across files."""

from studio.analysis.edits.changes import Change, CreateFile, DeleteFile, MoveFile, TextEdit
from tests.support.ui import DESK, FLOWS, RETURNS, click, dialog, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.editor import files_of, label_texts, open_source

MOVED = RETURNS.replace("returns", "refunds")
NEW = "store/AI/Skills/new/SKILL.md"
EVERYTHING = Change(
    "Everything",
    (
        TextEdit(DESK, 0, 0, "# a\n"),
        TextEdit(RETURNS, 0, 0, "# b\n"),
        MoveFile(RETURNS, MOVED),
        CreateFile(NEW, "new"),
        DeleteFile("store/Flows"),
    ),
)


def test_typing_in_two_files_is_undone_in_order_and_brought_into_sight(window):
    first = open_source(window, FLOWS)
    type_text(window, "# one")
    second = open_source(window, RETURNS)
    type_text(window, "# two")
    for _ in range(2):
        press(window, "Backspace")
    press(window, "Ctrl+Z")
    assert second.buffer.text.startswith("# twodesc")
    press(window, "Ctrl+Z")
    assert first.buffer.dirty is True
    assert second.buffer.dirty is False
    press(window, "Ctrl+Z")
    assert window.editors.current is first
    assert not window.isWindowModified()
    press(window, "Ctrl+Shift+Z")
    type_text(window, "!")
    assert first.buffer.text.startswith("# one!def")
    press(window, "Ctrl+Y")
    assert not second.buffer.dirty


def test_a_change_over_several_files_is_undone_and_redone_whole(window, root):
    (root / "store/Flows/model.bin").write_bytes(b"\0\xff")
    before = files_of(root)
    open_source(window, FLOWS)
    type_text(window, "# unsaved\n")
    page = open_source(window, RETURNS)
    window.workspace.apply(EVERYTHING)
    after = files_of(root)
    assert window.editors.pages[MOVED] is page
    assert window.editors.paths == [DESK, MOVED]
    assert after[MOVED] == b"# b\n" + before[RETURNS]
    for _ in range(2):
        press(window, "Ctrl+Z")
        assert files_of(root) == before
        assert window.editors.pages[RETURNS] is page
        assert window.editors.pages[FLOWS].buffer.text.startswith("# unsaved\n")
        press(window, "Ctrl+Shift+Z")
        assert files_of(root) == after


def test_undo_after_saved_typing_leaves_the_disk_as_it_was(window, root):
    before = files_of(root)
    window.workspace.apply(EVERYTHING)
    for path in (MOVED, NEW):
        open_source(window, path)
        type_text(window, "# more")
        press(window, "Ctrl+S")
    for _ in range(3):
        press(window, "Ctrl+Z")
    assert files_of(root) == before
    assert not window.isWindowModified()


def test_undo_never_overwrites_another_programs_edit(window, root):
    open_source(window, DESK)
    type_text(window, "#")
    for path in (MOVED, NEW):
        window.workspace.apply(EVERYTHING)
        ours = (root / path).read_bytes()
        (root / path).write_text("theirs")
        theirs = files_of(root)
        press(window, "Ctrl+Z")
        assert f"{path} has changed since" in label_texts(dialog())
        assert files_of(root) == theirs
        click(dialog(), "Cancel" if path == MOVED else "Skip This Step")
        wait_until(lambda path=path: not shown_dialog() and len(window.workspace.history.undos) == 1 + (path == MOVED))
        if path == MOVED:
            (root / path).write_bytes(ours)
            press(window, "Ctrl+Z")
    assert files_of(root) == theirs


def test_edits_with_one_merge_key_are_one_step_and_stay_unsaved(window, root):
    workspace = window.workspace
    before = (root / RETURNS).read_text()
    for key in "aab":
        workspace.apply(Change("Edit", (TextEdit(RETURNS, 13, 13, key),)), save=False, merge_key=key)
    assert (root / RETURNS).read_text() == before
    assert workspace.fresh().team.agents["store/desk/returns"].description == "baaTakes goods back"
    press(window, "Ctrl+Z")
    assert workspace.text(RETURNS).startswith("description: aaTakes")
    press(window, "Ctrl+Z")
    assert workspace.text(RETURNS) == before


def test_discarded_text_leaves_the_history(window):
    first = open_source(window, FLOWS)
    type_text(window, "#")
    open_source(window, RETURNS)
    type_text(window, "#")
    press(window, "Ctrl+W")
    click(dialog(), "Don’t Save")
    wait_until(lambda: RETURNS not in window.editors.pages)
    press(window, "Ctrl+Z")
    assert not first.buffer.dirty


def test_the_find_field_undoes_its_own_text(window):
    page = open_source(window, FLOWS)
    type_text(window, "#")
    press(window, "Ctrl+F")
    type_text(window, "order")
    press(window, "Ctrl+Z")
    assert page.find_bar.query.text() == ""
    assert page.buffer.dirty is True


def test_undo_names_a_file_that_was_rewritten_and_skips_the_step_only_when_asked(window, root):
    first = open_source(window, RETURNS)
    type_text(window, "#")
    second = open_source(window, FLOWS)
    type_text(window, "# one\n# two\n")
    press(window, "Ctrl+S")
    (root / FLOWS).write_text(theirs := second.buffer.text + "# theirs\n")
    wait_until(lambda: second.buffer.text == theirs)
    press(window, "Ctrl+Z")
    assert f"{FLOWS} has changed since" in label_texts(dialog())
    assert first.buffer.dirty
    click(dialog(), "Skip This Step")
    wait_until(lambda: len(window.workspace.history.undos) == 1)
    press(window, "Ctrl+Z")
    assert first.buffer.dirty is False
    assert second.buffer.text == theirs
