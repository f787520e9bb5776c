"""The record of a call that may change something outlasts a power failure."""

import pytest

from tests.support.harness import echo
from tests.support.provider import call

FULL = 2  # SQLite's level at which a commit waits for the disk


@pytest.mark.parametrize(("entry", "is_synced"), [("pay", True), ("{pay: {read_only: true}}", False)])
@pytest.mark.parametrize("other_calls", [0, 40])  # more steps than one statement takes
async def test_the_commit_before_a_call_waits_for_the_disk_unless_it_is_read_only(
    harness, entry, is_synced, other_calls
):
    harness.flows("def pay() -> str:\n    'Pay.'")
    harness.agents(main=f"tools: [{entry}, current_datetime]")
    await harness.run()
    statements = []
    with harness.journal.database.transaction() as connection:
        level = connection.execute("PRAGMA synchronous").fetchone()[0]
        connection.set_trace_callback(statements.append)
    harness.respond(main=[[*[call("current_datetime")] * other_calls, call("pay")], echo])
    await harness.run()
    on_record = b'"effect":true'.hex()
    for statement in statements:
        if statement.startswith("PRAGMA synchronous"):
            level = FULL if statement.endswith("FULL") else 1
        elif on_record in statement:
            break
    else:
        pytest.fail("The call was never put on record.")
    assert (level == FULL) == is_synced
