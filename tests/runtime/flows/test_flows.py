import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from studio.project.python.environment import site_packages
from studio.runtime.debug.fork import run_fork
from studio.traces.debugging import Edit
from studio.traces.rerun_plan import Fork
from tests.support.harness import RuntimeHarness, echo, task, until
from tests.support.provider import call


async def results(harness, *calls, **order):
    harness.respond(main=[list(calls), "Done"])
    done = await harness.run(**order)
    assert done.status == "done", done.error
    return harness.provider.requests[-1].results


@pytest.mark.parametrize(
    ("kind", "value"),
    [("float", "nan"), ("list[float]", [1, "-inf"]), ("Decimal", "NaN"), ("Sum", {"amount": "inf"})],
)
async def test_a_number_that_is_not_finite_is_refused(harness, kind, value):
    harness.write(f"""
        === Flows/money.py
        from dataclasses import dataclass
        from decimal import Decimal

        @dataclass
        class Sum:
            amount: float
            most: float = float("inf")

        def pay(amount: {kind}): ...

        def plan(sum: Sum): return "planned"
    """)
    harness.agents(main="tools: [pay, plan]")
    refused, taken = await results(harness, call("pay", amount=value), call("plan", sum={"amount": 5}))
    assert ("a number must be finite" in refused, taken) == (True, "planned")


async def test_types_are_described_checked_and_converted(harness):
    harness.write('''
        === Flows/typed.py
        from __future__ import annotations
        import enum
        from dataclasses import dataclass
        from datetime import date
        from typing import Annotated, Literal
        from pydantic import BaseModel, Field

        class Tier(enum.Enum):
            GOLD = "gold"

        @dataclass
        class Card:
            tier: Tier

        class Address(BaseModel):
            floor: int = Field(ge=0)

        async def order(card: Card, to: Address, day: date, number: str, /, speed: Literal["slow", "fast"] = "slow",
                        count: Annotated[int, Field(gt=0)] = 1, context: Context = None) -> Unimported:
            """Order a card."""
            return [card, to, day.year, number, speed, count]
    ''')
    harness.agents(main="tools: [order]")
    good = {"card": {"tier": "gold"}, "to": {"floor": "2"}, "day": "2030-01-02", "number": 4417, "speed": None}
    wrong = [{"speed": "warp"}, {"count": 0}, {"to": {"floor": -1}}, {"card": None}]
    done, *refused = await results(
        harness, call("order", **good), *(call("order", **good | change) for change in wrong)
    )
    assert json.loads(done) == [{"tier": "gold"}, {"floor": 2}, 2030, "4417", "slow", 1]
    for text, change in zip(refused, wrong, strict=True):
        assert text.startswith(f"Error: Nothing ran, because “{next(iter(change))}”")
        assert '"enum":["fast","slow"]' in text or '"enum":["slow","fast"]' in text
    function = harness.provider.requests[0].body["tools"][0]["function"]
    assert (function["description"], function["parameters"]["required"]) == (
        "Order a card.",
        ["card", "to", "day", "number"],
    )


async def test_an_exception_goes_to_the_model_and_its_traceback_and_output_to_the_trace(harness, capsys):
    harness.flows('''
        def pay() -> None:
            """Pay."""
            _log("tried")
            print("About to pay")
            raise ValueError("no funds")

        def leave() -> None:
            """Exit."""
            raise SystemExit(3)

        def odd():
            """Return what JSON cannot hold."""
            return {(1, 2): "\\ud800"}
    ''')
    harness.agents(main="tools: [pay, leave, odd]")
    told = await results(harness, call("pay"), call("leave"), call("odd"))
    assert told == ["Error: ValueError: no funds", "Error: SystemExit: 3", '{"[1,2]":"?"}']
    (step,) = harness.steps(harness.events[-1], "pay")
    assert (step.printed, step.source_file, harness.log) == ("About to pay\n", "Flows/flows.py", ["tried"])
    assert 'raise ValueError("no funds")' in step.traceback
    assert "requests.py" not in step.traceback
    assert capsys.readouterr().out == ""


async def test_flows_run_in_the_project_folder_and_see_dotenv(harness):
    harness.write("=== .env\nBRANCH=North\n")
    harness.flows('def where() -> list:\n    """Where."""\n    return [os.getcwd(), os.environ["BRANCH"]]')
    harness.agents(main="tools: [where]")
    before = Path.cwd()
    assert json.loads(*await results(harness, call("where"))) == [str(harness.root.resolve()), "North"]
    assert (Path.cwd(), os.environ.get("BRANCH")) == (before, None)


async def test_two_products_each_have_their_own_helpers(harness):
    for product in ("north", "south"):
        harness.write(f'''
            === {product}/AI/Agents/{product}/agent.yaml
            description: D
            === {product}/Flows/helpers.py
            NAME = "{product}"
            === {product}/Flows/tools/__init__.py
            === {product}/Flows/tools/_inner.py
            from helpers import NAME
            === {product}/Flows/calendar.py
            import calendar
            from . import helpers

            def name() -> str:
                """Name."""
                import tools._inner
                return helpers.NAME + tools._inner.NAME + str(calendar.isleap(2000))
        ''')
    harness.agents(main="tools: [LU__north__name, LU__south__name]")
    assert await results(harness, call("LU__north__name"), call("LU__south__name")) == [
        "northnorthTrue",
        "southsouthTrue",
    ]


async def test_a_module_lives_until_it_or_what_it_imports_changes(harness):
    def write(tool, pool):
        harness.write(f"=== Flows/pool.py\nUSES = []\nNAME = '{pool}'\n")
        harness.flows(f'''
            import pool

            def use():
                """Use."""
                pool.USES.append(1)
                return "{tool}" + pool.NAME + str(len(pool.USES))
        ''')

    harness.agents(main="tools: [use]")
    seen = []
    for versions in ("ax", "ax", "bx", "by"):
        write(*versions)
        seen += await results(harness, call("use"))
    assert seen == ["ax1", "ax2", "bx3", "by1"]
    assert not list(harness.root.rglob("__pycache__"))


async def test_edits_do_not_reach_a_running_turn(harness):
    def edit(request):
        harness.flows('def version():\n    """V."""\n    return "new"')
        harness.agents(main__card="tools: []")
        return task("card")

    harness.flows('def version():\n    """V."""\n    return "old"')
    harness.agents(main="", main__card="tools: [version]")
    harness.respond(main=[edit, echo], card=[call("version"), echo])
    assert (await harness.run()).answer == "old"


async def test_a_module_that_cannot_be_imported_fails_the_run_with_the_cause(harness):
    harness.flows('raise RuntimeError("no licence")\ndef use():\n    """Use."""')
    harness.agents(main="tools: [use]")
    done = await harness.run()
    assert "Flows/flows.py cannot be imported. Flows/flows.py:6: RuntimeError: no licence" in done.error
    assert "no licence" in harness.steps(done, "main")[0].traceback


def test_flows_import_from_the_projects_own_environment(harness):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", harness.root / ".venv"], check=True)
    (site_packages(harness.root) / "only_here.py").write_text("ANSWER = 42")
    harness.flows('import only_here\ndef use():\n    """Use."""\n    return only_here.ANSWER')
    harness.agents(main="tools: [use]")
    harness.respond(main=[call("use"), echo])
    assert harness.cli("run", "main", "Hi").stdout == "42\n"


MEETING = '''
    import threading
    _both = threading.Barrier(2)

    def meet() -> str:
        """Returns only when two calls are inside at once."""
        _both.wait()
        return "met"
'''


async def test_flows_run_one_at_a_time_over_the_whole_turn(harness):
    harness.flows('def look() -> None:\n    """Look."""')
    harness.agents(main="", main__desk="tools: [look]")
    together = asyncio.Barrier(4)

    async def look(request):
        await together.wait()
        return [call("look")] * 2

    harness.respond(main=[[task("desk")] * 4, "Done"], desk=[look, "Seen"])
    await harness.run()
    statuses = [event.span.status for event in harness.events if event.type == "span" and event.span.name == "look"]
    assert statuses == ["running", "done"] * 8


async def test_parallel_tools_run_together_in_workers_too(harness):
    harness.flows(MEETING)
    harness.agents(main="tools: [meet]\nallow_sub_agents: {prompt: worker}\nsettings: {parallel_tools: true}")
    harness.respond(
        main=[[call("meet")] * 2, [call("spawn_worker", input="Go")] * 2, echo], worker=[call("meet"), echo]
    )
    assert [result[:3] for result in (await harness.run()).answer.split(" | ")] == ["met"] * 4


async def test_current_datetime_has_an_offset(harness):
    harness.agents(main="")
    assert datetime.fromisoformat(*await results(harness, call("current_datetime"))).utcoffset() is not None


@pytest.fixture(params=["file", "connection"])
def bank(request, harness):
    with closing(sqlite3.connect(harness.root / "bank #1.db")) as connection:
        connection.executescript("CREATE TABLE cards (n, note); INSERT INTO cards VALUES (1, 'a, \"b\"'), (2, NULL)")
    harness.flows('''
        import sqlite3
        _open = {}

        def Scope(context):
            _open["db"] = sqlite3.connect("bank #1.db")
            _open["db"].row_factory = sqlite3.Row
            context.use_database(_open["db"])

        def add() -> None:
            """Add a card."""
            with _open.get("db") or sqlite3.connect("bank #1.db") as connection:
                connection.execute("INSERT INTO cards VALUES (3, '')")
    ''')
    source = "database: 'bank #1.db', " if request.param == "file" else ""
    hooks = "" if source else "hooks: {step_start: Scope}"
    harness.agents(main=f"tools: [query, add]\nsettings: {{{source}tool_timeout: 1}}\n{hooks}")
    return harness


async def test_query_gives_csv_and_sees_what_a_flow_changed(bank):
    count = call("query", sql="SELECT count(*) AS n FROM cards; -- all")
    rows = call("query", sql="/* newest */ select * from cards where n < ? and ';' = ';' order by n desc", params=[3])
    assert await results(bank, rows, count, call("add"), count) == [
        'n,note\n2,\n1,"a, ""b"""',
        "n\n2",
        "Done. It returned nothing.",
        "n\n3",
    ]


async def test_query_refuses_all_but_reading(bank):
    statements = [
        "DELETE FROM cards",
        "ATTACH 'other.db' AS other",
        "PRAGMA writable_schema = 1",
        "SELECT 1; DELETE FROM cards",
        "WITH x AS (SELECT 1) DELETE FROM cards",
        "SELECT 1); DELETE FROM cards; --",
        "VACUUM INTO 'copy.db'",
    ]
    *refused, left = await results(
        bank, *(call("query", sql=sql) for sql in [*statements, "SELECT count(*) FROM cards"])
    )
    assert all(text.startswith("Error: Only one SELECT") for text in refused), refused
    assert left.endswith("\n2")


async def test_query_is_bounded(bank):
    forever = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    statements = [
        forever.format("i"),
        forever.format("count(*)"),
        "SELECT zeroblob(900000000)",
        "SELECT nope FROM cards",
    ]
    cut, endless, huge, wrong = await results(bank, *(call("query", sql=sql) for sql in statements))
    assert cut.endswith("\n1000\n[Cut: only the first 1,000 rows are shown.]")
    assert endless.startswith("Timed out")
    assert (huge, wrong) == ("Error: string or blob too big", "Error: no such column: nope")


async def test_python_as_people_write_it(harness):
    harness.flows('''
        from pydantic import Field

        def _logged(function):
            return lambda *arguments, **keywords: function(*arguments, **keywords)

        @_logged
        def double(n: int, by: int = 2) -> int:
            """A decorator hides its signature."""
            return n * by

        def capped(n: int = Field(5, le=10)) -> int:
            """Its default is a pydantic field."""
            return n

        def rows(fail: bool):
            """A generator."""
            yield 1
            assert not fail, "broke"

        async def stream():
            """An async generator."""
            yield 2

        class _Berth:
            def __init__(self):
                self.number, self._owner = 3, "private"

        def berth():
            """An object with no text of its own."""
            return _Berth()
    ''')
    harness.agents(main="tools: [double, capped, rows, stream, berth]")
    calls = [call("double", n="4"), call("capped"), call("rows", fail=False), call("rows", fail=True), call("stream")]
    *told, too_big = await results(harness, *calls, call("berth"), call("capped", n=99))
    assert told == ["8", "5", "[1]", "Error: AssertionError: broke", "[2]", '{"number":3}']
    assert too_big.startswith("Error: Nothing ran")


async def test_a_connection_that_a_module_opened_still_works_after_parallel_calls(harness):
    harness.flows(f'''{MEETING}
    import sqlite3
    _db = sqlite3.connect(":memory:")

    def one() -> int:
        """Read."""
        return _db.execute("SELECT 1").fetchone()[0]
    ''')
    harness.agents(main="tools: [{meet: {read_only: true}}, one]\nsettings: {parallel_tools: true}")
    for _ in range(4):
        await results(harness, *[call("meet")] * 4)
        assert await results(harness, call("one")) == ["1"]


@pytest.mark.parametrize(("chosen", "after"), [("_own()", "Error: The database that a flow had"), ("'own.db'", "n\n1")])
async def test_a_pause_never_widens_the_database(harness, chosen, after):
    for name, count in (("all.db", 9), ("own.db", 1)):
        with closing(sqlite3.connect(harness.root / name)) as connection:
            connection.execute(f"CREATE TABLE t AS SELECT {count} AS n")
    harness.flows(f'''
        import sqlite3
        def _own(): return sqlite3.connect("own.db")

        def narrow(context) -> None:
            """Narrow."""
            context.use_database({chosen})
    ''')
    harness.agents(main="tools: [query, narrow]\nsettings: {database: all.db}")
    query = call("query", sql="SELECT n FROM t")
    harness.respond(main=[query, call("narrow"), call("ask_user", question="?"), query, echo])
    done = await harness.run("A", after=await harness.run())
    assert done.answer.split(" | ")[-1].startswith(after)
    forked = await run_fork(harness.runtime, Fork(harness.journal, f"{done.trace_id}.t1-1", Edit()), lambda event: None)
    assert harness.steps(forked, "query")[0].output == "n\n9"


async def test_a_flow_that_is_left_behind_stays_in_its_folder(harness):
    harness.flows('''
        def late() -> None:
            """Outlast the time-out."""
            while not os.path.exists(os.path.join(os.path.dirname(__file__), "go")):
                time.sleep(0.005)
            _log("late")
    ''')
    harness.agents(main="tools: [late]\nsettings: {tool_timeout: 0.3}")
    before = Path.cwd()
    assert (await results(harness, call("late")))[0].startswith("Timed out")
    (harness.root / "Flows/go").touch()
    await until(lambda: Path.cwd() == before and harness.log)
    assert harness.log == ["late"]


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_flow_that_was_always_quick_can_still_be_timed_out_and_left_behind(harness, kind):
    harness.flows(f"""
        {kind} look(stall: bool = False):
            while stall and not os.path.exists("go"):
                time.sleep(0.005)
            return "seen"
    """)
    harness.write("=== Flows/audit.py\ndef Audit(): ...")
    harness.agents(main="tools: [{look: {after: Audit, read_only: true}}]\nsettings: {tool_timeout: 0.3}")
    try:
        *quick, slow, again = await results(harness, *[call("look")] * 5, call("look", stall=True), call("look"))
    finally:
        (harness.root / "go").touch()
    assert [result[:4] for result in quick] == ["seen"] * 5
    assert slow.startswith("Timed out")
    assert "still running" in again
    assert [span.name for span in harness.journal.spans(harness.journal.latest_turn().id)].count("after") == 6
    await until(lambda: not harness.runtime.services.active_calls.abandoned())


async def test_a_neighbour_past_the_size_limit_fails_only_the_flow_that_imports_it(harness):
    harness.flows("def fine():\n    return 'fine'\n\ndef heavy():\n    from data import table\n")
    harness.write("=== Flows/data/table.py\n" + "#" * 2_000_001)
    harness.agents(main="tools: [fine, heavy]")
    fine, heavy = await results(harness, call("fine"), call("heavy"))
    assert fine == "fine"
    assert "Flows/data/table.py: The file is larger than 2 MB" in heavy


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_the_program_keeps_its_working_folder_while_a_flow_runs(harness, kind):
    other_thread = "await asyncio.to_thread(os.getcwd)" if kind == "async def" else "_POOL.submit(os.getcwd).result()"
    harness.flows(f"""
        import asyncio, concurrent.futures
        _POOL = concurrent.futures.ThreadPoolExecutor()

        {kind} where():
            _log("here")
            while not os.path.exists("go"):
                time.sleep(0.005)
            return [os.getcwd(), {other_thread}]
    """)
    harness.agents(main="tools: [where]")
    before, turn = Path.cwd(), asyncio.create_task(results(harness, call("where")))
    await until(lambda: harness.log)
    during = Path.cwd()
    (harness.root / "go").touch()
    assert json.loads((await turn)[0]) == [str(harness.root.resolve())] * 2
    assert during == before


async def test_a_subprocess_is_heard_in_words(harness):
    harness.flows("""
        import subprocess, sys

        def run(code: str):
            return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    """)
    harness.agents(main="tools: [run]")
    harness.respond(main=[[call("run", code="print('amd64')"), call("run", code="exit('no ' + 'disk')")], echo])
    said, failed = harness.steps(await harness.run(), "run")
    assert said.output.strip() == "amd64"
    assert failed.failure.cause.endswith("exit status 1.\nno disk")


async def test_a_failed_import_names_the_line_that_failed(harness):
    harness.flows("import common\n\ndef look(): ...")
    harness.write("=== Flows/common.py\nsettings = {}\nsettings['host']\n")
    harness.agents(main="tools: [look]")
    assert "Flows/flows.py cannot be imported. Flows/common.py:2: KeyError: 'host'" in (await harness.run()).error


async def test_a_flow_never_gets_the_mask_in_place_of_a_value(harness):
    (harness.root / ".env").write_text("PACKAGE_TOKEN=openssh-client")
    harness.flows("def hold(package: str):\n    _log(package)")
    harness.agents(main="tools: [hold]")
    assert (
        "Nothing ran, because “package” holds [hidden]"
        in (await results(harness, call("hold", package="openssh-client")))[0]
    )
    assert harness.log == []


async def test_a_pool_of_threads_follows_the_flows_from_project_to_project(harness, tmp_path_factory):
    other = RuntimeHarness(tmp_path_factory.mktemp("other"), harness.provider)
    for each in (harness, other):
        each.flows("import asyncio\n\nasync def where():\n    return await asyncio.to_thread(os.getcwd)")
        each.agents(main="tools: [where]")
    for each in (harness, other, harness):
        assert await results(each, call("where")) == [str(each.root.resolve())]
    await other.close()


async def test_an_exception_that_is_falsy_still_fails_the_call(harness):
    harness.flows("class Faults(Exception):\n    __len__ = lambda self: 0\n\ndef check():\n    raise Faults")
    harness.agents(main="tools: [check]")
    assert "Faults" in (await results(harness, call("check")))[0]


async def test_a_flow_is_refused_until_every_call_that_was_left_behind_has_ended(harness):
    harness.flows("def wait(name: str):\n    while not os.path.exists(name):\n        time.sleep(0.005)")
    harness.agents(main="tools: [wait]\nsettings: {tool_timeout: 0.3, parallel_tools: true}")
    harness.respond(main=[[call("wait", name="a"), call("wait", name="b")], echo])
    first, left_behind = await harness.run(), harness.runtime.services.active_calls.abandoned
    (harness.root / "a").touch()
    await until(lambda: len(left_behind()) == 1)
    again = await harness.run(after=first)
    (harness.root / "b").touch()
    assert again.answer.count("An earlier call of wait is still running") == 2
    await until(lambda: not left_behind())
