"""Tests are plain functions. While one waits (`wait_until`, `finish`), Qt's events and asyncio's tasks both run."""

import asyncio
import gc
import weakref

import pytest
import shiboken6
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from studio.ui.client.runs import Runs
from studio.ui.shell.window import MainWindow
from studio.ui.theme import theme
from tests.support.files import write_files
from tests.support.ui import SMALL_PROJECT, delete_pending, finish, wait_until

# The offscreen platform says this of the window calls that it lacks.
_OFFSCREEN_NOISE = "This plugin does not support .*"

# The tests in these folders run few turns, and none needs the worker before it does.
_AUTHORING_FOLDERS = {
    *("assistant", "blame", "canvas", "data_sets", "editor", "experiments", "explorer"),
    *("form", "help", "problems", "tests", "tools", "undo"),
}


def pytest_itemcollected(item):
    # What an earlier test left to the garbage collector would fail whichever test runs when it is collected.
    item.add_marker(pytest.mark.filterwarnings("error", "ignore::ResourceWarning"))
    item.add_marker(pytest.mark.qt_log_ignore(_OFFSCREEN_NOISE, extend=True))


@pytest.fixture
def qt_loop(qapp, qtbot):
    """asyncio on Qt's events. An exception in a task or callback fails the test."""
    qapp.setQuitOnLastWindowClosed(False)
    theme.install("light")
    # The test's own waits run Qt's events, so the loop counts as running without being run.
    loop = QEventLoop(qapp, already_running=True)
    failures = []
    loop.set_exception_handler(lambda _, context: failures.append(context))
    yield loop
    try:
        finish(_cancel_others())
    finally:
        _close_loop(loop, qapp)
    assert not failures


def _close_loop(loop, application):
    """Stop and close a loop that was made with `already_running`, and leave Qt fit for the next test."""
    loop.stop()
    # `stop` also tells Qt to exit, after which every nested event loop returns at once. Only `exec` clears that.
    # Its end emits `aboutToQuit`, on which qasync does its own cleaning up.
    QTimer.singleShot(0, application.exit)
    application.exec()
    asyncio._set_running_loop(None)  # asyncio exports this for event loops, and qasync leaves it set
    loop.close()
    QApplication.sendPostedEvents()  # calls from threads that have just ended
    shiboken6.delete(loop._timer)  # its timers are still live, and another thread might collect it


async def _cancel_others():
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def first_view():
    """What the user last chose. Most tests type in the source; a module that wants the Tree says so."""
    return "Source"


@pytest.fixture(autouse=True)
def worker_on_demand(request, monkeypatch):
    """Spare a test about authoring the start of a worker, which costs as much as its window. A command starts one."""
    if request.path.parent.name not in _AUTHORING_FOLDERS:
        return
    start = Runs.start
    opened = weakref.WeakSet()

    def start_unless_opening(runs):
        if runs in opened:
            start(runs)
        opened.add(runs)

    monkeypatch.setattr(Runs, "start", start_unless_opening)


@pytest.fixture
def open_window(qt_loop, first_view):
    """`open_window(root)` gives a ready window. Afterwards it is closed, and must leave no widget behind."""
    delete_pending()
    before = set(QApplication.allWidgets())

    def open_(root):
        window = MainWindow(root)
        window.editors.prefers_visual &= first_view == "Tree"
        window.resize(1280, 720)
        window.show()
        window.activateWindow()
        wait_until(lambda: window.ready)
        return window

    yield open_
    delete_pending()
    for widget in QApplication.topLevelWidgets():
        if isinstance(widget, MainWindow):
            finish(widget.shut_down())
    delete_pending()
    if set(QApplication.allWidgets()) - before:
        gc.collect()
        delete_pending()
    # Qt keeps its tooltip for a while.
    assert not [w for w in set(QApplication.allWidgets()) - before if w.objectName() != "qtooltip_label"]


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "shop", SMALL_PROJECT)


@pytest.fixture
def window(open_window, root):
    """A window on `root`: the small project, unless the test's module has a `root` of its own."""
    return open_window(root)
