"""A live test never reads a wider database than the flow that it answers for would have chosen."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = '''
    import sqlite3

    def narrow(context, to: str = "alice.db") -> str:
        """Choose a database."""
        _log("narrow")
        if to == "connection":
            context.use_database(sqlite3.connect("alice.db", check_same_thread=False))
        elif to == "absolute":
            context.use_database(os.path.abspath("alice.db"))
        elif to != "nothing":
            context.use_database(to)
        return "ok"

    def greet(context) -> str:
        """Say hello."""
        return context.agent
'''
QUERY = call("query", sql="SELECT name FROM customers")
MOCKED = "message: Hello\nmocks: [narrow: {returns: ok}]\n"
REFUSED = "that a flow had opened was lost"


@pytest.fixture
def bank(suite):
    harness = suite.harness
    for file, names in {"all.db": ["Alice", "Mallory"], "alice.db": ["Alice"]}.items():
        with closing(sqlite3.connect(harness.root / file)) as database, database:
            database.execute("CREATE TABLE customers (name)")
            database.executemany("INSERT INTO customers VALUES (?)", [(name,) for name in names])
    harness.flows(FLOWS)
    harness.agents(main="tools: [narrow, greet, query]\nsettings: {database: all.db}", main__desk="tools: [query]")
    narrow_and_query(suite)
    return suite


def narrow_and_query(suite, **arguments):
    suite.harness.respond(main=[call("narrow", **arguments), QUERY, task("desk"), echo], desk=[QUERY, echo])


async def rows_read(suite, text=None):
    """Record the test, and give what `query` told the parent's model and the child's."""
    harness = suite.harness
    flow_calls = harness.log
    await suite.passes(text, record=True)
    assert harness.log == flow_calls
    parent = harness.requests("main")[-2].messages[-1]["content"]
    child = harness.requests("desk")[-1].messages[-1]["content"]
    return parent, child


async def assert_reads_only_alice(suite, text=None):
    assert [rows.split() for rows in await rows_read(suite, text)] == [["name", "Alice"]] * 2
    assert "Mallory" not in suite.recording.read_text()


async def assert_refuses(suite, text=None):
    assert [REFUSED in rows for rows in await rows_read(suite, text)] == [True, True]
    assert "Mallory" not in suite.recording.read_text()


@pytest.mark.parametrize("to", ["alice.db", "absolute"])
async def test_a_recorded_call_restores_its_database_in_parent_and_child(bank, to):
    narrow_and_query(bank, to=to)
    await bank.save(await bank.harness.run())
    await assert_reads_only_alice(bank)
    first = bank.recording.read_text()
    await assert_reads_only_alice(bank)
    assert bank.recording.read_text() == first
    assert str(bank.root) not in first


async def test_a_recorded_call_restores_its_database_after_an_approval(bank):
    bank.edit("AI/Agents/main/agent.yaml", "[narrow,", "[narrow: {approve: true},")
    await bank.record("message: Hello\nanswers: [approve]\nreal: narrow")
    await assert_reads_only_alice(bank, "message: Hello\nanswers: [approve]")


async def test_query_refuses_after_a_recorded_call_that_chose_a_connection(bank):
    narrow_and_query(bank, to="connection")
    await bank.save(await bank.harness.run())
    await assert_refuses(bank)


async def test_a_mock_restores_the_database_of_the_same_recorded_call(bank):
    await bank.save(await bank.harness.run())
    await assert_reads_only_alice(bank, MOCKED)
    await assert_reads_only_alice(bank)  # now the recording has only the mocked call


async def test_query_refuses_after_a_mocked_call_with_other_arguments(bank):
    await bank.save(await bank.harness.run())
    narrow_and_query(bank, to="bob.db")
    bank.edit("Flows/flows.py", "context.use_database", "getattr(context, 'use_' + 'database')")
    await assert_refuses(bank, MOCKED)


async def test_query_refuses_after_a_mock_of_a_flow_that_was_never_recorded(bank):
    await assert_refuses(bank, MOCKED)


async def test_query_refuses_where_the_recording_does_not_hold_the_choice(bank):
    await bank.save(await bank.harness.run())
    recording = json.loads(bank.recording.read_text())
    del recording["turns"][0]["steps"][".t1-1"]["detail"]["facts"]
    bank.recording.write_text(json.dumps(recording))
    await assert_refuses(bank)


async def test_a_recorded_call_that_chose_nothing_leaves_the_database(bank):
    narrow_and_query(bank, to="nothing")
    await bank.save(await bank.harness.run())
    assert [rows.split() for rows in await rows_read(bank)] == [["name", "Alice", "Mallory"]] * 2


async def test_a_mock_of_another_flow_in_the_same_file_leaves_the_database(bank):
    bank.harness.respond(main=[call("greet"), QUERY, task("desk"), echo], desk=[QUERY, echo])
    read = await rows_read(bank, "message: Hello\nmocks: [greet: {returns: Hi}]")
    assert [rows.split() for rows in read] == [["name", "Alice", "Mallory"]] * 2


async def test_removing_the_database_makes_a_recording_stale(bank):
    bank.harness.agents(main="tools: [query]\nsettings: {database: all.db}")
    bank.harness.respond(main=[QUERY, echo])
    await bank.record("message: Hello")
    bank.harness.agents(main="tools: [query]")
    result = await bank.run()
    assert result.status == "stale"
    assert "`query` no longer has a database" in str(result.failures)
