"""The running half of the window: the worker, and the panels that show what it does."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from studio.ui.running.desk import Desk
    from studio.ui.window import MainWindow


def attach(window: "MainWindow") -> "Desk":
    """Add Chat, Trace, Tasks and their actions to a window whose project has been read."""
    from studio.ui.running.desk import Desk  # the panels import this package's other modules

    return Desk(window)
