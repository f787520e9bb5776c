import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PySide6.QtGui import QTextCursor, QTextDocument

from studio.ui.theme import theme
from studio.ui.widgets.highlight import Highlighter
from studio.ui.widgets.positions import document_text, line_and_column, position_at
from tests.support.ui import wait_until

PIECES = {
    "python": ["def f(x):\n", '    """', "text\n", '"""\n', "# note\n", "return 1\n", "'a'", "\n"],
    "yaml": [
        *("key: value\n", "prompt: |\n", "  # text\n", "# note\n", "list:\n", "  - one\n", "\n", 'q: "a"\n'),
        *("  - a: b\n", "    c: |\n", "    - d\n", "- e\n", "  f:\n", "  g\n", "h\n"),
    ],
    "markdown": ["# Title\n", "```python\n", "```\n", "# note\n", "x = 1\n", "**bold**\n", "\n", "---\n"],
}


def coloured(text, language):
    document = QTextDocument()
    document.setPlainText(text)
    return document, Highlighter(document, language)


def colours(document, highlighter):
    wait_until(lambda: not highlighter.busy)
    blocks = map(document.findBlockByNumber, range(document.blockCount()))
    return [
        [(part.start, part.length, part.format.foreground().color().name()) for part in block.layout().formats()]
        for block in blocks
    ]


@pytest.mark.parametrize("language", PIECES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_colours_after_edits_equal_those_of_a_new_highlighter(qt_loop, language, data):
    piece = st.sampled_from(PIECES[language])
    document, highlighter = coloured("".join(data.draw(st.lists(piece, max_size=12))), language)
    for _ in range(3):
        cursor = QTextCursor(document.findBlockByNumber(data.draw(st.integers(0, document.blockCount() - 1))))
        cursor.movePosition(
            QTextCursor.MoveOperation.NextBlock, QTextCursor.MoveMode.KeepAnchor, data.draw(st.integers(0, 1))
        )
        cursor.insertText(data.draw(piece))
    assert colours(document, highlighter) == colours(*coloured(document_text(document), language))


def test_a_keystroke_in_a_long_list_does_not_colour_the_whole_list_again(qt_loop):
    document, highlighter = coloured("list:\n" + "  - name: a\n    invoke: task\n" * 100, "yaml")
    before = colours(document, highlighter)
    for number in (11, 191):
        document.findBlockByNumber(number).layout().clearFormats()
    document.markContentsDirty(0, document.characterCount())  # or Qt counts that as part of the next edit
    QTextCursor(document.findBlockByNumber(101)).insertText("  - b\n")
    after = colours(document, highlighter)
    assert after[11] == []
    assert after[192] == []
    assert after[102] == before[101]


def test_colours_count_emoji_as_qt_does_and_follow_the_theme(qt_loop):
    document, highlighter = coloured("a: 😀😀 # note", "yaml")
    assert (8, 6, theme.color("muted").name()) in colours(document, highlighter)[0]
    theme.install("dark")
    assert (8, 6, "#8e96a6") in colours(document, highlighter)[0]


def test_positions_convert_both_ways(qt_loop):
    document, _ = coloured("one\n😀 two", "text")
    cursor = QTextCursor(document)
    cursor.setPosition(position_at(document, 2, 3))
    assert cursor.position() == 7
    assert line_and_column(cursor) == (2, 3)
    assert position_at(document, 9, 9) == document.characterCount() - 1
