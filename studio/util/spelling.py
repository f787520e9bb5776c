"""Finding the name that a mistyped one was meant to be."""

from collections.abc import Callable, Iterable, Sequence

_SHORTEST_SLIP = 5  # in a shorter word, one letter makes another word


def nearest(name: str, candidates: Iterable[str], count: int = 1, cutoff: float = 0.7) -> list[str]:
    """The candidates that `name` may be a slip for, best first. Case, `_` and `-` make no difference."""
    from difflib import SequenceMatcher

    folded = {fold(candidate): candidate for candidate in candidates}
    matcher = SequenceMatcher(b=(name := fold(name[:100])))
    of_like_length = (one for one in folded if 2 * min(len(one), len(name)) >= cutoff * (len(one) + len(name)) - 1e-9)

    def score(candidate: str, ratio: Callable[[], float]) -> tuple[float, str]:
        matcher.set_seq1(candidate)
        return ratio(), candidate

    # `get_close_matches` takes the slow ratio of every candidate, and among a thousand like names all are close.
    best: list[tuple[float, str]] = []
    for bound in sorted((score(candidate, matcher.quick_ratio) for candidate in of_like_length), reverse=True):
        if bound[0] < cutoff or (len(best) == count and bound < best[-1]):
            break
        best = sorted([*best, score(bound[1], matcher.ratio)], reverse=True)[:count]
    return [folded[match] for ratio, match in best if ratio >= cutoff]


def is_slip(written: str, meant: str) -> bool:
    """One letter missing or extra, or two swapped.

    Another letter, a digit, a first letter or a plural can name another thing: `getLimit` and `setLimit`,
    `pay` and `pay2`, `encode` and `recode`, `closeCard` and `closeCards`.
    """
    if abs(len(written) - len(meant)) > 1 or len(set(written).symmetric_difference(meant)) > 1:
        return False
    same = next((at for at, sign in enumerate(written) if sign != meant[at : at + 1]), len(written))
    short, long = sorted((written[same:], meant[same:]), key=len)
    if len(meant) < _SHORTEST_SLIP or not same or long == "s" or not long[:1].isalpha():
        return False
    return short == long[1:] or (len(short) == len(long) and short == long[1::-1] + long[2:])


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    return "".join(f" Did you mean `{match}`?" for match in nearest(name, candidates))


def suggested(message: str) -> tuple[str, list[str]]:
    """The name that a message doubts, and what its "Did you mean" offers instead."""
    doubt, _, question = message.partition(" Did you mean ")
    return "".join(doubt.split("`")[1::2][-1:]), question.partition("`?")[0].split("`")[1::2]


def one_of(names: Sequence[str]) -> str:
    """As in "`a`, `b` or `c`"."""
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} or {last}" if first else last


def fold(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")
