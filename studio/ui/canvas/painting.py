"""Draws what is in sight of a tree, so that the cost does not grow with the team."""

from collections.abc import Set
from dataclasses import dataclass, field

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen

from studio.ui.canvas.cards import COLUMN, HEIGHT, INDENT, OFFER_HEIGHT, OFFER_WIDTH, ROW, WIDTH, Card, Tree, within
from studio.ui.theme import icon, theme

ADD = "+ New Sub-Agent…"
_DETAILED = 0.55  # below this zoom, a card has a larger name and no description
_LEGIBLE = 0.3  # below this zoom, a card is a plain block
_LONGEST_FAN = 12 * ROW  # children that spread further share one trunk
_BEND = (COLUMN - WIDTH) / 2
_LINE = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_NO_PEN, _NO_BRUSH = Qt.PenStyle.NoPen, Qt.BrushStyle.NoBrush


@dataclass
class Highlights:
    selected: Card | None = None
    hovered: Card | None = None
    dragged: Card | None = None
    target: Card | None = None  # where the dragged card would land
    focused: bool = False
    active: Set[tuple[str, str]] = field(default_factory=set)  # agent id, and the name of a helper or ""
    marked: Set[str] = field(default_factory=set)

    def is_active(self, card: Card) -> bool:
        return not card.muted and (card.agent_id, "" if card.kind == "agent" else card.title) in self.active


def card_area(card: Card) -> QRectF:
    return QRectF(card.x, card.y, WIDTH, HEIGHT)


def fold_area(card: Card) -> QRectF:
    width = 18 + 6 * (len(str(card.branches)) - 1) * card.folded
    return QRectF(card.x + WIDTH - 9, card.y + HEIGHT / 2 - 9, width, 18) if card.branches else QRectF()


def fix_area(card: Card) -> QRectF:
    return QRectF(card.x + WIDTH - 64, card.y, 64, HEIGHT / 2 + 2) if card.kind == "missing" else QRectF()


def add_area(card: Card | None) -> QRectF:
    if card is None or card.kind != "agent" or card.folded:
        return QRectF()
    return QRectF(*card.offer_at, OFFER_WIDTH, OFFER_HEIGHT)


class TreePainter:
    def __init__(self, painter: QPainter, visible_area: QRectF, zoom: float, highlights: Highlights) -> None:
        self._painter, self._visible_area, self._zoom, self._highlights = painter, visible_area, zoom, highlights
        self._strong, self._small, self._plain = theme.font(bold=True), theme.font(small=True), theme.font()
        self._plain.setPointSizeF(self._plain.pointSizeF() * 0.93)
        self._brief = zoom < _DETAILED
        if self._brief:
            self._strong.setPointSizeF(self._strong.pointSizeF() * 1.6)
        for font in (self._strong, self._small, self._plain):
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # hinted text does not scale evenly

    def draw(self, tree: Tree) -> None:
        top, bottom = self._visible_area.top() - 8, self._visible_area.bottom() + 8
        legible = self._zoom >= _LEGIBLE
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, legible)
        for column in tree.columns[:-1]:
            for card in column:
                below = card.children
                if below and min(card.y, below[0].y) - HEIGHT <= bottom and below[-1].y + HEIGHT >= top:
                    self._edges(card, top, bottom, stacked=tree.stacked)
        for card in tree.between(top, bottom):
            if not legible:
                self._block(card)
            elif card.x - 8 <= self._visible_area.right() and card.x + COLUMN >= self._visible_area.left():
                self.card(card)
        if legible and not self._highlights.dragged and (area := add_area(self._highlights.selected)).isValid():
            self._box(area, None, _pen("faint", 1, dashed=True), 7)
            self._text(area, ADD, self._plain, "muted", Qt.AlignmentFlag.AlignHCenter)

    def card(self, card: Card) -> None:
        painter, highlights, area = self._painter, self._highlights, card_area(card)
        chosen, active, missing = card is highlights.selected, highlights.is_active(card), card.kind == "missing"
        tone = "fine" if active else "accent" if chosen or card is highlights.target else ""
        if active or card is highlights.target or (chosen and highlights.focused):
            glow = QColor(theme.color("accent" if chosen and highlights.focused else tone))
            glow.setAlpha(56)
            self._box(area.adjusted(-4, -4, 4, 4), glow, None, 12)
        edge = tone or (
            "error" if missing else "faint" if card is highlights.hovered or card.kind == "helper" else "line"
        )
        fill = theme.color("background" if card.muted or card.kind == "helper" else "card")
        self._box(area, fill, _pen(edge, 1.4 if tone else 1, dashed=card.kind != "agent"), 9)
        painter.save()
        if card.muted or card is highlights.dragged:
            painter.setOpacity(painter.opacity() * 0.55)
        name = "running" if active else "copy" if card.kind == "helper" else "agent"
        color = "fine" if active else "error" if missing else "muted" if card.muted else "agent"
        top = area.y() + (17 if self._brief and not (card.chips or missing) else 8)
        icon(name, color).paint(painter, int(area.x()) + 11, int(top) + 2, 16, 16)
        first = QRectF(area.x() + 33, top, WIDTH - 43, 20)
        second = QRectF(area.x() + 12, area.y() + 28, WIDTH - 22, 18)
        if missing:
            self._at_end(first, "Create", self._plain, "accent")
        elif severity := next((severity for severity in ("error", "warning") if card.count(severity)), None):
            self._at_end(first, str(card.count(severity)), self._plain, severity)
            icon(severity, severity).paint(painter, int(first.right()) - 10, int(first.y()) + 4, 13, 13)
            first.setRight(first.right() - 14)
        title = QFontMetricsF(self._strong).horizontalAdvance(card.title)
        for chip in card.chips:
            width = QFontMetricsF(self._small).horizontalAdvance(chip) + 14
            beside = not self._brief and first.width() - width > min(title, 110)
            self._chip(first if beside else second, chip, width)
        self._text(first.adjusted(0, -6, 0, 6), card.title, self._strong, "text")
        if not self._brief:
            self._text(second, card.about, self._plain, "muted")
        painter.restore()
        if card.kind == "agent" and card.agent_id in highlights.marked:
            self._box(QRectF(area.x() - 5, area.y() - 5, 13, 13), theme.color("error"), _pen("background", 2), 6.5)
        if card.folded or (card.branches and (chosen or card is highlights.hovered)):
            self._box(knob := fold_area(card), theme.color("raised"), _pen("faint", 1), 9)
            sign = str(card.branches) if card.folded else "−"
            self._text(knob, sign, self._small, "text", Qt.AlignmentFlag.AlignHCenter)

    def _block(self, card: Card) -> None:
        token = "error" if card.count("error") else "line" if card.muted else "faint"
        token = "fine" if self._highlights.is_active(card) else "accent" if card is self._highlights.selected else token
        self._painter.fillRect(card_area(card), theme.color(token))

    def _edges(self, parent: Card, top: float, bottom: float, *, stacked: bool) -> None:
        painter, children = self._painter, parent.children
        start = QPointF(parent.x, parent.y) + (QPointF(INDENT / 2, HEIGHT) if stacked else QPointF(WIDTH, HEIGHT / 2))
        middle = start.x() + (0 if stacked else _BEND)
        trunk = stacked or children[-1].y - children[0].y > _LONGEST_FAN
        painter.setBrush(_NO_BRUSH)
        if trunk:
            painter.setPen(_pen("edge", 1.2))
            painter.drawLine(start, QPointF(middle, start.y()))
            ends = max(min(start.y(), children[0].y + HEIGHT / 2), top), min(children[-1].y + HEIGHT / 2, bottom)
            painter.drawLine(QPointF(middle, ends[0]), QPointF(middle, ends[1]))
        for child in within(children, top, bottom) if trunk else children:
            end = QPointF(child.x, child.y + HEIGHT / 2)
            path = QPainterPath(QPointF(middle, end.y()) if trunk else start)
            path.cubicTo(QPointF(middle, end.y() if trunk else start.y()), QPointF(middle, end.y()), end)
            active = self._highlights.is_active(child)
            token = "fine" if active else "error" if child.kind == "missing" else "line" if child.muted else "edge"
            dashed = (child.linked or child.kind != "agent") and self._zoom >= _LEGIBLE
            painter.setPen(_pen(token, 2 if active else 1.2, dashed=dashed))
            painter.drawPath(path)

    def _chip(self, free: QRectF, text: str, width: float) -> None:
        area = QRectF(free.right() - width, free.center().y() - 8.5, width, 17)
        if width <= free.width():
            self._box(area, theme.color("raised"), None, 8.5)
            self._text(area, text, self._small, "muted", Qt.AlignmentFlag.AlignHCenter)
            free.setRight(area.left() - 4)

    def _at_end(self, free: QRectF, text: str, font: QFont, token: str) -> None:
        self._text(free, text, font, token, Qt.AlignmentFlag.AlignRight)
        free.setRight(free.right() - QFontMetricsF(font).horizontalAdvance(text) - 6)

    def _text(
        self, area: QRectF, text: str, font: QFont, token: str, side: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft
    ) -> None:
        self._painter.setFont(font)
        self._painter.setPen(theme.color(token))
        shown = QFontMetricsF(font).elidedText(text, Qt.TextElideMode.ElideRight, area.width())
        self._painter.drawText(area, _LINE | side, shown)

    def _box(self, area: QRectF, fill: QColor | None, pen: QPen | None, radius: float) -> None:
        self._painter.setBrush(_NO_BRUSH if fill is None else fill)
        self._painter.setPen(_NO_PEN if pen is None else pen)
        self._painter.drawRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), radius, radius)


def _pen(token: str, width: float, *, dashed: bool = False) -> QPen:
    pen = QPen(theme.color(token), width)
    if dashed:
        pen.setDashPattern([3, 3])
    return pen
