"""Drive the canvas and the form as a user does."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QMenu

from studio.ui.canvas.painting import card_area
from studio.ui.form.picker import Picker
from studio.ui.widgets.controls import tab_stops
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
    """Scroll to an area of the canvas's plane, and return its middle in widget coordinates."""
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
    """Click an item of the open menu. Each title but the last names a submenu."""
    *submenu_titles, item_title = titles
    menu = wait_until(QApplication.activePopupWidget)
    for title in submenu_titles:
        # Not `QAction.menu()`: on PySide6 6.8.3 that deletes the menu.
        submenu = next(child for child in menu.findChildren(QMenu) if child.title() == title)
        _click_item(menu, title)
        wait_until(submenu.isVisible)
        menu = submenu
    _click_item(menu, item_title)


def _click_item(menu, title):
    item = next(item for item in menu.actions() if item.text() == title)
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(item).center())


def control(window, name):
    """The one control of the form with that accessible name."""

    def named():
        return [widget for widget in tab_stops(form_of(window)) if widget.accessibleName() == name]

    (found,) = wait_until(named)
    form_of(window).settle_layout()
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
    """Wait until the project snapshot has caught up with the typing."""
    workspace = window.workspace
    wait_until(lambda: all(workspace.project.sources[path].text == it.text for path, it in workspace.buffers.items()))
