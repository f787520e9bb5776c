"""`kill -9` at random points of a nested run with side effects. STUDIO_TEST_KILLS sets how many."""

import os
import random
import subprocess
import sys
from collections import Counter

from studio.traces.statistics import statistics
from studio.traces.tree import SpanTree
from tests.support.harness import echo, task
from tests.support.processes import KILL_STUDIO
from tests.support.provider import call

KILLS = int(os.environ.get("STUDIO_TEST_KILLS", "10"))
FLOWS = '''
    def pay(to: str) -> str:
        """Pay."""
        _log(to)
        return f"paid {to}"

    def Guard(): pass
'''


def pay(suffix):
    return lambda request: call("pay", to=f"{request.goal}-{suffix}")


def tasks(agent):
    return lambda request: [task(agent, f"{request.goal}-{agent}{number}") for number in range(2)]


async def test_a_crash_is_a_failure_everywhere_and_its_call_has_no_time(harness):
    harness.flows(f"def die():\n    {KILL_STUDIO}\n\ndef Sorry(): ...")
    harness.agents(main="tools: [die]\nhooks: {on_error: Sorry}")
    harness.respond(main=[call("die")])
    assert harness.cli("run", "main", "Go").returncode == -9
    (turn,) = harness.journal.recover()
    tree = SpanTree(harness.journal.spans(turn.id))
    ends = {span.name: (span.status, tree.is_timed(span)) for span in tree.spans.values()}
    assert ends == {"main": ("interrupted", True), "model": ("done", True), "die": ("interrupted", False)}
    assert turn.status == "failed"
    assert statistics(harness.journal).total.failures == 1
    assert harness.cli("replay", turn.id).returncode == 0


async def test_after_a_kill_at_any_point_the_chat_goes_on_and_knows_every_payment(harness):
    keys = "tools: [{pay: {before: Guard}}]"
    harness.flows(FLOWS)
    harness.agents(main=keys, main__card=keys, main__card__deep=keys)
    working = {
        "main": [pay("first"), tasks("card"), pay("last"), "Done"],
        "card": [pay("a"), tasks("deep"), echo],
        "deep": [pay("a"), pay("b"), echo],
    }
    harness.respond(**working)
    harness.shared = True
    await harness.run("whole")
    events = len(harness.events)
    chance = random.Random(7)
    crashes = 0
    for number in range(KILLS):
        harness.respond(**working | {"main": "Hello"})
        chat = await harness.run()
        harness.respond(**working)
        words = ["run", harness.root, "main", f"k{number}", "--chat", chat.chat_id, "--events"]
        with subprocess.Popen([sys.executable, "-m", "studio", *words], stdout=subprocess.PIPE) as process:
            for _ in range(chance.randrange(1, events)):
                process.stdout.readline()
            process.kill()
        crashed = bool(harness.journal.recover())
        crashes += crashed
        harness.respond(**working | {"main": "Going on"})
        assert (await harness.run("And now?", after=chat)).answer == "Going on"
        asked = [request for request in harness.requests("main") if request.goal.endswith("And now?")]
        sent = str(asked[-1].messages)
        paid = [to for to in harness.log if to.startswith(f"k{number}-")]
        assert not crashed or all(f'pay({{"to":"{to}"}})' in sent for to in paid)
        assert all(
            span.ended for turn in harness.journal.turns(chat.chat_id) for span in harness.journal.spans(turn.id)
        )
    assert crashes
    assert max(Counter(harness.log).values()) == 1
