"""Completion, help, definitions, references, search and quick fixes, with clicks and keys."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolTip

from studio.ui.editor.gutter import Mark
from tests.support.ui import DESK, FLOWS, RETURNS, click, click_row, dialog, press, type_text, wait_until
from tests.ui.helpers.editor import confirm, files_of, open_source, wait_for_preview
from tests.ui.helpers.form import choose_item

LEFT = Qt.MouseButton.LeftButton


def test_keys_and_names_are_completed_as_one_types(window):
    page = open_source(window, DESK, "true")
    suggestions = window.assistant.suggestions
    page.editor.insertPlainText("  # 😀")
    type_text(window, "\nskil")
    wait_until(suggestions.isVisible)
    assert suggestions.help.text()
    press(window, "Return")
    press(window, "Ctrl+Space")
    assert [row.title for row in suggestions.list.rows] == ["manners"]
    press(window, "Tab")
    assert "😀\nskills:\n  - manners\nsub_agents:" in page.buffer.text
    assert suggestions.isHidden()


def test_enter_after_a_new_name_starts_a_line(window):
    page = open_source(window, RETURNS, "findOrder")
    type_text(window, "\n- ry")
    wait_until(window.assistant.suggestions.isVisible)
    press(window, "Return")
    assert "  - ry\n" in page.buffer.text
    assert window.assistant.suggestions.isHidden()


def test_help_shows_a_flows_docstring_as_plain_text(window, root):
    (root / FLOWS).write_text('def findOrder():\n    """Find <b>it</b>."""\n')
    wait_until(lambda: "<b>" in window.workspace.project.sources[FLOWS].text)
    open_source(window, RETURNS, "findO")
    press(window, "F1")
    assert "Find &lt;b&gt;it" in QToolTip.text()
    QToolTip.hideText()


def test_definitions_lead_into_python_and_back(window):
    editor = open_source(window, RETURNS, "findO").editor
    point = editor.cursorRect().center()
    for go in (
        lambda: press(window, "F12"),
        lambda: QTest.mouseClick(editor.viewport(), LEFT, Qt.KeyboardModifier.ControlModifier, point),
    ):
        go()
        assert window.editors.current.buffer.path == FLOWS
        assert window.editors.current.editor.textCursor().position() == len("def ")
        press(window, "Alt+Left")
        assert window.focusWidget() is editor


def test_references_are_listed_and_opened(window):
    open_source(window, FLOWS, "findO")
    press(window, "Shift+F12")
    assert [row.title for row in window.search.list.rows] == ["returns.yaml", "- findOrder"]
    press(window, "Return")
    assert window.focusWidget().textCursor().selectedText() == "findOrder"


def test_f2_renames_what_is_named_at_the_cursor(window):
    open_source(window, DESK, "name: gif")
    press(window, "F2")
    type_text(dialog(), "presents")
    confirm(wait_for_preview())
    assert "store/desk/presents" in window.workspace.project.team.agents


def test_search_finds_unsaved_text_and_names_an_invalid_pattern(window):
    open_source(window, FLOWS)
    type_text(window, "# wrap later\n")
    press(window, "Ctrl+Shift+F")
    type_text(window, "wrap")
    wait_until(lambda: window.search.summary.text() == "3 results")
    click(window.search, "Whole words")
    wait_until(lambda: window.search.summary.text() == "2 results")
    click_row(window.search.list, "system_prompt: Wrap it.")
    assert window.focusWidget().textCursor().selectedText() == "Wrap"
    click(window.search, "Regular expression")
    press(window, "Ctrl+Shift+F")
    type_text(window, "(")
    wait_until(lambda: "not a regular expression" in window.search.summary.text())


def test_a_problems_link_creates_the_missing_sub_agent_undoably(window, root):
    before = files_of(root)
    problems = window.problems.list
    open_source(window, DESK, "lu: post")
    press(window, "Return")
    press(window, "Shift+Tab")
    type_text(window, "- name: loyalty")
    (row,) = wait_until(lambda: problems.rows)
    links = problems.placed_links(row)
    assert len(links) == 2
    click_row(problems, row.title, links[0][1] + 3)
    assert "store/desk/loyalty" in window.workspace.project.team.agents
    press(window, "Ctrl+Z")
    assert files_of(root) == before
    click_row(problems, row.title, links[1][1] + 3)
    assert window.workspace.text(DESK).encode() == before[DESK]


def test_the_editor_shows_a_cue_and_takes_the_nearest_name(window):
    page = open_source(window, RETURNS, "findOrd")
    type_text(window, "d")
    wait_until(lambda: "findOrder" in page.editor.cue)
    press(window, "Ctrl+.")
    choose_item("Change to findOrder")
    assert "- findOrder\n" in page.buffer.text
    assert not window.workspace.problems
    assert not page.editor.cue


def test_gutter_marks_follow_their_lines_and_clicks_name_a_line(window):
    editor = open_source(window, FLOWS).editor
    clicks = []
    mark = Mark("dot", "error")
    editor.gutter.set_marks("test", {2: mark})
    editor.gutter.clicked.connect(clicks.append)
    type_text(window, "\n\n")
    QTest.mouseClick(editor.gutter, LEFT, pos=QPoint(6, editor.cursorRect().center().y()))
    assert editor.gutter.marks("test") == {4: mark}
    assert clicks == [3]
