"""Drive the window as a user does."""

import asyncio
import inspect
import time

from PySide6.QtCore import QCoreApplication, QEvent, QEventLoop, QPoint, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog

DESK = "store/AI/Agents/desk/agent.yaml"
RETURNS = "store/AI/Agents/desk/Subagents/returns.yaml"
FLOWS = "store/Flows/orders.py"
SMALL_PROJECT = f'''
=== studio.yaml
llm_interfaces:
  default:
    model: openai/small
    api_base: http://127.0.0.1:9/v1
=== {DESK}
description: Front desk
system_prompt: Help the shopper.
delegate: true
sub_agents:
  - name: returns
    invoke: task
  - name: gifts
    enabled: false
  - name: courier
    lu: post
=== {RETURNS}
description: Takes goods back
system_prompt: Take it back.
tools:
  - findOrder
=== store/AI/Agents/desk/Subagents/gifts.yaml
description: Wraps gifts
system_prompt: Wrap it.
=== store/AI/Agents/desk/References/Rules/hours.md
---
title: Hours
description: When the shop is open
---
Nine to five.
=== store/AI/Skills/manners.md
---
description: How to greet
---
Say hello.
=== {FLOWS}
def findOrder(number: str) -> str:
    """Find an order."""
    return number
=== post/AI/Agents/courier/agent.yaml
description: Tracks parcels
system_prompt: Track it.
'''


def wait_until(condition, timeout=60):
    """Run Qt's events until the condition returns something true, and return that.

    The deadline only ends a wait that would never finish. It is below pytest's own, so that this message shows.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Still {result!r} after {timeout} s: {_describe(condition)}"
        events = QEventLoop()
        QTimer.singleShot(2, events.quit)
        events.exec()
    return result


def _describe(condition):
    """The condition's source text, or its name if it has no source."""
    if inspect.ismethod(condition):
        return repr(condition)
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)


def finish(work):
    """Run a coroutine to its end, and return its result."""
    task = asyncio.ensure_future(work)
    wait_until(task.done)
    return task.result()


def delete_pending():
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def press(window, keys):
    """Send a shortcut or key, such as `Ctrl+S`, to whatever has the focus."""
    if not window.isActiveWindow():
        window.activateWindow()
        wait_until(window.isActiveWindow)
    combination = QKeySequence(keys)[0]
    QTest.keyClick(window.focusWidget() or window, combination.key(), combination.keyboardModifiers())


def type_text(window, text):
    for number, line in enumerate(text.split("\n")):
        if number:
            press(window, "Return")
        QTest.keyClicks(window.focusWidget(), line)


def click(parent, name):
    """Press the one visible button with that accessible name, once it shows."""
    (button,) = wait_until(
        lambda: [b for b in parent.findChildren(QAbstractButton) if b.isVisible() and b.accessibleName() == name]
    )
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def click_row(view, title, x=None):
    index = view.model().index([row.title for row in view.rows].index(title), 0)
    view.scrollTo(index)
    centre = view.visualRect(index).center()
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(centre.x() if x is None else x, centre.y()))


def shown_dialog():
    return next((w for w in QApplication.topLevelWidgets() if isinstance(w, QDialog) and w.isVisible()), None)


def dialog():
    return wait_until(shown_dialog)
