import json
import random

import pytest

from tests.support.harness import echo
from tests.support.provider import call

CLERK = "AI/Agents/main/Subagents/clerk.yaml"
CASE = "AI/Agents/main/Evals/one.yaml"
FLOWS = "Flows/flows.py"
STALE = [
    (CLERK, "system_prompt: clerk", "system_prompt: clerk of works", "\n-clerk\n+clerk of works"),
    (CLERK, "About clerk", "Pays", "+- clerk: Pays"),
    (FLOWS, "Pay the customer.", "Pay up.", "Pay up."),
    (FLOWS, "amount: int", "amount: float", "differs in its tools"),
    (CLERK, "{before: Guard}", "{}", "leaves out the before hook Guard"),
    (CLERK, "Guard", "Other", "+Flows/flows.py:Other"),
    (CLERK, "Guard", "Guard, approve: true", "takes a step here"),
    (CLERK, "Guard", "Guard, after: Other", "takes a step here"),
    (CLERK, "tools:", "settings: {max_tool_result_chars: 3}\ntools:", "differs in its messages"),
    (FLOWS, "> limit()", ">= limit()", "~ flows.py: Guard"),
    (FLOWS, "print(text", "print(text, 1", "~ flows.py: _log"),
    ("Flows/rules.py", "return MOST", "return MOST + 1", "~ rules.py: limit"),
    ("Flows/deep/base.py", "100", "100.0", "~ deep/base.py: MOST"),
    ("studio.yaml", "openai/main", "openai/other", "recorded on openai/main, and `default` now names openai/other"),
    (CASE, "Pay me", "Pay us", '+{"turns": [{"message": "Pay us"}]}'),
    (CASE, "C1", "C2", "C2"),
    (CASE, "paid: 50", "paid: 5", "The test has changed"),
    (CASE, "message:", "now: 2030-01-01\nmessage:", "2030-01-01T00:00:00+00:00"),
    (CASE, "message:", "answers: [approve]\nmessage:", "approve"),
]
FRESH = [
    ("studio.yaml", "input: 1000", "input: 7"),
    (CLERK, "tools:", "settings: {thinking: high}\ntools:"),
    (FLOWS, "def Guard(arguments):", '# Why\ndef Guard(\n    arguments,\n):\n    """Guards."""'),
    (FLOWS, '_log(f"paid {amount}")', "pass"),
    (FLOWS, "def Other(): ...", "import json\ndef Other(): return json"),
    ("Flows/rules.py", "\n", "\r\n"),
    (CLERK, "\n", "\r\n"),
    (CASE, "message: Pay me", "description: Mine\nexpect: {called: pay}\nmessage: 'Pay me'  # please"),
]


async def test_what_makes_a_case_stale_and_what_does_not(shop):
    await shop.record(shop.mocked)
    for path, old, new, *words in [*STALE, *FRESH]:
        before = (shop.root / path).read_bytes()
        shop.edit(path, old, new)
        result = await shop.run()
        assert result.status == ("stale" if words else "passed"), (new, result.failures)
        assert not words or words[0] in result.failures[0], new
        (shop.root / path).write_bytes(before)
    await shop.replays()


async def test_skills_and_references_are_read_afresh(suite):
    harness = suite.harness
    harness.agents(main="search_reference: true")
    skill, policy = "AI/Agents/main/Skills/tone.md", "AI/Agents/main/References/fees.md"
    harness.write(f"=== {skill}\n---\ndescription: Tone\n---\nBe kind.\n=== {policy}\nThe fee is 5.\n")
    harness.respond(main=[[call("read_skill", name="tone"), call("search_references", query="fee")], echo])
    for path, old, new in ((skill, "kind", "brief"), (policy, "is 5", "is 6")):
        await suite.record("message: Hi")
        suite.edit(path, old, new)
        result = await suite.run()
        assert result.status == "stale"
        assert new in result.failures[0]


async def test_a_colleagues_interfaces_and_context_window_change_nothing(suite):
    harness = suite.harness
    compaction = "compaction_threshold_fraction: 0.001, compaction_keep_recent_messages: 1"
    harness.agents(main=f"spawners: true\nsettings: {{{compaction}}}")
    spawn = call("spawn_subagent", task="Go", model_role="small", system_prompt="helper")
    harness.respond(main=[spawn, "Done"], helper="Helped " * 200, Summarise="Short")
    await suite.record("turns: [One, Two]")
    assert harness.requests("Summarise")
    harness.write("=== studio.local.yaml\nllm_interfaces: {default: {script: script.yaml}, mine: {model: openai/x}}")
    harness.write("=== script.yaml\nrules: [reply: Hi]")
    await suite.replays()


async def test_equal_runs_give_equal_bytes_that_name_no_machine(shop):
    shop.edit(FLOWS, 'return {"paid": amount}', 'print("noise"); open(os.path.abspath("gone.txt"))')
    await shop.record(shop.head + "real: pay")
    first = shop.recording.read_bytes()
    await shop.record()
    assert shop.recording.read_bytes() == first
    assert json.loads(first)["version"] == 2
    assert b"<project>" in first
    assert not any(text.encode() in first for text in (str(shop.root), "127.0.0.1", "noise"))
    shop.recording.write_bytes(b"\xef\xbb\xbf" + first.replace(b"\n", b"\r\n"))
    await shop.replays()


@pytest.mark.parametrize(
    ("text", "words"),
    [("<<<<<<< HEAD", "is damaged"), ('{"version": 3}', "newer"), ('{"version":1,"given":{},"turns":[]}', "damaged")],
)
async def test_a_recording_that_cannot_be_read_is_an_error_and_is_never_overwritten(suite, text, words):
    suite.case("message: Hi")
    suite.recording.write_text(text)
    result = await suite.run(record=True)
    assert result.status == "error"
    assert words in result.failures[0]
    assert suite.recording.read_text() == text


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        if key not in ("tools", "system"):
            yield from places_in(value[key])


async def test_no_damage_to_a_recording_raises(shop):
    await shop.record(shop.mocked + "expect: {called: pay, went_to: clerk}")
    text, chance = shop.recording.read_text(), random.Random(1)
    statuses = set()
    for _ in range(60):
        holder, key = chance.choice(list(places_in(recording := json.loads(text))))
        if chance.random() < 0.5:
            del holder[key]
        else:
            holder[key] = chance.choice([None, 1, "x", [], {}])
        shop.recording.write_text(json.dumps(recording))
        statuses.add((await shop.run()).status)
    assert {"error", "stale"} <= statuses


async def test_a_flow_that_cannot_be_imported_is_an_error_with_its_cause(shop):
    shop.edit(CLERK, "{before: Guard}", "{}")
    await shop.record(shop.mocked)
    shop.edit(FLOWS, "def Other", "1 / 0\ndef Other")
    result = await shop.run()
    assert result.status == "error"
    assert "ZeroDivisionError" in result.failures[0]
