"""Files as text. In memory a line ends in `\\n` and there is no BOM; saving puts back what the file had."""

import os
from bisect import bisect_left
from pathlib import Path

from msgspec import Struct

from studio.errors import StudioError
from studio.util.atomic import write_atomically
from studio.util.lazy import lazy_pattern

MAX_FILE_BYTES = 2_000_000
MAX_DATA_SET_BYTES = 20_000_000
MAX_RECORDING_BYTES = 50_000_000
DATA_ENDINGS = (".csv", ".tsv", ".jsonl")
_BOM = "\ufeff"
_LINE_END = lazy_pattern(r"\r\n|\r|\n")


class UnreadableText(StudioError):
    """The bytes are not text that a project may hold."""

    def __init__(self, message: str, code: str = "unreadable-file", before: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.before = before  # the text ahead of the first byte that is wrong


class TextStyle(Struct, frozen=True):
    """How a file marks its start and its line ends."""

    bom: bool = False
    newline: str = "\n"  # the commonest line end, which new lines get
    mixed: str | None = None  # the text as it was read, only where its line ends differ


class TextFile(Struct, frozen=True):
    """A file's text, and the style in which to save it again."""

    text: str
    style: TextStyle = TextStyle()


def read_text(path: str | Path) -> TextFile:
    """Read a UTF-8 file. Raises OSError, or UnreadableText with the cause."""
    with open(path, "rb") as file:  # noqa: PTH123 (making a Path costs as much as reading a small file)
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES and size > max_bytes_of(path):
            raise too_large(path)
        return decode(file.read())


def max_bytes_of(path: str | Path) -> int:
    """Give the greatest size of a project's text file. A test's data set may be larger than the others."""
    is_data_set = str(path).lower().endswith(DATA_ENDINGS) and "Evals" in Path(path).parts
    return MAX_DATA_SET_BYTES if is_data_set else MAX_FILE_BYTES


def too_large(path: str | Path = "") -> UnreadableText:
    """Make the error for a file over its greatest size."""
    return UnreadableText(f"The file is larger than {max_bytes_of(path) // 10**6} MB. Split it.", "limit-exceeded")


def decode(data: bytes) -> TextFile:
    """Turn a file's bytes into text. Raises UnreadableText unless they are UTF-8."""
    if b"\0" in data:
        raise UnreadableText("The file is UTF-16 or binary, not UTF-8 text. Save it as UTF-8.")
    try:
        raw = data.decode()
    except UnicodeDecodeError as error:
        message = f"The file is not UTF-8: it holds the byte 0x{data[error.start]:02X}. Save it as UTF-8."
        raise UnreadableText(message, before=normalize(data[: error.start].decode())) from None
    bom = raw.startswith(_BOM)
    raw = raw.removeprefix(_BOM)
    if "\r" not in raw:
        return TextFile(raw, TextStyle(bom))
    pairs = raw.count("\r\n")
    counts = {"\r\n": pairs, "\n": raw.count("\n") - pairs, "\r": raw.count("\r") - pairs}
    newline = max(counts, key=counts.__getitem__)
    mixed = raw if counts[newline] < sum(counts.values()) else None
    text = raw.replace("\r", "") if counts["\r"] == 0 else _LINE_END.sub("\n", raw)  # the first is much faster
    return TextFile(text, TextStyle(bom, newline, mixed))


def normalize(text: str) -> str:
    """Remove a BOM, and make every line end a line feed."""
    return text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")


def encode(text: str, style: TextStyle) -> bytes:
    """Turn text into the bytes of a file in that style."""
    text = _LINE_END.sub("\n", text)
    raw = text.replace("\n", style.newline) if style.mixed is None else _with_old_ends(text, style.mixed, style.newline)
    if style.bom:
        raw = _BOM + raw
    try:
        return raw.encode()
    except UnicodeEncodeError as error:
        line = len(_LINE_END.findall(error.object[: error.start])) + 1
        raise StudioError(f"Line {line} holds a broken character that UTF-8 cannot store. Delete it.") from None


def _with_old_ends(text: str, old: str, newline: str) -> str:
    """Give each line the end that it, or the line that it replaces, had in the old text. Others get `newline`."""
    from studio.util.diffs import diff_blocks

    lines = text.split("\n")
    old_ends = [*_LINE_END.findall(old), newline]
    ends = [newline] * len(lines)
    for block in diff_blocks(_LINE_END.split(old), lines, exact=True):
        count = min(len(block.old), len(block.new))
        ends[block.new_start : block.new_start + count] = old_ends[block.old_start : block.old_start + count]
    ends[-1] = ""
    for index in range(len(lines) - 1):
        if ends[index] == "\r" and not lines[index + 1] and ends[index + 1] == "\n":
            ends[index + 1] = "\r"  # together the two would read as one line end
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def common_ends(old: str, new: str) -> tuple[int, int]:
    """Count the characters that two texts share at their start and, after those, at their end."""
    shortest = min(len(old), len(new))
    head = bisect_left(range(1, shortest + 1), True, key=lambda count: old[:count] != new[:count])
    tail = bisect_left(range(1, shortest - head + 1), True, key=lambda count: old[-count:] != new[-count:])
    return head, tail


def save_text(path: Path, text: str, style: TextStyle = TextStyle()) -> None:  # noqa: B008 (it is immutable)
    """Replace the file in one step. If that fails, the old file is whole."""
    write_atomically(path, encode(text, style))
