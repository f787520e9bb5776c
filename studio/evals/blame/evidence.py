"""What passes and failures say, when any rerun may go either way by chance."""

from itertools import accumulate
from math import comb

_CERTAIN = 0.995  # how likely a turning point must be before the search ends
_SIGNIFICANCE = 0.05
# The pairs of rates that are thought possible, before a turning point and from it on.
_RATES = [
    (low, high)
    for low in (0.03, 0.1, 0.2, 0.35, 0.5, 0.65)
    for high in (0.55, 0.7, 0.8, 0.9, 0.97)
    if high - low > 0.25
]
_STEADY_RATES = (0.7, 0.8, 0.9)  # where there is no turning point
_STEADY_BEFOREHAND = 0.3  # how likely that is thought to be


class TurningPoint:
    """A binary search that bears with wrong answers.

    A rerun keeps the results of the first `count` of `size` steps. Below some count, reruns turn out as wanted at one
    rate, and from that count on at a higher one. Neither rate is known. This weighs each count by all reruns so far,
    and asks next where that halves the doubt, so the reruns grow as the logarithm of `size`.

    The count 0 stands for no turning point: reruns mostly turn out as wanted, whatever they keep.
    """

    def __init__(self, size: int) -> None:
        # For each pair of rates, the probability that it holds and the turning point is 0, 1 and so on.
        each = (1 - _STEADY_BEFOREHAND) / (size * len(_RATES))
        self._weights = {rates: [0.0] + [each] * size for rates in _RATES}
        for rate in _STEADY_RATES:
            self._weights[rate, rate] = [_STEADY_BEFOREHAND / len(_STEADY_RATES)] + [0.0] * size

    def add(self, count: int, is_hit: bool) -> None:
        """Learn from one rerun, by Bayes' rule."""
        for (low, high), weights in self._weights.items():
            reached, not_reached = (high, low) if is_hit else (1 - high, 1 - low)
            weights[: count + 1] = [weight * reached for weight in weights[: count + 1]]
            weights[count + 1 :] = [weight * not_reached for weight in weights[count + 1 :]]
        total = sum(map(sum, self._weights.values()))
        for weights in self._weights.values():
            weights[:] = [weight / total for weight in weights]

    def found(self) -> int | None:
        """Give the count at which the rate rises, once that is all but certain."""
        return next((count for count, chance in enumerate(self._chances()) if chance >= _CERTAIN), None)

    def next_count(self) -> int:
        """Give the count whose rerun tells the most."""
        up_to = list(accumulate(self._chances()))[:-1]
        return min(range(len(up_to)), key=lambda index: abs(up_to[index] - 0.5))

    def _chances(self) -> list[float]:
        """Give the probability of each count."""
        return [sum(weights) for weights in zip(*self._weights.values(), strict=True)]


def is_proof(passes: int, passes_without: int, of: int) -> bool:
    """Whether most reruns pass with the swap, and chance does not explain the gap (Fisher's exact test, one-sided)."""
    total = passes + passes_without
    as_uneven = sum(comb(of, count) * comb(of, total - count) for count in range(passes, min(of, total) + 1))
    return passes * 2 > of and as_uneven / comb(2 * of, total) <= _SIGNIFICANCE
