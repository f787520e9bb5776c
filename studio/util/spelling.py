"""Finds the name that a mistyped one was meant to be."""

from collections.abc import Iterable, Sequence

_MIN_TYPO_LENGTH = 5  # in a shorter word, one letter makes another word
_MAX_COMPARED_LENGTH = 100


def nearest(name: str, candidates: Iterable[str], count: int = 1, cutoff: float = 0.7) -> list[str]:
    """Give the candidates that are most like `name`, best first. Case, `_` and `-` make no difference.

    The result is that of `difflib.get_close_matches`, which computes the slow `ratio` of every close candidate. Among
    a thousand like names, all are close. So this sorts them by `quick_ratio`, an upper bound, and stops early: once
    one name has a ratio of 0.9, no name with a bound of 0.8 can beat it.
    """
    from difflib import SequenceMatcher

    originals = {fold(candidate): candidate for candidate in candidates}
    wanted = fold(name[:_MAX_COMPARED_LENGTH])
    matcher = SequenceMatcher(b=wanted)
    bounds = []
    for candidate in originals:
        matcher.set_seq1(candidate)
        if matcher.real_quick_ratio() >= cutoff:
            bounds.append((matcher.quick_ratio(), candidate))

    best: list[tuple[float, str]] = []
    for bound, candidate in sorted(bounds, reverse=True):
        if bound < cutoff or (len(best) == count and (bound, candidate) < best[-1]):
            break
        matcher.set_seq1(candidate)
        best.append((matcher.ratio(), candidate))
        best = sorted(best, reverse=True)[:count]
    return [originals[candidate] for ratio, candidate in best if ratio >= cutoff]


def is_typo(written: str, meant: str) -> bool:
    """Whether `written` is `meant` with one letter missing or extra, or with two neighbours swapped.

    `refnd` and `reufnd` are typos of `refund`. Another letter, a digit, a first letter or a plural can name another
    thing, so these are not: `getLimit` and `setLimit`, `pay` and `pay2`, `encode` and `recode`, `card` and `cards`.
    """
    if abs(len(written) - len(meant)) > 1 or len(set(written).symmetric_difference(meant)) > 1:
        return False
    common = 0  # the length of their common start
    while common < min(len(written), len(meant)) and written[common] == meant[common]:
        common += 1
    if len(meant) < _MIN_TYPO_LENGTH or common == 0:
        return False
    shorter, longer = sorted((written[common:], meant[common:]), key=len)
    if longer == "s" or not longer[:1].isalpha():
        return False
    has_extra_letter = shorter == longer[1:]
    has_swapped_letters = shorter == longer[1::-1] + longer[2:]
    return has_extra_letter or has_swapped_letters


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Give a sentence that suggests the nearest candidate, to append to a message. It is empty if none is near."""
    return suggestion_sentence(nearest(name, candidates))


def suggestion_sentence(suggestions: Sequence[str]) -> str:
    return f" Did you mean {one_of(suggestions)}?" if suggestions else ""


def one_of(names: Sequence[str]) -> str:
    """Join names as in "`a`, `b` or `c`"."""
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} or {last}" if first else last


def fold(name: str) -> str:
    """Drop the differences of case, `_` and `-`."""
    return name.casefold().replace("_", "").replace("-", "")
