"""Cells that end together share a commit, and none counts as finished before its trace is stored."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from studio.store.errors import JournalError
from studio.traces.experiments.files import ExperimentFiles, list_experiments
from tests.support.harness import until
from tests.support.provider import hang, in_turn


def judged_cells(lab):
    experiments = list_experiments(lab.root)
    cells = ExperimentFiles(lab.root, experiments[0].id).cells() if experiments else ()
    return [cell for cell in cells if cell.is_judged]


async def test_a_row_that_hangs_holds_back_no_other(lab):
    lab.respond(cards=in_turn(hang(), "Card"))
    running = asyncio.create_task(lab.run())
    await until(lambda: len(judged_cells(lab)) == 7)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)


async def test_after_a_kill_each_finished_cell_has_its_trace_and_each_worker_has_lost_at_most_one(lab):
    lab.rows(cards=400)
    command = [sys.executable, "-m", "studio", "experiment", str(lab.root), "--fresh", "--parallel", "4"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            await until(lambda: len(lab.harness.requests("cards")) >= 30 or process.poll() is not None)
        finally:
            process.kill()
    cells = judged_cells(lab)
    assert len(cells) >= max(26, len(lab.harness.requests("cards")) - 4)
    assert {lab.harness.journal.turn(cell.trace_id).answer for cell in cells} == {cells[0].answer}


async def test_cells_whose_chats_the_history_refuses_are_run_again(lab):
    await lab.run()  # makes the history
    with closing(sqlite3.connect(lab.harness.journal.path, isolation_level=None)) as connection:
        connection.execute("CREATE TRIGGER refuse BEFORE INSERT ON steps BEGIN SELECT RAISE(ABORT, 'Full'); END")
        with pytest.raises(JournalError, match="Full"):
            await lab.run()
        assert judged_cells(lab) == []
        connection.execute("DROP TRIGGER refuse")
    experiment = await lab.run()
    assert (experiment.is_complete, len(list_experiments(lab.root))) == (True, 2)
    assert len({lab.harness.journal.turn(cell.trace_id).id for cell in judged_cells(lab)}) == 8
