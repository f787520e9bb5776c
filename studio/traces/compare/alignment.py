"""Pairing the steps of two runs by what they are, not by where they stand."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import accumulate

MatchKeys = tuple[Hashable, ...]  # what a step must share with its partner: the strictest test first
Match = tuple[int | None, int | None, bool]  # its index on each side, and whether it moved


def align(left: Sequence[MatchKeys], right: Sequence[MatchKeys]) -> list[Match]:
    """Every step once, in the order of the right side, with those that only the left has near their old place.

    The last test pairs only steps that stand between the same neighbours.
    """
    if len(left) == len(right) and all(a[0] == b[0] for a, b in zip(left, right, strict=True)):
        return [(index, index, False) for index in range(len(left))]
    partners = _common_ends(left, right)  # right to left
    tests = len((left or right)[0])
    for test in range(tests):
        _pair(left, right, partners, test, anywhere=False)
        if test < tests - 1:
            _pair(left, right, partners, test, anywhere=True)
    steady, taken = _in_order(partners), set(partners.values())
    matches: list[Match] = []
    lost = deque(index for index in range(len(left)) if index not in taken)
    upcoming = deque(sorted(partners[index] for index in steady))
    for index in range(len(right)):
        while lost and (not upcoming or lost[0] < upcoming[0]):
            matches.append((lost.popleft(), None, False))
        if index in steady:
            upcoming.popleft()
        matches.append((partners.get(index), index, index in partners and index not in steady))
    return matches + [(index, None, False) for index in lost]


def _common_ends(left: Sequence[MatchKeys], right: Sequence[MatchKeys]) -> dict[int, int]:
    partners: dict[int, int] = {}
    shorter = min(len(left), len(right))
    while (index := len(partners)) < shorter and left[index][0] == right[index][0]:
        partners[index] = index
    for back in range(1, shorter - len(partners) + 1):
        if left[-back][0] != right[-back][0]:
            break
        partners[len(right) - back] = len(left) - back
    return partners


def _pair(
    left: Sequence[MatchKeys], right: Sequence[MatchKeys], partners: dict[int, int], test: int, anywhere: bool
) -> None:
    steady = set() if anywhere else _in_order(partners)
    left_gaps, right_gaps = _gaps(len(left), {partners[index] for index in steady}), _gaps(len(right), steady)
    taken = set(partners.values())
    free: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, likeness in enumerate(left):
        if index not in taken:
            free[left_gaps[index], likeness[test]].append(index)
    for index, likeness in enumerate(right):
        if index not in partners and (candidates := free.get((right_gaps[index], likeness[test]))):
            partners[index] = candidates.popleft()


def _gaps(count: int, anchors: set[int]) -> list[int]:
    return list(accumulate(int(index in anchors) for index in range(count)))


def _in_order(partners: dict[int, int]) -> set[int]:
    """The right indexes of the most pairs that do not cross: a longest increasing subsequence."""
    ends: list[int] = []
    before: dict[int, int | None] = {}
    for index in sorted(partners):
        length = bisect_left(ends, partners[index], key=partners.__getitem__)
        before[index] = ends[length - 1] if length else None
        ends[length : length + 1] = [index]
    steady, last = set(), ends[-1] if ends else None
    while last is not None:
        steady.add(last)
        last = before[last]
    return steady
