"""The history in the window, at a usual size and ten times that: python -m benchmarks.runs_panel

Each cell is the time by the clock, its ratio to the floor of `benchmarks.history`, and the window's longest stall.
Export, import, replay, rerun and deletion are timed from where their dialogs hand over.
"""

import asyncio
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.histories import Made, apart, run_chat, wide_turn, write_bank, write_huge_turns
from benchmarks.history import Column, cell, print_table, reading_seconds
from benchmarks.mock_model import serving
from benchmarks.windows import in_window
from studio.project.redaction import redaction_settings
from studio.protocol.messages import Replay, RerunFrom
from studio.store.opening import journal_of
from studio.store.retention import delete_chat
from studio.traces.debugging import Edit
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import export_chat, import_chat
from studio.traces.export.otlp import save_traces
from studio.ui.run_history.compare import CompareDialog
from studio.ui.shell.window import MainWindow
from studio.util import user_state
from tests.support.synthetic import write_many_chats

PATIENCE_SECONDS = 60


async def timed(begin: Callable[[], object], done: Callable[[], object], floor: float | None = None) -> str:
    """A stall is the CPU time of the window's thread between two turns of its loop."""
    began, last, stall, closing_turns = time.perf_counter(), time.thread_time(), 0.0, 2
    begin()
    while closing_turns:  # the last two paint the result
        await asyncio.sleep(0.002)
        stall, last = max(stall, time.thread_time() - last), time.thread_time()
        closing_turns -= bool(done())
        assert time.perf_counter() - began < PATIENCE_SECONDS, "it never finished"
    return f"{cell(time.perf_counter() - began, floor)}, stall {stall * 1000:2.0f}"


async def awaited(work: Awaitable[object], floor: float) -> str:
    task = asyncio.ensure_future(work)
    figures = await timed(lambda: None, task.done, floor)
    await task
    return figures


async def listing(window: MainWindow) -> Column:
    panel, trigger = window.history.panel, window.actions.trigger
    table = panel.list

    def scrolled_through() -> bool:
        table.scrollToBottom()
        return table.next is None

    column = {"Open the list": await timed(lambda: trigger("history.search"), lambda: table.count)}
    column["Scroll through it"] = await timed(table.scrollToBottom, scrolled_through)
    with closing(journal_of(window.workspace.root)) as journal:
        write_many_chats(journal, 1, "Newcomer")
    first = table.chats
    return column | {
        "Refresh it all": await timed(panel.follow, lambda: table.chats is not first),
        "Search": await timed(lambda: panel.filters.text.setText("#77."), lambda: table.count == 1),
        "Charts": await timed(lambda: trigger("history.by_day"), lambda: panel.charts.charts[0].days),
    }


async def comparing(window: MainWindow, words: str, floor: float) -> str:
    """The two chats that a search for the words finds."""
    panel = window.history.panel

    def found() -> bool:
        return [words in listed.chat.title for listed in panel.list.chats] == [True, True]

    def compared() -> object:
        return (dialog := window.findChild(CompareDialog)) and dialog.texts.toPlainText()

    panel.show_view(None)
    await timed(partial(panel.filters.text.setText, words), found)
    panel.list.selectAll()
    figures = await timed(lambda: window.actions.trigger("history.compare"), compared, 2 * floor)
    await timed(window.findChild(CompareDialog).accept, lambda: not window.findChild(CompareDialog))
    return figures


async def one_chat(window: MainWindow, made: Made) -> Column:
    root, ask, runs = window.workspace.root, window.history.panel.query_worker.ask, window.runs
    floor, redaction = reading_seconds(root, made.chat_id), Redaction(*redaction_settings(window.workspace.fresh()))
    file, replies, forks = root / ".studio/chat.json", [], []
    await timed(lambda: runs.call(Replay(made.trace_id), replies.append), lambda: replies)  # it starts the worker
    replay = partial(runs.call, Replay(made.trace_id), replies.append)
    rerun = partial(runs.send, RerunFrom(made.last_call, Edit()), forks.append, forks.append)
    column = {
        "Compare": await comparing(window, "fan=", floor),
        "Export OTLP": await awaited(ask(save_traces, made.chat_id, None, redaction, file), floor),
        "Export the chat": await awaited(ask(export_chat, made.chat_id, file, redaction), floor),
        "Import it": await awaited(ask(import_chat, file), floor),
        "Replay": await timed(replay, lambda: replies[1:], made.run_seconds),
        "Rerun the last call": await timed(
            rerun, lambda: forks and forks[0].turn.status != "running", made.run_seconds
        ),
        "Delete it": await awaited(ask(delete_chat, made.chat_id), floor),
    }
    assert replies[1].value["same"] and forks[0].turn.status == "done"
    return column


def in_a_window(root: Path, made: Made, with_huge_turns: bool) -> Column:
    column: Column = {}

    async def measure(window: MainWindow) -> None:
        await asyncio.sleep(1)
        column.update(await listing(window) | await one_chat(window, made))
        if with_huge_turns:
            huge = apart(write_huge_turns, root)
            floor = apart(reading_seconds, root, huge.chat_id)
            column["Compare 100,000 spans"] = await comparing(window, "Hello", floor)

    in_window(root, measure)
    return column


def main() -> None:
    with serving() as port, tempfile.TemporaryDirectory() as folder:
        os.environ["STUDIO_HOME"], columns = folder, {}
        for scale in (1, 10):
            root, shape = write_bank(Path(folder, str(scale)), port), wide_turn(100 * scale)
            user_state.trust_project(root)
            made = apart(run_chat, root, shape)
            with closing(journal_of(root)) as journal:
                write_many_chats(journal, 1000 * scale, "Twenty letters here " * 50)
            columns[f"{1000 * scale:,} chats; {shape.title}"] = apart(in_a_window, root, made, scale == 10)
        print_table(columns)


if __name__ == "__main__":
    main()
