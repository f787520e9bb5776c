"""A dotted plane that pans and zooms."""

from functools import cache

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QNativeGestureEvent, QPainter, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from studio.ui.theme import theme

MIN_ZOOM = 0.02
MAX_ZOOM = 2.0
ZOOM_STEP = 1.2
MARGIN = 18
_GRID = 22
_MIN_VISIBLE = 60


class Surface(QWidget):
    """A widget that shows a part of a plane. A point `p` of the plane is at `p * zoom + origin` in the widget."""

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
        """Convert a point of the widget to the plane."""
        return (point - self.origin) / self.zoom

    def on_screen(self, area: QRectF) -> QRectF:
        """Convert an area of the plane to the widget."""
        return QRectF(area.topLeft() * self.zoom + self.origin, area.size() * self.zoom)

    def pan(self, offset: QPointF) -> None:
        self.moved_by_user = True
        self.set_view(self.origin + offset, self.zoom)

    def zoom_to(self, zoom: float, around: QPointF | None = None) -> None:
        """Zoom, keeping the point `around` (by default the middle) where it is."""
        around = self.rect().toRectF().center() if around is None else around
        zoom = min(max(zoom, MIN_ZOOM), MAX_ZOOM)
        self.moved_by_user = True
        self.set_view(around - self.on_plane(around) * zoom, zoom)

    def fit(self, min_zoom: float = MIN_ZOOM) -> None:
        """Zoom to show the whole drawing. One that does not fit at `min_zoom` is shown from its top left corner."""
        across = (self.width() - 2 * MARGIN) / max(self.extent.width(), 1)
        down = (self.height() - 2 * MARGIN) / max(self.extent.height(), 1)
        zoom = min(max(min(across, down), min_zoom), 1)
        origin = self.rect().toRectF().center() - self.extent.center() * zoom
        self.set_view(QPointF(max(origin.x(), MARGIN), max(origin.y(), MARGIN)), zoom)

    def ensure_visible(self, area: QRectF) -> None:
        """Pan as little as is needed to show an area of the plane."""
        shown = self.on_screen(area).adjusted(-MARGIN / 2, -MARGIN / 2, MARGIN / 2, MARGIN / 2)
        across = max(-shown.left(), min(0, self.width() - shown.right()))
        down = max(-shown.top(), min(0, self.height() - shown.bottom()))
        self.set_view(self.origin + QPointF(across, down), self.zoom)

    def set_view(self, origin: QPointF, zoom: float) -> None:
        """Set the origin and the zoom. The origin is limited, so that some of the drawing stays visible."""
        size = self.extent.size() * zoom
        changed = zoom != self.zoom
        x = min(max(origin.x(), _MIN_VISIBLE - size.width()), self.width() - _MIN_VISIBLE)
        y = min(max(origin.y(), _MIN_VISIBLE - size.height()), self.height() - _MIN_VISIBLE)
        self.origin = QPointF(round(x), round(y))
        self.zoom = zoom
        self.update()
        if changed:
            self.zoomed.emit()

    def begin_painting(self, painter: QPainter) -> None:
        """Paint the background, and leave the painter in the plane's units."""
        tile = _tile(theme.color("background").name(), theme.color("hover").name(), self.devicePixelRatioF())
        shift = QPointF(-self.origin.x() % _GRID, -self.origin.y() % _GRID)
        painter.drawTiledPixmap(self.rect().toRectF(), tile, shift)
        painter.translate(self.origin)
        painter.scale(self.zoom, self.zoom)

    def wheelEvent(self, event: QWheelEvent) -> None:
        offset = QPointF(event.pixelDelta()) if not event.pixelDelta().isNull() else QPointF(event.angleDelta()) * 0.6
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_to(self.zoom * ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.pan(QPointF(offset.x() or offset.y(), 0))
        else:
            self.pan(offset)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_to(self.zoom * (1 + event.value()), event.position())
            return True
        return super().event(event)


@cache
def _tile(background: str, dot: str, scale: float) -> QPixmap:
    """A square of the dotted background."""
    repeats = 8
    side = round(_GRID * repeats * scale)
    tile = QPixmap(side, side)
    tile.setDevicePixelRatio(scale)
    tile.fill(QColor(background))
    with QPainter(tile) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(dot))
        for column in range(repeats):
            for row in range(repeats):
                painter.drawEllipse(QPointF((column + 0.5) * _GRID, (row + 0.5) * _GRID), 1.1, 1.1)
    return tile
