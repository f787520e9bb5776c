"""Search in the project's text files, unsaved buffers included. `.env` is never one of them."""

import logging
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from msgspec import Struct

from studio.errors import StudioError
from studio.project.loading.disk import Disk, join
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

_SHOWN_AROUND = 200  # characters on each side of a match
_MAX_OTHER_FILE_BYTES = 1_000_000  # of a file that the snapshot does not hold
_GENERATED = ("node_modules", "__pycache__", ".recording.json")
_LETTER = lazy_pattern(r"\w")


class Location(Struct, frozen=True, order=True):
    """A range of a file, with its line for showing in a list."""

    path: str
    line: int  # from 1, as is the column
    column: int
    start: int  # offsets in the file's text
    end: int
    line_text: str  # a very long line is cut to the part around the match
    shown_at: int  # where `start` lies in `line_text`


class Matches(Struct, frozen=True):
    """The result of a search."""

    found: list[Location]  # by path and position
    more: bool  # the limit was reached


def location(path: str, text: str, start: int, end: int) -> Location:
    """The Location of a range of this text."""
    line_start = text.rfind("\n", 0, start) + 1
    shown_from = max(line_start, start - _SHOWN_AROUND)
    return Location(
        path=path,
        line=text.count("\n", 0, start) + 1,
        column=start - line_start + 1,
        start=start,
        end=end,
        line_text=text[shown_from : start + _SHOWN_AROUND].partition("\n")[0],
        shown_at=start - shown_from,
    )


def search(
    project: ProjectSnapshot,
    query: str,
    unsaved: Mapping[str, str] = MappingProxyType({}),
    *,
    case: bool = False,
    word: bool = False,
    regex: bool = False,
    limit: int = 1000,
) -> Matches:
    """Find text in the project's files.

    `case` tells capitals apart, and `word` asks for whole words. Raises StudioError for an invalid `regex`.
    """
    if not query:
        return Matches([], more=False)
    source = query if regex else re.escape(query)
    if word:  # the start of the word is checked below
        source = rf"(?:{source})(?!\w)"
    try:
        pattern = re.compile(source, re.MULTILINE if case else re.MULTILINE | re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise StudioError(f"This is not a regular expression: {error}.") from None
    needle = query.lower().encode() if query.isascii() and not regex else b""
    found: list[Location] = []
    for path, text in _texts(project, unsaved):
        matches = _find_ascii(needle, pattern, text) if needle else pattern.finditer(text)
        for match in matches:
            start, end = match.span()
            if start == end or (word and start > 0 and _LETTER.match(text, start - 1)):
                continue
            if len(found) == limit:
                return Matches(found, more=True)
            found.append(location(path, text, start, end))
    return Matches(found, more=False)


def _texts(project: ProjectSnapshot, unsaved: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    disk = Disk(project.root)  # it reads neither keys nor anything outside the project
    for path in sorted({*project.sources, *_files(disk, "")}):
        if path in unsaved:
            yield path, unsaved[path]
        elif path in project.sources:
            yield path, project.sources[path].text
        else:
            try:
                is_small = (project.root / path).stat().st_size <= _MAX_OTHER_FILE_BYTES
                text = disk.text(path) if is_small else None
            except OSError as error:
                log.debug("%s is not searched: %s", path, error.strerror)
                continue
            if isinstance(text, str) and "\0" not in text:
                yield path, text


def _files(disk: Disk, folder: str) -> Iterator[str]:
    listing = disk.listing(folder)
    if folder and listing.is_foreign:
        return
    yield from (join(folder, name) for name in listing.files if not name.endswith(_GENERATED))
    for name in listing.folders:
        if name not in listing.links and name not in _GENERATED:
            yield from _files(disk, join(folder, name))


def _find_ascii(needle: bytes, pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Try the pattern only where the lower-case needle stands, which is many times quicker than ignoring case."""
    folded = text.encode("ascii", "replace").lower()  # one byte for each character, so offsets agree
    position = folded.find(needle)
    while position >= 0:
        match = pattern.match(text, position)
        if match:
            yield match
        position = folded.find(needle, match.end() if match else position + 1)
