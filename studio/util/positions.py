"""Lines and columns of offsets in a text."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    """Give the line and the column of an offset, both counted from 1."""
    offset = min(offset, len(text))
    if offset < 4096:  # counting is quicker than a table of lines, until a long file has many Problems
        return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    starts = line_starts(text)
    line = bisect_right(starts, offset)
    return line, offset - starts[line - 1] + 1


@lru_cache(maxsize=8)
def line_starts(text: str) -> tuple[int, ...]:
    """Give the offset at which each line starts."""
    return 0, *accumulate(len(line) + 1 for line in text.split("\n")[:-1])


def line_end(text: str, offset: int) -> int:
    """Give the offset at which the line that holds `offset` ends, before its line feed."""
    end = text.find("\n", offset)
    return len(text) if end < 0 else end
