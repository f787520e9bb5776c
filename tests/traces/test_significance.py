"""The verdict and the interval of an experiment, by exact values and by simulation."""

import random
from fractions import Fraction
from itertools import product

import pytest

from studio.traces.experiments import significance
from studio.traces.experiments.significance import LEVEL, pass_rate_interval, sign_flip_p_value

TRIALS = 1000


def passes(chance, repeats, rng):
    return sum(rng.random() < chance for _ in range(repeats))


def share_called_different(rows, repeats, chances_of_a_row):
    rng = random.Random(1)
    different = 0
    for _ in range(TRIALS):
        differences = []
        for _ in range(rows):
            one, other = chances_of_a_row(rng)
            differences.append(Fraction(passes(one, repeats, rng) - passes(other, repeats, rng), repeats))
        different += sign_flip_p_value(differences) <= LEVEL
    return different / TRIALS


@pytest.mark.parametrize(("rows", "repeats"), [(10, 1), (30, 1), (100, 1), (10, 5), (30, 3)])
def test_equal_variants_are_called_different_at_most_one_time_in_twenty(rows, repeats):
    assert share_called_different(rows, repeats, lambda rng: [rng.random()] * 2) <= LEVEL


def test_repeats_do_not_separate_variants_that_are_equally_good_at_different_rows():
    assert share_called_different(20, 10, lambda rng: (rng.random() < 0.7, rng.random() < 0.7)) <= LEVEL


def test_a_real_gain_is_found():
    assert share_called_different(100, 1, lambda rng: (0.85, 0.6)) > 0.9


def test_the_p_value_is_that_of_trying_every_choice_of_signs():
    rng = random.Random(2)
    for _ in range(20):
        differences = [Fraction(rng.randint(-2, 3), rng.choice([3, 4])) for _ in range(7)]
        sums = [abs(sum(map(Fraction.__mul__, differences, signs))) for signs in product((1, -1), repeat=7)]
        expected = sum(total >= abs(sum(differences)) for total in sums) / len(sums)
        assert sign_flip_p_value(differences) == pytest.approx(expected)


def test_the_approximation_for_many_rows_is_close_and_never_bolder(monkeypatch):
    differences = [
        Fraction(step, 3) for step, rows in {1: 120, -1: 100, 2: 60, -2: 50, 3: 20, -3: 10}.items() for _ in range(rows)
    ]
    exact = sign_flip_p_value(differences)
    monkeypatch.setattr(significance, "_MAX_EXACT_STEPS", 0)
    assert exact <= sign_flip_p_value(differences) < exact * 1.05


def test_the_interval_covers_the_true_rate_when_all_repeats_of_a_row_agree():
    rng = random.Random(3)
    intervals = [pass_rate_interval(10 * passes(0.7, 25, rng), [10] * 25) for _ in range(TRIALS)]
    assert sum(low <= 0.7 <= high for low, high in intervals) / TRIALS >= 0.94


def test_without_a_judged_run_the_interval_says_nothing():
    assert pass_rate_interval(0, [0, 0]) == (0, 1)
