"""Takes the nearest name."""

from collections.abc import Iterable, Iterator

from studio.checks.fix import Fix
from studio.checks.fixes.spot import Spot
from studio.edits.values import replace_scalars
from studio.project.problems import fold, nearest
from studio.project.yaml_tree import Scalar

_SHORTEST_SLIP = 5  # in a shorter word, one letter makes another word


def respellings(spot: Spot, word: Scalar, name: str, names: Iterable[str], taken: Iterable[str] = ()) -> Iterator[Fix]:
    """Replaces `name`, which is all or part of the word. A name that is `taken` would then be there twice."""
    names, taken = list(names), set(taken)
    meant = [other for other in names if fold(other) == fold(name)]
    meant = meant or [other for other in names if _is_slip(fold(name), fold(other))]
    longer = [other for other in names if len(name) > 3 and fold(other).startswith(fold(name))]
    for other in list(dict.fromkeys(meant or [*nearest(name, names, 2), *sorted(longer, key=len)]))[:2]:
        if other not in taken:
            yield respelling(spot, word, name, other, meant == [other])


def respelling(spot: Spot, word: Scalar, name: str, other: str, unambiguous: bool) -> Fix:
    """Changes the word where it is written, so that one in an anchor is mended for all its uses."""
    value = word.value.strip()
    at = value.rindex(name) if value.endswith(name) else value.index(name, value.find("__") + 1)
    new = value[:at] + other + value[at + len(name) :]
    return spot.fix(f"Change to {other}", lambda text: replace_scalars(text, {word.start: new}, spot.path), unambiguous)


def _is_slip(written: str, meant: str) -> bool:
    """One letter missing or extra, or two swapped.

    Another letter, a digit, a first letter or a plural can name another thing: `getLimit` and `setLimit`,
    `pay` and `pay2`, `encode` and `recode`, `closeCard` and `closeCards`.
    """
    same = next((at for at, sign in enumerate(written) if sign != meant[at : at + 1]), len(written))
    short, long = sorted((written[same:], meant[same:]), key=len)
    if len(meant) < _SHORTEST_SLIP or not same or long == "s" or not long[:1].isalpha():
        return False
    return short == long[1:] or (len(short) == len(long) and short == long[1::-1] + long[2:])
