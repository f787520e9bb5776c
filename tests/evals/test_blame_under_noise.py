"""The search for a cause, when reruns pass and fail by chance too."""

import random
from statistics import mean

import pytest

from studio.evals.blame.evidence import TurningPoint, is_proof
from tests.support.planted_faults import KINDS, blame_planted


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
async def test_a_planted_fault_is_named_with_its_line(tmp_path, seed, kind):
    outcome = await blame_planted(tmp_path, seed, kind, size=2)
    assert (outcome.verdict, outcome.names_the_line) == ("right", True), outcome.reason


def search(size, dice):
    """Give whether a noisy search is right, and its number of reruns."""
    truth = dice.randint(1, size)
    point = TurningPoint(size)
    reruns = 0
    while (found := point.found()) is None:
        count = point.next_count()
        point.add(count, dice.random() < (0.85 if count >= truth else 0.1))
        reruns += 1
    return found == truth, reruns


def test_reruns_grow_as_the_logarithm_of_the_steps():
    dice = random.Random(1)
    few, many = ([search(size, dice) for _ in range(30)] for size in (16, 256))
    assert sum(is_right for is_right, _ in few + many) >= 59
    assert mean(reruns for _, reruns in many) < 2 * mean(reruns for _, reruns in few)


def test_a_few_failures_in_a_row_by_chance_make_no_turning_point():
    dice = random.Random(2)
    steps_named = 0
    for _ in range(40):
        point = TurningPoint(20)
        for is_hit in (False, True, False, True, False):
            point.add(0, is_hit)
        for _ in range(90):
            count = point.next_count()
            point.add(count, dice.random() < 0.85 + 0.15 * count / 20)
            if point.found() is not None:
                break
        steps_named += bool(point.found())
    assert steps_named <= 2


@pytest.mark.parametrize(
    ("passes", "without", "of", "proves"),
    [(3, 0, 3, True), (2, 0, 3, False), (8, 2, 10, True), (7, 3, 10, False), (10, 7, 10, False), (40, 0, 100, False)],
)
def test_a_gap_is_a_proof_only_if_chance_does_not_explain_it_and_most_reruns_pass(passes, without, of, proves):
    assert is_proof(passes, without, of) == proves
