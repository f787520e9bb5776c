"""Experiments, data sets and tests of 10,000 rows in the window: python -m benchmarks.experiments_window [ROWS]

Each line has the time by the clock in milliseconds, and the window's longest stall. The stored experiments are made up;
the test really runs, on a scripted model.
"""

import asyncio
import os
import random
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec import json

from benchmarks import runs_panel
from benchmarks.windows import in_window
from studio.core.usage import Usage
from studio.protocol.messages import RunTests
from studio.traces.experiments.files import ExperimentFiles
from studio.traces.experiments.records import (
    CURRENT,
    FORMAT,
    AgentWork,
    Cell,
    Experiment,
    Plan,
    RowRecord,
    Variant,
    VariantRecord,
)
from studio.traces.experiments.results import read_results
from studio.ui.shell.window import MainWindow
from studio.util import user_state
from tests.support.files import write_files

TEAMS = ("cards", "loans", "accounts", "support", "disputes")
VARIANTS = (Variant(CURRENT, "current"), Variant("sharper", "revision", "b"), Variant("small", "config", "c.yaml"))
EVALS = "AI/Agents/desk/Evals"
PROJECT = f"""
=== studio.yaml
llm_interfaces: {{default: {{script: script.yaml}}}}
=== script.yaml
rules: [{{reply: Ask cards.}}]
=== AI/Agents/desk/agent.yaml
description: Answers
system_prompt: Answer.
=== {EVALS}/rows.yaml
dataset: rows.csv
message: "{{question}}"
expect: {{contains: "{{team}}"}}
"""


def question(number: int) -> str:
    return f"Why was my card declined at the airport, for time number {number}?"


def write_experiment(root: Path, experiment_id: str, count: int) -> None:
    chance = random.Random(experiment_id)
    rows = [RowRecord(str(n), "desk/rows", str(n), question(n), "", (TEAMS[n % 5],)) for n in range(count)]
    records = [VariantRecord(variant) for variant in VARIANTS]
    experiment = Experiment(FORMAT, experiment_id, 1.8e9, Plan(VARIANTS[1:]), ["desk/rows"], count, records, "done")
    files = ExperimentFiles(root, experiment_id)
    with files.locked(), files.cells_path.open("wb") as lines:
        files.create(experiment, rows)
        for number, row in enumerate(rows):
            for variant, rate in enumerate((0.8, 0.9, 0.78)):
                route = row.expected_route if chance.random() < rate else (chance.choice(TEAMS),)
                cell = Cell(number, variant, 0, "passed" if route == row.expected_route else "failed", route=route)
                cell.answer = "Your card was declined because it was used abroad. " * 3
                cell.steps = ("desk", *route, "query")
                cell.trace_ids = (f"{chance.getrandbits(128):032x}",)
                cell.usage = Usage(input_tokens=2000, output_tokens=100, cost=0.004)
                cell.agents = tuple(AgentWork(name, 1050, 0.002, 0.7) for name in ("desk", *route))
                lines.write(json.encode(cell) + b"\n")
    experiment.scores = read_results(root, experiment_id).scores()
    files.save(experiment)


async def report(title: str, begin: Callable[[], object], done: Callable[[], object] = lambda: True) -> None:
    print(f"{title:<42}{await runs_panel.timed(begin, done)}", flush=True)


async def measure_experiment(window: MainWindow) -> None:
    commands = window.experiments
    session = commands.session
    opening = asyncio.ensure_future(commands.open("first"))
    await report("Experiment: open its table", lambda: None, opening.done)
    await report("  read the rest of its cells", lambda: None, lambda: session.failing)
    pane = commands.view.results
    assert pane.rows is not None
    await report("  go to the last row", partial(pane.rows.go_to, pane.rows.count - 1))
    await report("  show the rows that differ", pane.chips[1].click)
    await report("  show Routes", partial(pane.tabs.setCurrentIndex, 1))
    await report("  show By agent", partial(pane.tabs.setCurrentIndex, 2))
    assert session.results is not None
    await report("  score it anew, as while it runs", session.results.scores)
    comparing = asyncio.ensure_future(session.compare("first", "second"))
    await report("  compare it with another", lambda: None, comparing.done)
    await comparing


async def measure_data_set(window: MainWindow, count: int) -> None:
    model = window.designer.data_set.model
    opening = partial(window.navigator.open_location, f"{EVALS}/rows.csv")
    await report("Data set: open its table", opening, lambda: model.rowCount() > count)
    await report("  type in a cell", partial(model.type_in, 5, 0, "Typed"), lambda: model.text_at(5, 0) == "Typed")
    await report("  undo", window.workspace.undo, lambda: model.text_at(5, 0) != "Typed")


async def measure_test(window: MainWindow, count: int) -> None:
    window.docks.show("tests")
    running = asyncio.ensure_future(window.tests.suite.run(RunTests([], live=True)))
    table = window.tests.panel.case.rows.table
    await report("Tests: run it, with its rows in sight", lambda: None, lambda: running.done() and table.count == count)


def main(count: int) -> None:
    async def measure(window: MainWindow) -> None:
        await asyncio.sleep(1)  # for what a window does after it is ready
        await measure_experiment(window)
        await measure_data_set(window, count)
        await measure_test(window, count)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STUDIO_HOME"] = str(Path(scratch, "home"))
        table = "".join(f'"{question(number)}",{TEAMS[number % 5]}\n' for number in range(count))
        root = write_files(Path(scratch, "project"), f"{PROJECT}=== {EVALS}/rows.csv\nquestion,team\n{table}")
        user_state.trust_project(root)
        for experiment_id in ("first", "second"):
            write_experiment(root, experiment_id, count)
        runs_panel.PATIENCE_SECONDS = 300
        in_window(root, measure)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
