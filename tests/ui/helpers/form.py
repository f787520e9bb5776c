"""Drive the canvas and the form as a user does."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QWidget

from studio.ui.canvas.painting import card_area
from studio.ui.form.picker import Picker
from tests.support.ui import press, type_text, wait_until

LEFT = Qt.MouseButton.LeftButton


def canvas_of(window):
    return window.designer.canvas


def form_of(window):
    return window.designer.form


def card(window, title):
    return next(card for card in canvas_of(window).tree.cards.values() if card.title == title)


def card_outline(window):
    cards = canvas_of(window).tree.cards.values()
    return [f"{'  ' * card.depth}{card.title}" + "".join(f" [{chip}]" for chip in card.chips) for card in cards]


def screen_point(window, area):
    """Where the middle of an area of the plane is, once it has been scrolled to."""
    canvas = canvas_of(window)
    canvas.ensure_visible(area)
    return canvas.on_screen(area).center().toPoint()


def click_area(window, area):
    QTest.mouseClick(canvas_of(window), LEFT, pos=screen_point(window, area))


def click_card(window, title):
    click_area(window, card_area(card(window, title)))


def drag(widget, start, end):
    QTest.mousePress(widget, LEFT, pos=start)
    QTest.mouseMove(widget, end)
    QTest.mouseRelease(widget, LEFT, pos=end)


def card_menu(window, title):
    click_card(window, title)
    canvas, point = canvas_of(window), screen_point(window, card_area(card(window, title)))
    QApplication.sendEvent(canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, canvas.mapToGlobal(point)))
    return wait_until(QApplication.activePopupWidget)


def choose_item(*titles):
    """In the open menu, and its submenus."""
    menu = wait_until(QApplication.activePopupWidget)
    for title in titles:
        item = next(item for item in menu.actions() if item.text() == title)
        QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(item).center())
        if menu := item.menu():
            wait_until(menu.isVisible)


def control(window, name):
    """The one control of the form with that accessible name."""

    def named():
        parts = form_of(window).findChildren(QWidget)
        return [it for it in parts if it.isVisible() and it.accessibleName() == name and it.focusPolicy().value & 1]

    (found,) = wait_until(named)
    form_of(window).settle()
    return found


def click_control(window, name):
    found = control(window, name)
    form_of(window).scroll_area.ensureWidgetVisible(found)
    QTest.mouseClick(found.viewport() if hasattr(found, "viewport") else found, LEFT, pos=QPoint(8, 8))
    return found


def fill(window, name, text):
    found = click_control(window, name)
    press(window, "Ctrl+A")
    press(window, "Backspace")
    type_text(window, text)
    return found


def pick(window, name, typed):
    click_control(window, name)
    assert [picker for picker in window.findChildren(Picker) if picker.isVisible()]
    type_text(window, f"{typed}\n")


def form_text(window):
    QApplication.processEvents()
    return "\n".join(label.text() for label in form_of(window).findChildren(QLabel) if label.isVisible())


def wait_for_snapshot(window):
    """The snapshot has caught up with the typing."""
    workspace = window.workspace
    wait_until(lambda: all(workspace.project.sources[path].text == it.text for path, it in workspace.buffers.items()))
