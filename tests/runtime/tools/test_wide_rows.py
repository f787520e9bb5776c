import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.flows.worker import sql_rows
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.sql import QueryDatabase

MEASURED = """
import asyncio, json, resource, sqlite3, sys
from pathlib import Path
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.sql import LocalConnection, QueryDatabase

def peak(who):
    return resource.getrusage(who).ru_maxrss / 1000

path, sql = sys.argv[1:]
connection = LocalConnection(sqlite3.connect(":memory:", check_same_thread=False), None)
database = QueryDatabase(Path(path) if path else connection)
before = peak(resource.RUSAGE_SELF)
try:
    result = asyncio.run(database.query(sql, (), 10))[0][-80:]
except StepFailed as failure:
    result = failure.failure.message
print(json.dumps([result, peak(resource.RUSAGE_SELF) - before, peak(resource.RUSAGE_CHILDREN)]))
"""


def columns(count, size):
    return ", ".join(f"hex(zeroblob({size // 2 - number})) AS c{number}" for number in range(count))


@pytest.fixture
def file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "data.db")) as connection, connection:
        connection.execute(f"CREATE TABLE wide (photo, {', '.join(f'c{number}' for number in range(29))})")
        connection.execute("INSERT INTO wide (photo, c0) VALUES (zeroblob(9000000), 'é')")
    return tmp_path / "data.db"


@pytest.mark.skipif(sys.platform != "linux", reason="It reads peak memory in Linux's unit")
@pytest.mark.parametrize("source", ["file", "connection"])
@pytest.mark.parametrize(
    "sql",
    [f"SELECT {columns(30, 9_900_000)}", f"SELECT count(*) FROM (SELECT DISTINCT {columns(30, 9_900_000)})"],
    ids=["in the result", "in a subquery"],
)
def test_a_row_of_huge_columns_is_refused_in_little_memory(file, source, sql):
    command = [sys.executable, "-c", MEASURED, str(file) if source == "file" else "", sql]
    result, growth_mb, child_mb = json.loads(subprocess.check_output(command))
    assert result == sql_rows.ROW_TOO_LARGE
    assert growth_mb < 100 and child_mb < 200


async def test_one_large_value_in_a_wide_row_is_still_read(file):
    text, rows = await QueryDatabase(file).query("SELECT * FROM wide WHERE c0 = :mark", {"mark": "é"}, 10)
    assert text.splitlines()[1] == "<9000000 bytes>,é" + "," * 28
    assert rows == 1


async def test_a_result_is_cut_inside_a_row(file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE wide SET c0 = ?1, c1 = ?1, c2 = ?1", ["x" * 8_000_000])
    text, rows = await QueryDatabase(file).query("SELECT c0, c1, c2 FROM wide", (), 10)
    shown, _, mark = text.rpartition("\n")
    assert len(shown) == sql_rows.MAX_RESULT_CHARS
    assert rows == 1
    assert mark.endswith("the last is incomplete.]")


async def test_the_time_limit_holds_in_the_child_process(file):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT * FROM wide UNION ALL"
    with pytest.raises(StepFailed) as raised:
        await QueryDatabase(file).query(f"{endless} SELECT {'x, ' * 29} x FROM n WHERE x < 0", (), 0.3)
    assert raised.value.status == "timed_out"


@given(st.lists(st.none() | st.integers(-9, 9) | st.text('a ,"\n\ré', max_size=5), min_size=1, max_size=4))
def test_any_row_reads_back_as_csv(row):
    with closing(sqlite3.connect(":memory:")) as connection:
        text, _ = sql_rows.as_csv(connection.execute(f"SELECT {', '.join('?' * len(row))}", row), 10)
    assert list(csv.reader(io.StringIO(text, newline="")))[1:] == [["" if cell is None else str(cell) for cell in row]]
