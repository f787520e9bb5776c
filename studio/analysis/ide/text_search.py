"""Search in the project's text files, unsaved buffers included. `.env` is never one of them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType

from msgspec import Struct

from studio.errors import StudioError
from studio.project.loading.disk import Disk, join
from studio.project.snapshot import Project

_SHOWN_AROUND = 200
_LARGEST_OTHER_FILE = 1_000_000  # bytes
_NOT_WRITTEN_BY_HAND = ("node_modules", "__pycache__", ".recording.json")
_LETTER = re.compile(r"\w")


class Location(Struct, frozen=True, order=True):
    path: str
    line: int  # from 1, as is the column
    column: int
    start: int  # offsets in the file's text
    end: int
    line_text: str  # a very long line is cut to the part around the match
    shown_at: int  # where `start` lies in `line_text`


class Matches(Struct, frozen=True):
    found: list[Location]  # by path and position
    more: bool  # the limit was reached


def location(path: str, text: str, start: int, end: int) -> Location:
    line_start = text.rfind("\n", 0, start) + 1
    first = max(line_start, start - _SHOWN_AROUND)
    shown = text[first : start + _SHOWN_AROUND].partition("\n")[0]
    return Location(path, text.count("\n", 0, start) + 1, start - line_start + 1, start, end, shown, start - first)


def search(
    project: Project,
    query: str,
    unsaved: Mapping[str, str] = MappingProxyType({}),
    *,
    case: bool = False,
    word: bool = False,
    regex: bool = False,
    limit: int = 1000,
) -> Matches:
    """`case` tells capitals apart, and `word` asks for whole words. Raises StudioError for a faulty `regex`."""
    source = query if regex else re.escape(query)
    try:
        pattern = re.compile(rf"(?:{source})(?!\w)" if word else source, re.MULTILINE | re.IGNORECASE * (not case))
    except (re.error, OverflowError, RecursionError) as error:
        raise StudioError(f"This is not a regular expression: {error}.") from None
    needle = query.lower().encode() if query.isascii() and not regex else b""
    found: list[Location] = []
    for path, text in _texts(project, unsaved) if query else ():
        for match in _near(needle, pattern, text) if needle else pattern.finditer(text):
            if not match[0] or (word and match.start() and _LETTER.match(text, match.start() - 1)):
                continue
            if len(found) == limit:
                return Matches(found, True)
            found.append(location(path, text, *match.span()))
    return Matches(found, False)


def _texts(project: Project, unsaved: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    disk = Disk(project.root)  # it reads neither keys nor anything outside the project
    for path in sorted({*project.sources, *_files(disk, "")}):
        if path in unsaved:
            yield path, unsaved[path]
        elif path in project.sources:
            yield path, project.sources[path].text
        else:
            with suppress(OSError):
                small = (project.root / path).stat().st_size <= _LARGEST_OTHER_FILE
                if small and isinstance(text := disk.text(path), str) and "\0" not in text:
                    yield path, text


def _files(disk: Disk, folder: str) -> Iterator[str]:
    listing = disk.listing(folder)
    if folder and listing.is_foreign:
        return
    yield from (join(folder, name) for name in listing.files if not name.endswith(_NOT_WRITTEN_BY_HAND))
    for name in listing.folders:
        if name not in listing.links and name not in _NOT_WRITTEN_BY_HAND:
            yield from _files(disk, join(folder, name))


def _near(needle: bytes, pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Looking for bytes is many times quicker than a pattern that ignores case."""
    folded, at = text.encode("ascii", "replace").lower(), 0
    while (at := folded.find(needle, at)) >= 0:
        match = pattern.match(text, at)
        at = match.end() if match else at + 1
        if match:
            yield match
