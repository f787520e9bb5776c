"""A real window for a benchmark to work in."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from studio.ui.app import show_windows
from studio.ui.shell.window import MainWindow
from studio.ui.theme import theme


def in_window(root: Path, measure: Callable[[MainWindow], Awaitable[None]]) -> None:
    async def run() -> None:
        shown = asyncio.ensure_future(show_windows(root))
        await asyncio.sleep(0)
        (window,) = (widget for widget in QApplication.topLevelWidgets() if isinstance(widget, MainWindow))
        window.resize(1440, 900)
        while not window.ready:
            await asyncio.sleep(0.05)
        await measure(window)
        await window.leave()
        await shown

    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication(["studio"])
    application.setQuitOnLastWindowClosed(False)
    theme.install("light")
    with QEventLoop(application) as loop:
        asyncio.set_event_loop(loop)
        loop.run_until_complete(run())
