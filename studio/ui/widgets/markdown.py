"""A model's Markdown, without raw HTML, images or files, and with only web links."""

import re
from time import perf_counter

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QGuiApplication,
    QKeyEvent,
    QMouseEvent,
    QTextBlock,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextDocumentFragment,
    QTextFormat,
    QTextFrameFormat,
    QTextTable,
)

from studio.ui.theme import theme
from studio.ui.widgets import plain_tooltip
from studio.ui.widgets.values import FittedText

THROTTLE_MS = 40
_IDLE_SHARE = 8  # a long text is drawn less often, so that drawing takes at most this fraction of the time
_FEATURES = QTextDocument.MarkdownFeature.MarkdownDialectGitHub | QTextDocument.MarkdownFeature.MarkdownNoHTML
_SETTLING_CHARS = 2000
_FENCE = re.compile(r"[ >*+\d.)-]*(`{3,}|~{3,})(.*)")
_OPENING = re.compile(r"#|\*\*|[^\W\d]")  # of a block that cannot continue the one before it
_WORDED = re.compile(r"[^\W_]|```")  # a block without text, such as a rule, would merge with the next
_LINK_DEFINITION = re.compile(r"^ *\[[^\n\]]+\]:", re.MULTILINE)  # it changes text that came earlier


def settled_length(text: str) -> int:
    """How much of its start reads the same whatever is added at its end."""
    settled, offset, fence, last, after_gap = 0, 0, "", "", False
    for line in text.split("\n")[:-1]:
        if after_gap and _WORDED.search(last) and not fence and "|" not in last + line and _OPENING.match(line):
            settled = offset
        if found := _FENCE.match(line):
            closes = found[1].startswith(fence) and not found[2].strip()
            fence = ("" if closes else fence) if fence else found[1]
        after_gap, last = not line.strip(), line.strip() or last
        offset += len(line) + 1
    return settled


def is_web_link(address: str) -> bool:
    url = QUrl(address)
    return url.scheme() in ("http", "https") and bool(url.host())


class MarkdownView(FittedText):
    def __init__(self, name: str, text: str = "", tone: str = "text") -> None:
        super().__init__(name)
        self.source, self._drawn, self._tone = text, "", tone
        self._settled, self._settled_end = "", 0  # the source that is not drawn again, and where its drawing ends
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.LinksAccessibleByKeyboard)
        self.setMouseTracking(True)
        self.document().setIndentWidth(20)
        self._pause = QTimer(self, singleShot=True)
        self._pause.timeout.connect(self._catch_up)
        theme.changed.connect(self._draw_afresh)
        self._catch_up()

    def set_source(self, text: str) -> None:
        self.source = text
        if not self._pause.isActive():
            self._catch_up()

    def loadResource(self, kind: int, name: QUrl | str) -> None:
        return None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        address = self.anchorAt(event.position().toPoint())
        self.setToolTip(plain_tooltip(address))
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if address else Qt.CursorShape.IBeamCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection():
            self._follow(self.anchorAt(event.position().toPoint()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._follow(self.textCursor().charFormat().anchorHref())
        else:
            super().keyPressEvent(event)

    def _follow(self, address: str) -> None:
        if is_web_link(address):
            QDesktopServices.openUrl(QUrl(address))

    def _catch_up(self) -> None:
        if self.source == self._drawn:
            return
        started = perf_counter()
        if not (self.hasFocus() and QGuiApplication.mouseButtons() & Qt.MouseButton.LeftButton):  # still selecting
            self._draw()
        self._pause.start(max(THROTTLE_MS, int((perf_counter() - started) * 1000 * _IDLE_SHARE)))

    def _draw_afresh(self) -> None:
        self._settled, self._settled_end = "", 0
        self._draw()

    def _draw(self) -> None:
        source = self._drawn = self.source
        document, cursor = self.document(), self.textCursor()
        anchor, position = cursor.anchor(), cursor.position()
        has_definitions = "]:" in source and _LINK_DEFINITION.search(source)
        if has_definitions or not source.startswith(self._settled):
            self._settled, self._settled_end = "", 0
        rest = source[len(self._settled) :]
        if len(rest) > _SETTLING_CHARS and not has_definitions and (length := settled_length(rest)):
            self._write(rest[:length])
            self._settled, self._settled_end = self._settled + rest[:length], document.characterCount() - 1
        self._write(source[len(self._settled) :])
        end = document.characterCount() - 1
        cursor.setPosition(min(anchor, end))
        cursor.setPosition(min(position, end), QTextCursor.MoveMode.KeepAnchor)
        self.setTextCursor(cursor)
        self.fit()

    def _write(self, text: str) -> None:
        """In place of all that follows the settled part."""
        if not self._settled_end:
            self._render(self.document(), text)
            self.document().setLayoutEnabled(True)
            return
        # A pasted fragment's first block merges with the one before it, so the fragment starts with a spare one.
        draft = QTextDocument()
        draft.setDefaultFont(self.document().defaultFont())
        self._render(draft, f"x\n\n{text}")
        new, old = _from(draft, 1), _from(self.document(), self._settled_end)
        old.beginEditBlock()
        old.removeSelectedText()
        old.insertFragment(QTextDocumentFragment(new))
        old.endEditBlock()

    def _render(self, document: QTextDocument, text: str) -> None:
        # Laying out an image would open its file, so nothing is laid out until the images are gone.
        document.setLayoutEnabled(False)
        document.setMarkdown(text, _FEATURES)
        editor = QTextCursor(document)
        editor.beginEditBlock()
        block = document.lastBlock()
        while block.isValid():
            self._style_block(block)
            self._style_words(block)
            block = block.previous()
        for frame in document.rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                _style_table(frame)
        editor.endEditBlock()

    def _style_block(self, block: QTextBlock) -> None:
        style, cursor = block.blockFormat(), QTextCursor(block)
        code = style.hasProperty(QTextFormat.Property.BlockCodeLanguage)
        if code:
            style.setBackground(theme.color("raised"))
            style.setNonBreakableLines(False)
        else:
            style.setLineHeight(118, QTextBlockFormat.LineHeightTypes.ProportionalHeight.value)
        if style.hasProperty(QTextFormat.Property.BlockQuoteLevel):
            style.setLeftMargin(14)
            style.setRightMargin(0)
        follows_its_kind = block.previous().textList() if block.textList() else code and _is_code(block.previous())
        close = follows_its_kind or cursor.currentTable() or not block.previous().isValid()
        style.setTopMargin(0 if close else 7)
        style.setBottomMargin(0)
        cursor.setBlockFormat(style)

    def _style_words(self, block: QTextBlock) -> None:
        pieces, walker = [], block.begin()
        while not walker.atEnd():
            fragment = walker.fragment()
            pieces.append((fragment.position(), fragment.length(), fragment.charFormat()))
            walker += 1
        cursor, heading = QTextCursor(block), block.blockFormat().headingLevel()
        all_special = heading or self._tone != "text" or _is_code(block)
        for start, length, style in reversed(pieces):
            if not (all_special or style.isImageFormat() or style.isAnchor() or style.fontFixedPitch()):
                continue
            cursor.setPosition(start)
            cursor.setPosition(start + length, QTextCursor.MoveMode.KeepAnchor)
            if style.isImageFormat():
                words = QTextCharFormat()
                words.setForeground(theme.color("muted"))
                description = style.stringProperty(QTextFormat.Property.ImageAltText)
                cursor.insertText(f"[image: {description}]" if description else "[image]", words)
                continue
            if style.isAnchor() and not is_web_link(style.anchorHref()):
                style.setAnchor(False)
                style.clearProperty(QTextFormat.Property.AnchorHref)
                style.setFontUnderline(False)
            style.setForeground(theme.color("accent" if style.isAnchor() else self._tone))
            if style.fontFixedPitch() or _is_code(block):
                font = theme.code_font()
                style.setFontFamilies(font.families())
                style.setFontPointSize(font.pointSizeF() * 0.94)
            if heading:
                style.setProperty(QTextFormat.Property.FontSizeAdjustment, 1 if heading <= 2 else 0)
            cursor.setCharFormat(style)


def _from(document: QTextDocument, position: int) -> QTextCursor:
    cursor = QTextCursor(document)
    cursor.setPosition(position)
    cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
    return cursor


def _is_code(block: QTextBlock) -> bool:
    return block.isValid() and block.blockFormat().hasProperty(QTextFormat.Property.BlockCodeLanguage)


def _style_table(table: QTextTable) -> None:
    style = table.format()
    style.setBorder(1)
    style.setBorderCollapse(True)
    style.setBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
    style.setBorderBrush(theme.color("line"))
    style.setCellPadding(4)
    style.setCellSpacing(0)
    style.setTopMargin(7)
    table.setFormat(style)
