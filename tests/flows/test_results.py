"""What a flow returns and prints arrives whole."""

import asyncio
import enum
import json
import sqlite3
import sys
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import msgspec
import pytest

from studio.flows.worker.results import UnsendableError, encode_result
from studio.runtime.flows.standalone import FlowError
from tests.flows.helpers import direct, results
from tests.support.provider import call


class Tier(enum.Enum):
    GOLD = "gold"


class Terse:
    def __repr__(self):
        return "<100 rows>"


@pytest.mark.parametrize(
    "value",
    [
        [datetime(2027, 3, 1, 9, tzinfo=UTC), datetime(2027, 3, 1, 9, 0, 0, 50), date(2027, 3, 1)],
        [timedelta(0), timedelta(days=2), timedelta(hours=-3), timedelta(days=1, seconds=5, microseconds=40)],
        {Tier.GOLD: Decimal("1.10"), 1: UUID(int=5), date(2027, 3, 1): {b"\xff"}},
        [float("nan"), 1234567890.25, 10**30, "é😀"],
    ],
)
def test_values_have_the_json_form_that_recordings_hold(value):
    assert json.loads(encode_result(value)) == json.loads(msgspec.json.encode(value))


def test_an_object_with_a_text_of_its_own_is_that_text():
    assert encode_result([PurePosixPath("a/b")]) == b'["a/b"]'


@pytest.mark.parametrize(
    "value", [Terse(), [object()], {"f": print}, sys, threading.Lock(), sqlite3.connect(":memory:")]
)
def test_a_value_without_a_json_form_is_refused(value):
    with pytest.raises(UnsendableError, match="Return text"):
        encode_result(value)


def test_tables_keep_every_row_digit_and_label():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"sum": [1234567890.25] * 100, "n": range(100)})
    assert json.loads(encode_result(frame)) == [{"sum": 1234567890.25, "n": n} for n in range(100)]
    assert json.loads(encode_result(frame.set_index("n").head(1))) == [{"n": 0, "sum": 1234567890.25}]
    assert json.loads(encode_result(pandas.Series({"north": 1.5, "south": None}))) == {"north": 1.5, "south": None}


async def test_a_result_that_cannot_be_sent_is_an_error_that_says_that_the_flow_ran(harness):
    harness.flows("def odd():\n    loop = []\n    loop.append(loop)\n    return loop")
    harness.agents(main="tools: [odd]")
    (told,) = await results(harness, call("odd"))
    assert told.startswith("Error: The flow ran, but its result cannot be sent: it contains itself")
    assert harness.steps(harness.events[-1], "odd")[0].failure.code == "invalid_result"


async def test_large_arguments_and_results_pass_side_by_side(harness):
    harness.flows("def twice(text: str):\n    return [text, text]")
    texts = [letter * 2_000_000 for letter in "aé😀"]
    assert await asyncio.gather(*(direct(harness, "twice", text=text) for text in texts)) == [[t, t] for t in texts]


async def test_what_a_subprocess_prints_reaches_only_its_own_call(harness):
    harness.flows("""
        import subprocess, sys, threading
        _both = threading.Barrier(2)

        def say(word: str):
            _both.wait()
            subprocess.run([sys.executable, "-c", f"import sys; print({word!r}, file=sys.stderr)"])
            _both.wait()

        def shell():
            os.system("echo from the shell")
    """)
    harness.agents(main="tools: [say, shell]\nsettings: {parallel_tools: true}")
    await results(harness, call("say", word="north"), call("say", word="south"))
    assert [step.printed.strip() for step in harness.steps(harness.events[-1], "say")] == ["north", "south"]
    await results(harness, call("shell"))
    assert harness.steps(harness.events[-1], "shell")[0].printed.strip() == "from the shell"


async def test_a_modules_connection_keeps_each_calls_transaction_apart_under_load(harness):
    harness.flows("""
        import sqlite3
        _db = sqlite3.connect(":memory:")
        _db.execute("CREATE TABLE t (n)")
        _cursor = _db.cursor()

        def add(n: int):
            _db.execute("INSERT INTO t VALUES (?)", [n])
            time.sleep(0.001)
            _db.commit() if n % 2 else _db.rollback()

        def same(n: int):
            _cursor.execute("SELECT ?", [n])
            time.sleep(0.001)
            return _cursor.fetchone()[0]

        def kept():
            return sorted(n for n, in _db.execute("SELECT n FROM t"))
    """)
    await asyncio.gather(*(direct(harness, "add", n=n) for n in range(40)))
    assert await direct(harness, "kept") == list(range(1, 40, 2))
    assert await asyncio.gather(*(direct(harness, "same", n=n) for n in range(40))) == list(range(40))


@pytest.mark.parametrize("given", ["object()", "'postgresql://shop:hunter2@db/shop'"])
async def test_use_database_says_what_to_do_about_another_kind_of_database(harness, given):
    harness.flows(f"def Scope(context):\n    context.use_database({given})")
    with pytest.raises(FlowError, match=r"only SQLite.*copy the customer's rows.*step_start") as raised:
        await direct(harness, "Scope")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("key", [1, -1.5, True, False, None])
def test_two_keys_that_are_the_same_in_json_are_refused(key):
    with pytest.raises(UnsendableError, match="two keys"):
        encode_result([{key: "a", json.dumps(key): "b"}])
