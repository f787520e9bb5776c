"""Circles in a graph of names."""

from collections.abc import Callable, Iterable, Iterator

_SHOWN = 6


def cycles(starts: Iterable[str], after: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """One circle for each edge that closes one. Its first name is also its last."""
    done: set[str] = set()
    for start in starts:
        path, places, waiting = [start], {start: 0}, [] if start in done else [iter(after(start))]
        while waiting:
            name = next(waiting[-1], None)
            if name is None:
                waiting.pop()
                done.add(path[-1])
                del places[path.pop()]
            elif name in places:
                yield [*path[places[name] :], name]
            elif name not in done:
                places[name] = len(path)
                path.append(name)
                waiting.append(iter(after(name)))


def drawn(names: list[str]) -> str:
    return " → ".join(names if len(names) <= _SHOWN else [*names[:3], "…", *names[-2:]])
