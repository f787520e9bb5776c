import pytest

from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.project.loading.loader import ProjectLoader
from tests.support.harness import echo, task
from tests.support.provider import call

CLERK = "AI/Agents/main/Subagents/clerk.yaml"
TWIN = '\ndef twin(amount: int, customer: str, note: str = "") -> dict:\n    """Pay the customer."""\n\ndef Guard'


@pytest.fixture
async def renamed(shop):
    """A saved chat, after `pay` has become `repay`."""
    await shop.save(await shop.harness.run(inputs={"customer": "C1"}))
    apply_change(shop.root, rename_flow(ProjectLoader(shop.root).load(), "Flows/flows.py", "pay", "repay").change())
    shop.harness.respond(main=[task("clerk"), echo], clerk=[call("repay", amount=50, note="Thank you"), echo])
    return shop


async def test_a_renamed_flow_keeps_its_recorded_results(renamed):
    assert (await renamed.run()).status == "stale"
    result = await renamed.record()
    assert renamed.harness.journal.turn(result.trace_ids[0]).answer == '{"paid":50}'
    assert renamed.harness.log.count("paid 50") == 1


@pytest.mark.parametrize(
    "edits",
    [
        [("Flows/flows.py", "Pay the customer", "Charge the customer")],
        [("Flows/flows.py", "\ndef Guard", TWIN), (CLERK, "tools: [", "tools: [twin, ")],
        [("Flows/flows.py", "\ndef Guard", TWIN.replace("twin", "pay")), (CLERK, "tools: [", "tools: [pay, ")],
    ],
    ids=["another description", "two that fit", "the old one stays"],
)
async def test_a_different_flow_does_not_get_a_removed_flows_results(renamed, edits):
    for edit in edits:
        renamed.edit(*edit)
    result = await renamed.run(record=True)
    assert result.status == "failed"
    assert "neither a mock nor the recording" in result.failures[0]
