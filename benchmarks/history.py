"""What reads and changes the history, at a usual size and ten times that: python -m benchmarks.history

Commands are timed in CPU time, without their process's start; HTTP by the clock. In brackets is the ratio to a floor:
reading and decoding the chat's rows (both chats' for a diff), or the turn's first run for a replay and a fork.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, redirect_stderr, redirect_stdout
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.histories import Made, apart, long_chat, long_run, run_chat, wide_turn, write_bank, write_huge_turns
from benchmarks.mock_model import serving
from benchmarks.system import peak_megabytes
from studio import cli
from studio.store.opening import journal_of
from tests.support.synthetic import write_many_chats

T = TypeVar("T")
Column = dict[str, str]
SHAPES = [long_run(200), long_run(2000), long_chat(20), long_chat(200), wide_turn(100), wide_turn(1000)]


class Counter(io.RawIOBase):
    """Stands for standard output."""

    written = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written += len(data)
        return len(data)


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def timed(label: str, work: Callable[[], T]) -> T:
    began = time.process_time()
    result = work()
    print(f"  {label:28}{(time.process_time() - began) * 1000:8,.0f} ms", flush=True)
    return result


def cell(seconds: float, floor: float | None = None) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.01)}f}" + (f" ({seconds / floor:.1f})" if floor else "")


def command(*words: object) -> tuple[float, int]:
    """Its CPU time, and how many bytes it printed."""
    printed, told = Counter(), io.StringIO()
    with io.TextIOWrapper(io.BufferedWriter(printed)) as output, redirect_stdout(output), redirect_stderr(told):
        began = time.process_time()
        status = cli.main(list(map(str, words)))
        seconds = time.process_time() - began
    assert status == 0, told.getvalue()
    return seconds, printed.written


def reading_seconds(folder: Path, chat_id: str) -> float:
    def read() -> None:
        with closing(journal_of(folder)) as journal:
            for turn in journal.turns(chat_id):
                journal.steps(turn.id)

    return min(cpu_seconds(read), cpu_seconds(read))


def chat_commands(folder: Path, made: Made) -> Column:
    floor, file = reading_seconds(folder, made.chat_id), folder / "chat.json"
    trace, diff = ("trace", folder, made.trace_id), ("diff", folder, made.other_trace_id, made.trace_id)
    commands = {
        "trace": (floor, *trace),
        "trace --otlp": (floor, *trace, "--otlp"),
        "diff": (2 * floor, *diff),
        "chats --export": (floor, "chats", folder, "--export", made.chat_id, file),
        "chats --import": (floor, "chats", folder, "--import", file),
        "fork --dry-run": (floor, "fork", folder, made.last_call, "--dry-run"),
    }
    if made.run_seconds:
        commands["trace --json"] = (floor, *trace, "--json")
        commands["diff --json"] = (2 * floor, *diff, "--json")
        commands["fork, at the last call"] = (made.run_seconds, "fork", folder, made.last_call)
        commands["replay"] = (made.run_seconds, "replay", folder, made.trace_id)
    commands["chats --delete"] = (floor, "chats", folder, "--delete", made.chat_id)
    column = {"Floor: read the rows": cell(floor), "Floor: the run": cell(made.run_seconds) if made.run_seconds else ""}
    column |= over_http(folder, made, floor)
    for label, (its_floor, *words) in commands.items():
        seconds, printed = command(*words)
        column[label] = cell(seconds, its_floor)
        if label == "trace --otlp":
            column["  MB printed"] = f"{printed / 1e6:,.1f}"
    return column | {"Peak MB of them all": f"{peak_megabytes():,.0f}"}


def over_http(folder: Path, made: Made, floor: float) -> Column:
    words, column = [sys.executable, "-m", "studio", "serve", folder, "--port", "0"], {}
    environment = os.environ | {"STUDIO_TOKEN": "bench"}
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as server:
        try:
            with closing(HTTPConnection(server.stdout.readline().split("//")[-1].strip())) as connection:
                for kind, id_ in (("chats", made.chat_id), ("traces", made.trace_id)):
                    began = time.perf_counter()
                    connection.request("GET", f"/api/v1/{kind}/{id_}", headers={"Authorization": "Bearer bench"})
                    response = connection.getresponse()
                    assert response.read() and response.status == 200
                    column[f"GET /api/v1/{kind}/ID"] = cell(time.perf_counter() - began, floor)
        finally:
            server.terminate()
    return column


def after_warming_up(small: Path, small_made: Made, folder: Path, made: Made) -> Column:
    """So that no command's time is that of its imports."""
    trace_id = small_made.trace_id
    for name, *words in (("trace", "--otlp"), ("diff", trace_id, trace_id), ("chats",), ("replay", trace_id)):
        command(name, small, *words)
    command("fork", small, small_made.last_call)
    return chat_commands(folder, made)


def list_commands(folder: Path, count: int) -> Column:
    """The floor is reading and decoding every chat with its turn, or for a deletion, copying the file."""
    folder.mkdir()
    with closing(journal_of(folder)) as journal:
        chat_id = write_many_chats(journal, count, "Twenty letters here " * 50)[0].chat_id
        floor = cpu_seconds(lambda: [journal.turns(chat.id) for chat in journal.chats(count)])
    copying = cpu_seconds(partial(shutil.copy, folder / ".studio/history.db", folder / "copy.db"))
    command("chats", folder)
    column = {"Floor: read the rows": cell(floor), "Floor: copy the file": cell(copying)}
    for words in ([], ["absent"], ["--agent", "agent-1"], ["--rating", "bad"], ["--origin", "http"], ["--stats"]):
        column[" ".join(["chats", *words])] = cell(command("chats", folder, *words)[0], floor)
    return column | {"chats --delete": cell(command("chats", folder, "--delete", chat_id)[0], copying)}


def print_table(columns: dict[str, Column]) -> None:
    labels = list(dict.fromkeys(label for column in columns.values() for label in column))
    cells = [[title, *(column.get(label, "") for label in labels)] for title, column in columns.items()]
    widths = [max(map(len, column)) + 1 for column in cells]
    for label, *row in zip(["ms (× floor)", *labels], *cells, strict=True):
        print(f"{label:24}", *map(str.rjust, row, widths))
    print(flush=True)


def main() -> None:
    with serving() as port, tempfile.TemporaryDirectory() as name:
        top, columns = Path(name), {}
        small = write_bank(top / "small", port)
        measure = partial(apart, after_warming_up, small, apart(run_chat, small, long_run(4)))
        for shape in SHAPES:
            folder = write_bank(top / shape.title, port)
            columns[shape.title] = measure(folder, apart(run_chat, folder, shape))
        folder = write_bank(top / "huge", port)
        print_table(columns | {"100,000 spans": measure(folder, apart(write_huge_turns, folder))})
        print_table({f"{count:,} chats": list_commands(top / str(count), count) for count in (1000, 10_000)})


if __name__ == "__main__":
    main()
