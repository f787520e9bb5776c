from PySide6.QtWidgets import QApplication

from studio.ui.editor.tab_contents import WorkTab
from studio.ui.theme import theme
from tests.support.ui import DESK, FLOWS, RETURNS, click, click_row, dialog, finish, press, type_text, wait_until
from tests.ui.helpers.editor import open_source
from tests.ui.helpers.form import form_of

SKILL = "store/AI/Skills/manners.md"


def test_commands_act_on_the_half_that_has_the_focus(window, root):
    editors = window.editors
    left = open_source(window, RETURNS, after="Takes goods back")
    press(window, "Ctrl+\\")
    right = editors.side.page
    type_text(window, " gladly")
    assert right.editor.hasFocus()
    assert "Takes goods back gladly\n" in left.editor.toPlainText()

    flows = open_source(window, FLOWS, after="return number")
    type_text(window, " + 's'")
    press(window, "Ctrl+2")
    assert (editors.current, editors.front) == (right, flows)
    press(window, "Ctrl+S")
    assert "gladly" in (root / RETURNS).read_text()
    assert flows.buffer.dirty
    press(window, "Ctrl+G")
    type_text(window, "4\n")
    assert (right.editor.textCursor().blockNumber(), editors.front) == (3, flows)
    press(window, "Ctrl+/")
    assert "# - findOrder" in right.buffer.text
    press(window, "Ctrl+Z")
    assert (right.buffer.dirty, editors.front) == (False, flows)

    press(window, "Ctrl+W")
    wait_until(editors.side.isHidden)
    assert (editors.paths[-1], flows.editor.hasFocus()) == (FLOWS, True)


def test_the_split_keeps_its_file_when_the_tab_closes_and_after_a_restart(window, open_window, root):
    open_source(window, RETURNS, after="Takes goods back")
    type_text(window, " gladly")
    press(window, "Ctrl+\\")
    assert not window.docks.is_shown("side")  # the chat makes room in a window of this size
    click(window, f"Close {RETURNS}")
    click(dialog(), "Don’t Save")
    wait_until(lambda: RETURNS not in window.editors.paths)
    assert window.editors.side.page.editor.toPlainText() == (root / RETURNS).read_text()
    finish(window.shut_down())

    window = open_window(root)
    assert window.editors.side.path == RETURNS
    click(window, "Close the split")
    assert window.docks.is_shown("side")


def test_a_tree_follows_typing_in_the_split_which_shows_its_problems(window):
    window.editors.open(DESK)
    window.editors.choose_view(visual=True)
    click_row(window.explorer.tree, "returns")
    press(window, "Ctrl+\\")
    editor = window.editors.side.page.editor
    editor.go_to(4, 14)
    type_text(window, "s")
    wait_until(lambda: window.designer.canvas.selected.count("error") and editor.marks)
    assert window.designer.isVisible()


def test_the_preview_follows_typing_and_loads_nothing(window, provider):
    open_source(window, SKILL, after="Say hello.")
    press(window, "Ctrl+Shift+V")
    QApplication.clipboard().setText(f"\n\n# Tone\n\nBe **warm** <img src='{provider.url}'> ![logo]({provider.url})")
    press(window, "Ctrl+V")
    (view,) = window.editors.side.preview.views.values()
    wait_until(lambda: "Tone" in view.toPlainText())
    assert view.toPlainText() == f"Say hello.\nTone\nBe warm <img src='{provider.url}'> [image: logo]"
    assert provider.requests == []

    open_source(window, DESK, after="Help the ")
    press(window, "Ctrl+Shift+V")
    type_text(window, "*dear* ")
    view = window.editors.side.preview.views["System prompt"]
    wait_until(lambda: view.toPlainText() == "Help the dear shopper.")


def test_the_font_size_applies_to_every_editor_and_is_remembered(window, open_window, root):
    first = open_source(window, RETURNS).editor
    usual = first.font().pointSizeF()
    press(window, "Ctrl+=")
    press(window, "Ctrl+>")
    larger = first.document().defaultFont().pointSizeF()
    assert round(larger / usual, 2) == 1.21
    assert not first.buffer.dirty
    finish(window.shut_down())
    theme.set_text_step(0)

    window = open_window(root)
    second = open_source(window, FLOWS).editor
    assert second.font().pointSizeF() == larger
    press(window, "Ctrl+0")
    assert second.font().pointSizeF() == usual


def test_a_split_beside_a_wide_tab_and_the_chat_does_not_widen_the_window(window):
    open_source(window, RETURNS)
    press(window, "Ctrl+\\")
    wide = WorkTab("wide")
    wide.setMinimumWidth(750)
    window.editors.open_work(wide, "Wide")
    window.docks.show("chat")
    form_of(window).settle_layout()
    assert window.minimumSizeHint().width() <= 1280
