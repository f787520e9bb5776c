"""Finding the lines of a file at which a text has changed."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from msgspec import Struct

from studio.project.loading.sources import Source, YamlSource
from studio.project.yaml.tree import KeyPath
from studio.protocol.blame import ChangedLine
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_and_column
from studio.util.wording import one_line

_TOKEN = lazy_pattern(r"\w+|[^\w\s]")
_QUOTED_CHARS = 200


class Region(Struct, frozen=True):
    """Some lines of one of today's files."""

    path: str
    text: str  # of the whole file
    first: int  # from 1
    last: int

    @classmethod
    def whole(cls, source: Source) -> "Region":
        return cls(source.path, source.text, 1, source.text.count("\n") + 1)

    @classmethod
    def of_key(cls, source: YamlSource, key_path: KeyPath) -> "Region | None":
        """Give the lines of a key with its value, if the file has it."""
        entry = source.document.entry(key_path)
        if entry is None:
            return None
        key, value = entry
        end = len(source.text[: max(key.end, value.end)].rstrip())
        first, last = (line_and_column(source.text, offset)[0] for offset in (key.start, end))
        return cls(source.path, source.text, first, last)

    @property
    def start(self) -> ChangedLine:
        return ChangedLine(self.path, self.first)

    def lines_changed_from(self, earlier_file: str | None) -> set[ChangedLine]:
        """Compare with the file's earlier text, if that is known. A removal counts at the line before it."""
        if earlier_file is None:
            return set()
        before, now = ([line.rstrip() for line in text.split("\n")] for text in (earlier_file, self.text))
        numbers = (index + 1 for index in _changed_indexes(before, now))
        return {ChangedLine(self.path, number) for number in numbers if self.first <= number <= self.last}

    def words(self) -> Iterator[tuple[str, ChangedLine]]:
        for number, line in enumerate(self.text.split("\n")[self.first - 1 : self.last], self.first):
            for word in _TOKEN.findall(line):
                yield word, ChangedLine(self.path, number)


def lines_of_change(regions: list[Region], before: str, now: str) -> set[ChangedLine]:
    """Give the lines with those words of `now` that `before` lacks, or beside which it had more.

    `now` was read from the regions. This goes by words, since YAML folds and quotes lines in many ways.
    """
    words = _TOKEN.findall(now)
    changed = set(_changed_indexes(_TOKEN.findall(before), words))
    written = [word for region in regions for word in region.words()]
    matcher = SequenceMatcher(None, words, [word for word, _ in written], autojunk=False)
    return {
        written[block.b + offset][1]
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
        if block.a + offset in changed
    }


def quoted(change: ChangedLine, text: str, project_text: str | None) -> ChangedLine:
    """Add what the line says in `text`, and the line at the same place in the project's own version of the file."""
    lines = text.split("\n")
    index = change.line - 1
    line_in_project = None
    if project_text is not None:
        project_lines = project_text.split("\n")
        for _, start, end, other_start, other_end in SequenceMatcher(None, lines, project_lines).get_opcodes():
            if start <= index < end:
                line_in_project = max(min(other_start + index - start + 1, other_end), 1)
    return ChangedLine(change.path, change.line, one_line(lines[index], _QUOTED_CHARS), line_in_project)


def _changed_indexes(before: list[str], now: list[str]) -> Iterator[int]:
    """Give the indexes in `now` of what is new, and of the item before each removal."""
    for tag, _, _, start, end in SequenceMatcher(None, before, now, autojunk=False).get_opcodes():
        if tag == "delete":
            yield max(start - 1, 0)
        elif tag != "equal":
            yield from range(start, end)
