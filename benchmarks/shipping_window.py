"""The window's part of `benchmarks.shipping`, through its actions and dialogs."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.windows import in_window
from studio.ui.build.dialog import BuildDialog
from studio.ui.import_.dialog import ImportDialog
from studio.ui.shell.window import MainWindow
from studio.ui.tests.save_dialog import SaveDialog
from studio.util.user_state import trust_project


def begin(window: MainWindow, work: str, *words: str) -> Callable[[], bool]:
    """Returns what tells that the work has ended well."""
    if work in ("record", "replay"):
        suite = window.tests.suite
        suite.results.by_path.clear()
        window.actions.trigger(f"tests.{work}")
        window.actions.trigger("tests.all")
        return lambda: not suite.busy and {suite.status(path) for path in suite.cases} == {"passed"}
    if work == "save":
        form = SaveDialog(window, window.workspace.root, window.navigator)
        window.actions.spawn(form.begin(*words))
    elif work == "build":
        window.actions.trigger("project.build")
        form = window.findChild(BuildDialog)
        form.output.setText(*words)
        form.accept()
    else:
        window.actions.trigger("file.import")
        form = window.findChild(ImportDialog)
        form.source.setText(words[0])
        form.folder.setText(words[1])
        form.accept()

    def is_done() -> bool:
        assert form.message.property("tone") != "error", form.message.text()
        return form.report.isVisible() or form.message.isVisible()

    return is_done


def measure(work: str, folder: str, *words: str) -> list[float]:
    """CPU seconds, and the most that the window's thread took between two turns of its loop."""
    figures = []

    async def run(window: MainWindow) -> None:
        await asyncio.sleep(0.3)
        began, stall = sum(os.times()[:4]), 0.0  # a worker counts once it has ended
        is_done = begin(window, work, *words)
        async with asyncio.timeout(60):
            while not is_done():
                last = time.thread_time()
                await asyncio.sleep(0.01)
                stall = max(stall, time.thread_time() - last)
        figures.extend([sum(os.times()[:4]) - began, stall])

    trust_project(Path(folder))
    in_window(Path(folder), run)
    return figures
