from textwrap import dedent

import pytest

from studio.evals.runner import run_tests
from studio.evals.saving import preview_case, save_case
from tests.support.harness import echo, task
from tests.support.provider import call

EVALS = "AI/Agents/main/Evals"
FLOWS = '''
from rules import limit

def pay(amount: int, customer: str, note: str = "") -> dict:
    """Pay the customer."""
    _log(f"paid {amount}")
    return {"paid": amount}

def Guard(arguments):
    _log("guard")
    return "BLOCK" if arguments["amount"] > limit() else "ALLOW"

def Other(): ...
'''


class Suite:
    """The harness's project, used through its tests."""

    def __init__(self, harness):
        self.harness = harness
        self.root = harness.root
        self.folder = harness.root / EVALS
        self.recording = self.folder / "one.recording.json"

    def case(self, text, name="one"):
        self.harness.write(f"=== {EVALS}/{name}.yaml\n{dedent(text).lstrip()}")

    def edit(self, path, old, new):
        text = (self.root / path).read_text("utf-8")
        assert old in text
        (self.root / path).write_text(text.replace(old, new), "utf-8")

    async def run(self, text=None, **options):
        if text:
            self.case(text)
        (result,) = await run_tests(self.root, **options)
        return result

    async def passes(self, text=None, **options):
        result = await self.run(text, **options)
        assert (result.status, result.failures) == ("passed", [])
        return result

    async def record(self, text=None):
        assert (await self.passes(text, record=True)).recorded
        return await self.replays()

    async def replays(self):
        """It passes with no model, no hook and no flow."""
        before = len(self.harness.provider.requests), self.harness.log
        result = await self.passes()
        assert not result.live
        assert before == (len(self.harness.provider.requests), self.harness.log)
        return result

    async def save(self, done):
        await self.harness.runtime.tasks.idle()  # or the chat's own task might ask the model during the replay
        preview = await preview_case(self.root, done.trace_id, "one")
        save_case(self.root, preview)
        await self.replays()
        return preview


@pytest.fixture
def suite(harness):
    harness.agents(main="")
    return Suite(harness)


@pytest.fixture
def shop(suite):
    """`main` has `clerk` pay 50, behind a guard."""
    harness = suite.harness
    harness.agents(main="inputs: [customer]", main__clerk="tools: [pay: {before: Guard}]", main__idle="")
    harness.flows(FLOWS)
    harness.write("=== Flows/rules.py\nfrom deep.base import MOST\nclass limit:\n    def __new__(cls): return MOST\n")
    harness.write("=== Flows/deep/base.py\nMOST = 100\n")
    harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=50, note="Thank you"), echo])
    suite.head = "inputs: {customer: C1}\nmessage: Pay me\n"
    suite.mocked = suite.head + "mocks: [pay: {returns: {paid: 50}}]\n"
    return suite
