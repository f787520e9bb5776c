import random

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QDesktopServices, QImage
from PySide6.QtTest import QTest

from studio.ui.widgets import markdown
from studio.ui.widgets.markdown import MarkdownView
from tests.support.ui import wait_until


@pytest.fixture
def shown(qt_loop, qtbot):
    def show(text):
        view = MarkdownView("Answer", text)
        qtbot.addWidget(view)
        view.resize(400, 100)
        view.show()
        return view

    return show


def test_html_stays_text_and_no_image_is_loaded(shown, tmp_path):
    picture = QImage(300, 300, QImage.Format.Format_RGB32)
    picture.fill(Qt.GlobalColor.red)
    path = (tmp_path / "red.png").as_posix()
    picture.save(path)
    view = shown(f'<b>bold</b> <img src="{path}"> ![a red square]({path})\n\n| a |\n|---|\n| ![]({path}) |')
    assert view.toPlainText().startswith(f'<b>bold</b> <img src="{path}"> [image: a red square]')
    assert "<img" not in view.toHtml()
    assert view.height() < 200


@pytest.mark.parametrize(
    ("address", "opens"), [("https://example.org/a", True), ("file:///notes.txt", False), ("a.md", False)]
)
def test_only_web_links_open(shown, monkeypatch, address, opens):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    view = shown(f"[a long link]({address})")
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(15, 8))
    assert opened == ([address] if opens else [])


def test_streaming_keeps_the_selection_and_grows_the_view(shown):
    view = shown("One **two** three")
    assert view.find("two")
    height = view.height()
    view.set_source("One **two** three\n\n- four\n- five\n\n```\nsix\n```")
    wait_until(lambda: "six" in view.toPlainText())
    assert view.textCursor().selectedText() == "two"
    assert view.height() > 3 * height


BLOCKS = [
    "Plain **bold** and `code` 🙂",
    "## Heading",
    "- one\n- two\n\n  more of two",
    "1. first\n\n2. second",
    "```python\nx = 1\n\nInside the fence\n```",
    "````\n```\n\nStill inside\n````",
    "a | b\n---|---\n1 | 2",
    "> quoted",
    "---",
    "See ![a picture](absent.png) and [a link](https://example.org)",
]


@pytest.mark.parametrize("seed", range(8))
def test_text_that_streams_in_looks_as_if_it_were_drawn_whole(shown, monkeypatch, seed):
    def looks(view):
        blocks = map(view.document().findBlockByNumber, range(view.document().blockCount()))
        return [
            (
                b.text(),
                b.blockFormat().headingLevel(),
                b.blockFormat().topMargin(),
                b.textList() and b.textList().itemText(b),
            )
            for b in blocks
        ]

    chance = random.Random(seed)
    text = "\n\n".join(chance.choices(BLOCKS, k=30))
    whole = shown(text)
    streamed = shown("")
    monkeypatch.setattr(markdown, "_MIN_UNSETTLED_CHARS", 20)
    for end in [*range(0, len(text), chance.randint(5, 40)), len(text)]:
        streamed.source = text[:end]
        streamed._draw()
    assert streamed._settled
    assert looks(streamed) == looks(whole)
