"""Drive the Runs panel and its dialogs as a user does."""

from contextlib import closing

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit

from studio.store.opening import journal_of
from tests.support.ui import click, press, wait_until
from tests.ui.helpers.chat import visible_text


def open_history(root):
    return closing(journal_of(root))


def runs_panel(window):
    press(window, "Ctrl+Shift+H")
    panel = window.history.panel
    wait_until(lambda: not panel.activity.busy)
    return panel


def wait_for_chats(panel, *titles):
    wait_until(lambda: tuple(one.chat.title for one in panel.list.chats) == titles)


def cells(table):
    model = table.model()
    return [[model.index(at, part).data() for part in range(model.columnCount())] for at in range(model.rowCount())]


def select(table, number, modifier=Qt.KeyboardModifier.NoModifier):
    centre = table.visualRect(table.model().index(number, 0)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, modifier, centre)


def pick(box, text):
    box.setCurrentIndex(number := box.findText(text, Qt.MatchFlag.MatchStartsWith))
    assert number >= 0
    box.activated.emit(number)


def dialog_titled(title):
    def found():
        shown = (one for one in QApplication.topLevelWidgets() if isinstance(one, QDialog) and one.isVisible())
        return next((one for one in shown if one.windowTitle() == title), None)

    return wait_until(found)


def answer_dialog(title, button):
    """Press a button of the dialog with that title, and return the text that it showed."""
    words = visible_text(dialog := dialog_titled(title))
    click(dialog, button)
    return words


def choose_file(title, path):
    dialog_titled(title).findChild(QLineEdit, "fileNameEdit").setText(str(path))
    QFileDialog.accept(dialog_titled(title))
