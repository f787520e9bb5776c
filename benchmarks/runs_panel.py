"""How long the Runs panel and Compare take, and the window's longest stall. Run: python -m benchmarks.runs_panel"""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.windows import in_window
from studio.journal.store import Journal
from studio.ui.run_history.compare import CompareDialog
from studio.ui.running.desk import Desk
from studio.ui.window import MainWindow
from tests.support.files import write_files
from tests.support.synthetic import write_large_trace, write_many_chats
from tests.support.ui import SMALL_PROJECT


async def timed(label: str, begin: Callable[[], object], done: Callable[[], object]) -> None:
    """A stall is the CPU time of the window's thread between two turns of its loop."""
    began, last, stall, closing_turns = time.perf_counter(), time.thread_time(), 0.0, 2
    begin()
    while closing_turns:  # the last two paint the result
        await asyncio.sleep(0.002)
        stall, last = max(stall, time.thread_time() - last), time.thread_time()
        closing_turns -= bool(done())
    print(f"{label:36}{(time.perf_counter() - began) * 1000:8,.0f} ms   longest stall {stall * 1000:3.0f} ms")


async def measure(window: MainWindow, desk: Desk) -> None:
    await asyncio.sleep(1)
    panel, trigger = desk.history.panel, window.actions.trigger
    table = panel.list

    def scrolled_through() -> bool:
        table.scrollToBottom()
        return table.next is None

    def compared() -> object:
        return (dialog := window.findChild(CompareDialog)) and dialog.texts.toPlainText()

    await timed("Open the list of 10,000 chats", lambda: trigger("history.search"), lambda: table.count)
    await timed("Scroll through all of them", table.scrollToBottom, scrolled_through)
    with closing(Journal.of(window.workspace.root)) as journal:
        write_many_chats(journal, 1, "Newcomer")
        first = table.chats
        await timed("Refresh them all", panel.follow, lambda: table.chats is not first)
        await timed("Search", lambda: panel.filters.text.setText("#77."), lambda: table.count == 1)
        await timed("Charts", lambda: trigger("history.by_day"), lambda: panel.charts.charts[0].days)
        turns = [write_large_trace(journal, spans) for spans in (100_000, 99_900)]
    panel.reveal(turns[0].chat_id)
    panel.filters.text.setText("Hello")
    await timed("Search again", lambda: None, lambda: table.count == 2)
    table.selectAll()
    await timed("Compare two turns of 100,000 steps", lambda: trigger("history.compare"), compared)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STUDIO_HOME"] = folder
        project = write_files(Path(folder, "shop"), SMALL_PROJECT)
        with closing(Journal.of(project)) as history:
            write_many_chats(history, 10_000, "Twenty letters here " * 50)
        in_window(project, measure)
