import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.core.usage import Usage
from studio.traces.compare.alignment import align
from studio.traces.compare.comparison import Comparison
from studio.traces.compare.texts import text_difference
from tests.support.harness import task
from tests.support.provider import call
from tests.support.synthetic import START, write_chat


@pytest.fixture
def compare(harness):
    harness.flows('def look(item: str) -> str:\n    """Look."""\n    return os.environ.get("FOUND", item)')
    harness.agents(main="tools: [look]", main__loans="tools: [look]", main__cards="")

    async def compare(left, right, between=lambda: None, **others):
        harness.respond(main=left, **others)
        first = await harness.run()
        between()
        harness.respond(main=right, **others)
        return Comparison(harness.journal, first.trace_id, (await harness.run()).trace_id)

    return compare


def look(item):
    return call("look", item=item)


def states(comparison, *kinds):
    return [f"{pair.span.name} {pair.state}" for pair in comparison.pairs if pair.span.kind in kinds]


def changed(lines):
    return [line.mark + line.text for line in lines if line.mark in "+-"]


async def test_equal_turns_are_the_same_whatever_ids_the_provider_gave(compare):
    replies = [[look("a"), task("loans")], "Done"]
    comparison = await compare(replies, replies, loans=[look("b"), "Fine"])
    assert comparison.first_divergence is None
    assert {pair.state for pair in comparison.pairs} == {"same"}


async def test_the_steps_after_an_inserted_one_keep_their_partners(compare):
    comparison = await compare([look("a"), look("b"), "Done"], [look("a"), look("x"), look("b"), "Done"])
    assert states(comparison, "tool") == ["look same", "look added", "look same"]
    assert states(comparison, "model") == ["model same", "model added", "model changed", "model changed"]
    assert comparison.first_divergence.right.id.endswith(".m2")
    assert comparison.change().tokens == 15
    assert comparison.change().cost == 0.02
    added = ["+Assistant:", '+→ look {"item":"x"}', "+Tool:", "+x"]
    assert sorted(changed(comparison.differences(comparison.pairs[-1])["input"])) == sorted(added)


async def test_reordered_hand_offs_keep_their_subtrees(compare):
    loans = task("loans")
    cards = task("cards")
    comparison = await compare([[loans, cards], "Done"], [[cards, loans], "Done"], loans="L", cards="C")
    assert states(comparison, "agent") == ["main same", "cards same", "loans same"]
    assert sorted(states(comparison, "tool")) == ["task moved", "task same"]


async def test_the_first_divergence_is_the_cause_and_not_what_it_changed(compare, monkeypatch):
    replies = [task("loans"), lambda request: request.results[-1]]
    loans = [look("a"), lambda request: request.results[-1]]
    comparison = await compare(replies, replies, lambda: monkeypatch.setenv("FOUND", "other"), loans=loans)
    first = comparison.first_divergence
    assert first.span.name == "look"
    assert first.differs == ("output",)
    assert comparison.pairs[0].differs == ("output",)
    assert changed(comparison.differences(first)["output"]) == ["-a", "+other"]


async def test_an_edited_prompt_shows_in_the_request(compare, harness):
    path = harness.root / "AI/Agents/main/agent.yaml"
    comparison = await compare(
        "Hi", "Hi", lambda: path.write_text(path.read_text().replace("prompt: main", "prompt: main too"))
    )
    assert changed(comparison.differences(comparison.first_divergence)["input"]) == ["-main", "+main too"]


def test_the_change_in_cost_is_unknown_when_one_side_has_no_price(journal):
    left = write_chat(journal)
    right = write_chat(journal, usage=Usage(1, 1, None), calls=[("rate", "done")])
    change = Comparison(journal, left.id, right.id).change()
    assert change.seconds == 2
    assert change.tokens == (-11)
    assert change.cost is None


@given(*[st.lists(st.tuples(st.integers(0, 3), st.sampled_from("ab")), max_size=9)] * 2)
def test_every_step_is_aligned_once(left, right):
    matches = align(*([(step, step[1], step[1]) for step in side] for side in (left, right)))
    assert sorted(a for a, _, _ in matches if a is not None) == list(range(len(left)))
    assert [b for _, b, _ in matches if b is not None] == list(range(len(right)))
    pairs = [(a, b, moved) for a, b, moved in matches if None not in (a, b)]
    assert all(left[a][1] == right[b][1] for a, b, _ in pairs)
    assert (unmoved := [a for a, _, moved in pairs if not moved]) == sorted(unmoved)


def test_a_long_text_shows_only_what_differs():
    lines = [str(number) for number in range(10_000)]
    difference = text_difference(lines, [*lines[:5000], "new", *lines[5001:]])
    assert "".join(line.mark for line in difference) == "…  -+  …"


def delayed(journal, turn, after, seconds, reused=False):
    """As if the turn had stood still for a while."""
    steps = list(journal.steps(turn.id).values())
    for span in (step.span for step in steps):
        span.reused = reused and span.ended <= START + after
        if span.started >= START + after:
            span.started += seconds
        if span.ended > START + after:
            span.ended += seconds
    journal.put_steps(steps)
    return turn.id


def test_pauses_and_waits_are_not_compared(journal):
    calls = [("rate", "done"), ("fee", "done")]
    paused = delayed(journal, write_chat(journal, calls=calls), 1, 60)
    comparison = Comparison(journal, paused, write_chat(journal, calls=calls).id)
    assert comparison.seconds(comparison.pairs[0].left) == 3
    assert comparison.change().seconds == 0
    asked = write_chat(journal, calls=[("ask_user", "done")])
    assert Comparison(journal, write_chat(journal).id, asked.id).change().seconds == 1


def test_a_fork_counts_its_kept_steps_as_they_first_ran(journal):
    original, fork = (write_chat(journal, calls=[("rate", "done"), ("fee", "done")]) for _ in range(2))
    comparison = Comparison(journal, original.id, delayed(journal, fork, 2, 60, reused=True))
    assert comparison.seconds(comparison.pairs[0].right) == 3
    assert comparison.change().seconds == 0
    assert "Kept steps" in comparison.basis


def test_a_rerun_of_one_of_two_parallel_steps_is_not_called_slower(journal):
    original, fork = (write_chat(journal, calls=[("rate", "done"), ("fee", "done")]) for _ in range(2))
    for turn, fee_started in ((original, START), (fork, START + 9)):
        steps = {step.span.name: step for step in journal.steps(turn.id).values()}
        rate = steps["rate"].span
        fee = steps["fee"].span
        rate.started = START
        rate.ended = START + 9
        rate.reused = turn is fork
        fee.started = fee_started
        fee.ended = fee_started + 9
        journal.put_steps(steps.values())
    for comparison in (Comparison(journal, original.id, fork.id), Comparison(journal, fork.id, original.id)):
        assert comparison.change().seconds is None
        assert [comparison.change(pair).seconds for pair in comparison.pairs if pair.span.kind == "tool"] == [0, 0]
        assert "unknown" in comparison.basis


def test_a_tool_s_inputs_are_shown_among_its_arguments(journal):
    turns = [write_chat(journal, calls=[("rate", "done")]) for _ in range(2)]
    for turn, member in zip(turns, "ab", strict=True):
        (step,) = [step for step in journal.steps(turn.id).values() if step.span.name == "rate"]
        step.input = {"weeks": 1}
        step.inputs = {"member": member}
        journal.put_steps([step])
    comparison = Comparison(journal, turns[0].id, turns[1].id)
    lines = [line.text.strip() for line in comparison.differences(comparison.first_divergence)["input"]]
    assert lines == ["{", '"member": "a",', '"member": "b",', '"weeks": 1', "}"]
