"""Drive the workbench's dialogs as a user does."""

from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget

from studio.ui.widgets.values import FittedText
from tests.support.ui import click, press, wait_until


def opened(window, kind):
    """The dialog of that class, once it shows and has finished its first work."""
    (dialog,) = wait_until(lambda: [found for found in window.findChildren(kind) if found.isVisible()])
    wait_until(lambda: not dialog.busy)
    return dialog


def field(dialog, name):
    def named():
        return [it for it in dialog.findChildren(QWidget) if it.isVisible() and it.accessibleName() == name]

    (found,) = wait_until(named)
    return found


def enter(dialog, name, text):
    found = field(dialog, name)
    found.setFocus()
    press(dialog, "Ctrl+A")
    press(dialog, "Backspace")
    QTest.keyClicks(found, text)


def work(dialog, button):
    """Press a button, wait for its work, and give the dialog's message."""
    click(dialog, button)
    wait_until(lambda: not dialog.busy)
    return dialog.message.text()


def boxes(dialog):
    """The texts that a trial shows, by their titles."""
    wait_until(lambda: any(box.isVisible() for box in dialog.findChildren(FittedText)))
    return {box.accessibleName(): box.toPlainText() for box in dialog.findChildren(FittedText) if box.isVisible()}
