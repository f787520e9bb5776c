"""A dotted plane that pans and zooms."""

from functools import cache

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QNativeGestureEvent, QPainter, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from studio.ui.theme import theme

LEAST_ZOOM, MOST_ZOOM, ZOOM_STEP = 0.02, 2.0, 1.2
MARGIN = 18
_GRID = 22
_KEPT_VISIBLE = 60


class Surface(QWidget):
    zoomed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.zoom = 1.0
        self.origin = QPointF()  # where the plane's corner is in the widget
        self.extent = QRectF()  # of what is drawn on it
        self.moved_by_user = False  # the user has chosen what to look at
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    @property
    def visible_area(self) -> QRectF:
        return QRectF(self.on_plane(QPointF()), self.size().toSizeF() / self.zoom)

    def on_plane(self, point: QPointF) -> QPointF:
        return (point - self.origin) / self.zoom

    def on_screen(self, area: QRectF) -> QRectF:
        return QRectF(area.topLeft() * self.zoom + self.origin, area.size() * self.zoom)

    def pan(self, by: QPointF) -> None:
        self.moved_by_user = True
        self.set_view(self.origin + by, self.zoom)

    def zoom_to(self, zoom: float, around: QPointF | None = None) -> None:
        around = self.rect().toRectF().center() if around is None else around
        zoom, self.moved_by_user = min(max(zoom, LEAST_ZOOM), MOST_ZOOM), True
        self.set_view(around - self.on_plane(around) * zoom, zoom)

    def fit(self, least: float = LEAST_ZOOM) -> None:
        """What does not fit at the `least` zoom is shown from its top left corner."""
        across = (self.width() - 2 * MARGIN) / max(self.extent.width(), 1)
        down = (self.height() - 2 * MARGIN) / max(self.extent.height(), 1)
        zoom = min(max(min(across, down), least), 1)
        origin = self.rect().toRectF().center() - self.extent.center() * zoom
        self.set_view(QPointF(max(origin.x(), MARGIN), max(origin.y(), MARGIN)), zoom)

    def ensure_visible(self, area: QRectF) -> None:
        shown = self.on_screen(area).adjusted(-MARGIN / 2, -MARGIN / 2, MARGIN / 2, MARGIN / 2)
        across = max(-shown.left(), min(0, self.width() - shown.right()))
        down = max(-shown.top(), min(0, self.height() - shown.bottom()))
        self.set_view(self.origin + QPointF(across, down), self.zoom)

    def set_view(self, origin: QPointF, zoom: float) -> None:
        """Some of the drawing always stays in sight."""
        size, changed = self.extent.size() * zoom, zoom != self.zoom
        x = min(max(origin.x(), _KEPT_VISIBLE - size.width()), self.width() - _KEPT_VISIBLE)
        y = min(max(origin.y(), _KEPT_VISIBLE - size.height()), self.height() - _KEPT_VISIBLE)
        self.origin, self.zoom = QPointF(round(x), round(y)), zoom
        self.update()
        if changed:
            self.zoomed.emit()

    def begin_painting(self, painter: QPainter) -> None:
        """Lays the ground, and leaves the painter in the plane's units."""
        tile = _tile(theme.color("background").name(), theme.color("hover").name(), self.devicePixelRatioF())
        shift = QPointF(-self.origin.x() % _GRID, -self.origin.y() % _GRID)
        painter.drawTiledPixmap(self.rect().toRectF(), tile, shift)
        painter.translate(self.origin)
        painter.scale(self.zoom, self.zoom)

    def wheelEvent(self, event: QWheelEvent) -> None:
        by = QPointF(event.pixelDelta()) if not event.pixelDelta().isNull() else QPointF(event.angleDelta()) * 0.6
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_to(self.zoom * ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.pan(QPointF(by.x() or by.y(), 0))
        else:
            self.pan(by)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_to(self.zoom * (1 + event.value()), event.position())
            return True
        return super().event(event)


@cache
def _tile(ground: str, dot: str, scale: float) -> QPixmap:
    repeats = 8
    tile = QPixmap(side := round(_GRID * repeats * scale), side)
    tile.setDevicePixelRatio(scale)
    tile.fill(QColor(ground))
    with QPainter(tile) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(dot))
        for number in range(repeats**2):
            painter.drawEllipse(QPointF(*divmod(number, repeats)) * _GRID + QPointF(11, 11), 1.1, 1.1)
    return tile
