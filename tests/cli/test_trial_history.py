"""What can be done with a trial once it is in the history."""

import json

import pytest

from studio.errors import StudioError
from studio.evals.saving import preview_case
from studio.runtime.debug.replay import replay
from studio.runtime.debug.trial import try_tool
from studio.traces.statistics import statistics
from tests.support.harness import echo


@pytest.fixture
async def trace_id(harness):
    harness.flows("def pay():\n    _log('paid')\n    return 'ok'")
    harness.agents(main="tools: [pay]")
    outcome = await try_tool(harness.runtime, "main", "pay", {}, {})
    return outcome.span_id.partition(".")[0]


async def test_a_replay_is_refused_and_does_not_blame_the_project(harness, trace_id):
    with pytest.raises(StudioError, match="A trial of a tool cannot be replayed"):
        await replay(harness.runtime, trace_id, lambda event: None)


async def test_saving_it_as_a_test_is_refused(harness, trace_id):
    with pytest.raises(StudioError, match="A trial of a tool cannot be saved as a test"):
        await preview_case(harness.root, trace_id, "pay")


def test_the_statistics_keep_it_apart_from_real_models(harness, trace_id):
    assert list(statistics(harness.journal).by_model) == ["trial"]


def test_a_rerun_goes_on_with_the_real_model_and_can_be_replayed(harness, trace_id):
    harness.respond(main=echo)
    done = json.loads(harness.cli("fork", f"{trace_id}.t1-1", "--json").stdout)
    assert (done["answer"], harness.log) == ("ok", ["paid", "paid"])
    assert harness.cli("replay", done["trace_id"]).returncode == 0
