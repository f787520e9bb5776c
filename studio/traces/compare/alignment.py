"""Pairs the steps of two runs by what they are, wherever they stand.

Each step has several keys, the strictest first: say its name with its arguments, and then its name alone. Steps are
paired on the strictest key before a looser one is tried.

    left           right          result
    search(a)      search(a)      paired on the strict key
    fetch(1)       fetch(2)       paired on the loose key: both stand after search(a)
    log()                         only on the left
    save()         save()         paired on the strict key

The *anchors* are the largest set of pairs that have the same order on both sides. Any other pair has moved.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import accumulate

MatchKeys = tuple[Hashable, ...]  # what a step must share with its partner, the strictest key first
Match = tuple[int | None, int | None, bool]  # its index on each side, and whether it moved
_Partners = dict[int, int]  # the left index for each right index that is paired


def align(left: Sequence[MatchKeys], right: Sequence[MatchKeys]) -> list[Match]:
    """List every step once, in the order of the right side. Those that only the left has stay near their old place."""
    if len(left) == len(right) and all(a[0] == b[0] for a, b in zip(left, right, strict=True)):
        return [(index, index, False) for index in range(len(left))]
    partners = _find_partners(left, right)
    anchors = _anchors(partners)
    paired_left = set(partners.values())
    removed = deque(index for index in range(len(left)) if index not in paired_left)
    anchors_ahead = deque(sorted(partners[index] for index in anchors))

    matches: list[Match] = []
    for index in range(len(right)):
        while removed and (not anchors_ahead or removed[0] < anchors_ahead[0]):
            matches.append((removed.popleft(), None, False))
        if index in anchors:
            anchors_ahead.popleft()
        moved = index in partners and index not in anchors
        matches.append((partners.get(index), index, moved))
    return matches + [(index, None, False) for index in removed]


def _find_partners(left: Sequence[MatchKeys], right: Sequence[MatchKeys]) -> _Partners:
    """Try each key in turn. The loosest one pairs only steps that stand between the same anchors."""
    partners = _common_ends(left, right)
    key_count = len((left or right)[0])
    for level in range(key_count):
        _pair(left, right, partners, level, anywhere=False)
        if level < key_count - 1:
            _pair(left, right, partners, level, anywhere=True)
    return partners


def _common_ends(left: Sequence[MatchKeys], right: Sequence[MatchKeys]) -> _Partners:
    """Pair the identical steps with which both sides start and end."""
    partners: _Partners = {}
    shorter = min(len(left), len(right))
    for index in range(shorter):
        if left[index][0] != right[index][0]:
            break
        partners[index] = index
    for back in range(1, shorter - len(partners) + 1):
        if left[-back][0] != right[-back][0]:
            break
        partners[len(right) - back] = len(left) - back
    return partners


def _pair(
    left: Sequence[MatchKeys], right: Sequence[MatchKeys], partners: _Partners, level: int, anywhere: bool
) -> None:
    """Add to `partners` the unpaired steps that share the key at `level` and, unless `anywhere`, their section."""
    anchors = set() if anywhere else _anchors(partners)
    left_sections = _sections(len(left), {partners[index] for index in anchors})
    right_sections = _sections(len(right), anchors)
    paired_left = set(partners.values())
    unpaired: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, keys in enumerate(left):
        if index not in paired_left:
            unpaired[left_sections[index], keys[level]].append(index)
    for index, keys in enumerate(right):
        if index in partners:
            continue
        candidates = unpaired.get((right_sections[index], keys[level]))
        if candidates:
            partners[index] = candidates.popleft()


def _sections(count: int, anchors: set[int]) -> list[int]:
    """Number the sections between anchors. Five steps with anchors at 1 and 3 give `0 1 1 2 2`."""
    return list(accumulate(int(index in anchors) for index in range(count)))


def _anchors(partners: _Partners) -> set[int]:
    """Find the right indexes of the most pairs that do not cross, as a longest increasing subsequence.

    For `{0: 2, 1: 0, 2: 1}` they are 1 and 2, so the pair at 0 is the one that moved.
    """
    chain_ends: list[int] = []  # for each length, the last pair of the best chain of that length
    previous: dict[int, int | None] = {}
    for index in sorted(partners):
        length = bisect_left(chain_ends, partners[index], key=partners.__getitem__)
        previous[index] = chain_ends[length - 1] if length else None
        chain_ends[length : length + 1] = [index]
    anchors = set()
    last = chain_ends[-1] if chain_ends else None
    while last is not None:
        anchors.add(last)
        last = previous[last]
    return anchors
