"""Short pieces of text for people."""

WIDTH = 120


def one_line(text: str, width: int = WIDTH) -> str:
    """Put a text on one line of at most `width` characters, which ends in `…` if it was shortened."""
    start = text[: width * 4]  # enough for a line, however long the text is
    line = " ".join(start.split())
    if len(line) <= width and len(start) == len(text):
        return line
    return f"{line[: width - 1]}…"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 test` and `1,200 tests`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: list[str]) -> str:
    """List the first five names, and say how many more there are."""
    shown = ", ".join(names[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown
