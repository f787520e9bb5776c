"""A flow that is both `real` and `read_only` runs in a replay."""

import sqlite3
from contextlib import closing

import pytest

from studio.build.builder import build
from studio.build.preflight import NotReady
from studio.evals.runner import run_tests
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = "Flows/flows.py"
CODE = '''
import sqlite3
from contextlib import closing

def orders(customer: str, least: int = 0) -> list:
    """List the customer's orders."""
    _log("orders")
    with closing(sqlite3.connect("shop.db")) as db:
        rows = db.execute("SELECT customer, total FROM orders WHERE customer = ?1", [customer]).fetchall()
    return [{"customer": name, "total": total} for name, total in rows]

def cancel() -> str:
    """Cancel."""
    _log("cancel")
    return "Cancelled"
'''
FILTER = ("WHERE customer = ?1", "WHERE ?1 = ?1")
CASE = "inputs: {customer: alice}\nmessage: Hi\nreal: [orders, cancel]\n"


@pytest.fixture
def store(suite):
    with closing(sqlite3.connect(suite.root / "shop.db")) as db:
        db.executescript("CREATE TABLE orders(customer, total); INSERT INTO orders VALUES ('alice', 25), ('bob', 77)")
    suite.harness.flows(CODE)
    suite.harness.agents(main="inputs: [customer]\ntools: [orders: {read_only: true}, cancel]")
    suite.harness.respond(main=[call("orders"), call("cancel"), "Done"])
    return suite


async def recorded(store, case=CASE):
    await store.passes(case, record=True)
    (store.root / "log.txt").unlink(missing_ok=True)


async def test_only_the_read_only_flow_runs(store):
    await recorded(store)
    result = await store.passes()
    assert store.harness.log == ["orders"]
    assert result.live is False
    assert result.tools_run == [("main", "orders")]


async def test_a_deleted_filter_makes_the_test_stale_with_the_difference(store):
    await recorded(store)
    store.edit(FLOWS, *FILTER)
    result = await store.run()
    assert result.status == "stale"
    assert result.failures[0].startswith("In main, the flow orders gives another result.")
    assert '+[{"customer": "alice", "total": 25}, {"customer": "bob", "total": 77}]' in result.failures[0]


async def test_a_deleted_filter_stops_a_build(store, tmp_path):
    await recorded(store)
    store.harness.write("=== .studioignore\n!shop.db\nlog.txt\n")
    assert (await build(store.root, tmp_path / "good.zip")).tests == 1
    store.edit(FLOWS, *FILTER)
    with pytest.raises(NotReady, match="the flow orders gives another result"):
        await build(store.root, tmp_path / "bad.zip")


async def test_a_flow_that_now_fails_is_stale(store):
    await recorded(store)
    store.edit(FLOWS, "FROM orders", "FROM gone")
    assert "+failed: sqlite3.OperationalError: no such table: gone" in (await store.run()).failures[0]


async def test_a_flow_that_failed_and_still_fails_passes(store):
    store.edit(FLOWS, "FROM orders", "FROM gone")
    await recorded(store)
    await store.passes()
    store.edit(FLOWS, "FROM gone", "FROM orders")
    assert (await store.run()).status == "stale"


async def test_a_mock_comes_before_real(store):
    await recorded(store, CASE + "mocks: [orders: {returns: []}]")
    await store.replays()


async def test_a_read_only_flow_that_is_not_real_does_not_run(store):
    await store.save(await store.harness.run(inputs={"customer": "alice"}))


async def test_a_read_after_a_write_says_what_did_not_run(store):
    store.harness.respond(main=[call("cancel"), call("orders"), "Done"])
    await recorded(store)
    store.edit(FLOWS, *FILTER)
    assert "It may depend on cancel" in (await store.run()).failures[0]


async def test_step_start_runs_only_for_a_flow_that_needs_it(suite):
    suite.harness.flows('''
        state = {}
        def Open(customer):
            _log("open")
            state["customer"] = customer
        def whose():
            """Whose."""
            return state["customer"]
        def plain():
            """Plain."""
            return 1
    ''')
    tools = "tools: [whose: {read_only: true}, plain: {read_only: true}]"
    suite.harness.agents(main="hooks: {step_start: Open}", main__aide=tools)
    for flow, log in (("plain", []), ("whose", ["open"])):
        suite.harness.respond(main=[task("aide"), echo], aide=[call(flow), echo])
        await recorded(suite, f"inputs: {{customer: alice}}\nmessage: Hi\nreal: {flow}")
        result = await suite.passes()
        assert suite.harness.log == log
        assert (("main/aide", flow) in result.tools_run) is True


async def test_a_masked_result_is_compared_masked_and_shown_masked(store):
    store.harness.configure("redact: [total]")
    await recorded(store)
    assert (await store.passes()).tools_run == [("main", "orders")]
    store.edit(FLOWS, *FILTER)
    (failure,) = (await store.run()).failures
    assert '{"customer": "bob", "total": 1}' in failure
    assert "77" not in failure


async def test_a_value_that_was_learnt_from_another_step_fits_its_mask(store):
    store.harness.configure("redact: [ticket]")
    store.edit(FLOWS, '"Cancelled"', '{"ticket": "T-900"}')
    store.edit(FLOWS, '[{"customer": name, "total": total} for name, total in rows]', '"T-900,a\\n" * len(rows)')
    await recorded(store)
    assert "T-900" not in store.recording.read_text()
    await store.passes()
    store.edit(FLOWS, *FILTER)
    assert (await store.run()).status == "stale"


async def test_a_flow_is_never_run_on_a_masked_argument(store):
    store.harness.configure("redact: [least]")
    store.harness.respond(main=[call("orders", least=4711), "Done"])
    await recorded(store)
    assert (await store.replays()).tools_run == []


async def test_coverage_tells_what_ran_from_what_was_only_recorded(store):
    await recorded(store)
    for live, recorded_only in ((False, ["cancel"]), (True, [])):
        covered = []
        await run_tests(store.root, on_coverage=covered.append, live=live)
        assert covered[0].agents[0].only_recorded == recorded_only
    printed = store.harness.cli("test").stdout
    assert "2 of 2 tools (1 ran, 1 only recorded or mocked).\nOnly recorded or mocked: cancel by main." in printed
