"""A result of many megabytes."""

import asyncio
import threading

from studio.runtime.flows import calling
from tests.support.harness import until
from tests.support.provider import call

ROWS = "def rows():\n    return [{'id': number, 'note': 'x' * 100} for number in range(30_000)]"


def ask_for_rows(harness):
    harness.flows(ROWS)
    harness.agents(main="tools: [rows]")
    harness.respond(main=[call("rows"), "Done"])


async def test_it_is_stored_whole(harness):
    ask_for_rows(harness)
    (step,) = harness.steps(await harness.run(), "rows")
    assert [row["id"] for row in step.output] == list(range(30_000))
    assert step.span.summary.startswith('[{"id":0,"note":"xxx')
    assert step.span.summary.endswith("…")


async def test_a_stop_is_answered_while_it_is_masked_and_does_not_lose_it(harness, monkeypatch):
    is_masking, may_go_on = threading.Event(), threading.Event()
    mask = calling.masked_result

    def held(*arguments):
        is_masking.set()
        assert may_go_on.wait(20)
        return mask(*arguments)

    monkeypatch.setattr(calling, "masked_result", held)
    ask_for_rows(harness)
    turn, chat_id = await harness.start()
    await until(is_masking.is_set)
    await harness.runtime.stop(chat_id)
    done = await asyncio.shield(turn)
    assert done.status == "stopped"
    may_go_on.set()
    late = await until(lambda: harness.steps(done, "rows")[0].late_result)
    assert len(late.output) == 30_000
