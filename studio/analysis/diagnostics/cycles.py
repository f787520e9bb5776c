"""Finds cycles in a graph of names."""

from collections.abc import Callable, Iterable, Iterator

_MAX_SHOWN = 6


def find_cycles(starts: Iterable[str], successors: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """Give one cycle for each edge that closes one. A cycle's first name is also its last.

    With the edges a → b, b → c and c → b, a depth-first search from `a` has the path a, b, c when it meets `b` again,
    and gives `[b, c, b]`. The search keeps its own stack, because a chain may be deeper than Python's.
    """
    finished: set[str] = set()
    for start in starts:
        if start in finished:
            continue
        path = [start]
        index_in_path = {start: 0}
        stack = [iter(successors(start))]
        while stack:
            name = next(stack[-1], None)
            if name is None:
                stack.pop()
                last = path.pop()
                finished.add(last)
                del index_in_path[last]
            elif name in index_in_path:
                yield [*path[index_in_path[name] :], name]
            elif name not in finished:
                index_in_path[name] = len(path)
                path.append(name)
                stack.append(iter(successors(name)))


def format_cycle(names: list[str]) -> str:
    """Join the names with arrows, and leave out the middle of a long cycle."""
    if len(names) > _MAX_SHOWN:
        names = [*names[:3], "…", *names[-2:]]
    return " → ".join(names)
