"""What passes and failures say, when any rerun may go either way by chance."""

from itertools import accumulate
from math import comb, exp, lgamma

_CERTAIN = 0.995  # how likely a turning point must be before the search ends
_SIGNIFICANCE = 0.05


class TurningPoint:
    """A binary search that bears with wrong answers.

    A rerun keeps the results of the first `count` of `size` steps. Below some count, reruns turn out as wanted at one
    rate, and from that count on at a higher one. Neither rate is known. This weighs each count by all reruns so far,
    and asks next where that halves the doubt, so the reruns grow as the logarithm of `size`.
    """

    def __init__(self, size: int) -> None:
        self._hits = [0] * (size + 1)  # by count
        self._misses = [0] * (size + 1)

    def add(self, count: int, is_hit: bool) -> None:
        (self._hits if is_hit else self._misses)[count] += 1

    def found(self) -> int | None:
        """Give the count at which the rate rises, once that is all but certain."""
        return next((count for count, chance in enumerate(self._chances(), 1) if chance >= _CERTAIN), None)

    def next_count(self) -> int:
        """Give the count whose rerun tells the most."""
        up_to = list(accumulate(self._chances()))[:-1]
        return min(range(len(up_to)), key=lambda index: abs(up_to[index] - 0.5)) + 1

    def _chances(self) -> list[float]:
        """Give the probability of each count from 1 on."""
        hits, misses = sum(self._hits), sum(self._misses)
        below = list(zip(accumulate(self._hits), accumulate(self._misses), strict=True))[:-1]
        # Beforehand, the first rate is taken to lean toward 0 and the second toward 1.
        logs = [
            _log_beta(hits_below + 1, misses_below + 2) + _log_beta(hits - hits_below + 2, misses - misses_below + 1)
            for hits_below, misses_below in below
        ]
        highest = max(logs)
        weights = [exp(log - highest) for log in logs]
        total = sum(weights)
        return [weight / total for weight in weights]


def _log_beta(first: int, second: int) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)


def is_proof(passes: int, passes_without: int, of: int) -> bool:
    """Whether most reruns pass with the swap, and chance does not explain the gap (Fisher's exact test, one-sided)."""
    total = passes + passes_without
    as_uneven = sum(comb(of, count) * comb(of, total - count) for count in range(passes, min(of, total) + 1))
    return passes * 2 > of and as_uneven / comb(2 * of, total) <= _SIGNIFICANCE
