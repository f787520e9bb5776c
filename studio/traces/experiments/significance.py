"""Whether two variants differ by more than chance, and how far a pass rate can be trusted.

The row is the unit of evidence. Repeats make a row's result more exact, and add no rows.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction
from statistics import NormalDist

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_MAX_EXACT_STEPS = 200_000


def sign_flip_p_value(differences: Iterable[Fraction]) -> float:
    """Give the two-sided p-value of a paired permutation test over each row's difference in pass share.

    If two variants are equal, each difference was as likely to have the other sign. The p-value is the share of all
    ways to choose the signs whose sum is at least as far from 0 as the real one. For six rows that were all fixed,
    that is 2 of 64. Without repeats this is McNemar's exact test.
    """
    changed = [difference for difference in differences if difference]
    scale = math.lcm(*{difference.denominator for difference in changed})
    steps = [difference.numerator * scale // difference.denominator for difference in changed]
    observed = abs(sum(steps))
    if not observed:
        return 1.0
    chances = {0: 1.0}  # of each sum
    work = 0
    for size, count in Counter(map(abs, steps)).items():
        work += len(chances) * (count + 1)
        if work > _MAX_EXACT_STEPS:
            return _normal_p_value(steps, observed)
        chances = _with_flips(chances, size, count)
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= observed))


def _with_flips(chances: dict[int, float], size: int, count: int) -> dict[int, float]:
    """Add `count` steps of that size, each with a random sign, to a distribution of sums."""
    combined: defaultdict[int, float] = defaultdict(float)
    log_of_all = math.lgamma(count + 1) - count * math.log(2)
    for ups in range(count + 1):
        weight = math.exp(log_of_all - math.lgamma(ups + 1) - math.lgamma(count - ups + 1))
        shift = size * (2 * ups - count)
        for total, chance in chances.items():
            combined[total + shift] += chance * weight
    return combined


def _normal_p_value(steps: list[int], observed: int) -> float:
    """Approximate the test where the sums are too many to list. They are then close to normal."""
    continuity = min(map(abs, steps))
    return min(1.0, 2 * NormalDist(0, math.hypot(*steps)).cdf(continuity - observed))


def pass_rate_interval(passed: int, runs_by_row: Iterable[int]) -> tuple[float, float]:
    """Give the 95% Wilson interval of a pass rate, as wide as if all repeats of a row had to agree."""
    runs = list(runs_by_row)
    total = sum(runs)
    if not total:
        return 0.0, 1.0
    rows = total**2 / sum(count**2 for count in runs)  # fewer than there are, if some have more runs than others
    rate = passed / total
    centre = rate + _Z**2 / (2 * rows)
    margin = _Z * math.sqrt(rate * (1 - rate) / rows + _Z**2 / (4 * rows**2))
    divisor = 1 + _Z**2 / rows
    low = 0.0 if passed == 0 else (centre - margin) / divisor
    high = 1.0 if passed == total else (centre + margin) / divisor
    return low, high
