"""Data sets: the rows of a CSV, TSV or JSON Lines file, read as spreadsheets save them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import Any, NamedTuple

from msgspec import DecodeError, Struct
from msgspec.json import decode

from studio.project.problems import Problem, define_code, problem_at
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end
from studio.util.spreadsheets import from_spreadsheet
from studio.util.text_files import MAX_DATA_SET_BYTES
from studio.util.wording import counted, one_line

INVALID_DATA = define_code("invalid-data", "error", "A data set is damaged, or can be read in more than one way.")

ID_COLUMN = "id"
MAX_PROBLEMS = 20  # of one data set
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_SAMPLE = 50  # the records from which the delimiter and the header are told
_LINE = lazy_pattern(r"[^\n]*\n|[^\n]+")
_JSON_MEMBER = lazy_pattern(r'"((?:[^"\\]|\\.)*)"\s*:')
_DECLARED_DELIMITER = lazy_pattern(r'"?sep=([^\n"])"?\n', re.IGNORECASE)  # a first line that Excel understands


class Row(Struct, frozen=True, gc=False):
    """One row of a data set."""

    id: str  # its `id` cell, or else a digest of its content
    cells: dict[str, Any]  # by `column_key`, without the empty ones. All are text, except in JSON Lines
    line: int
    start: int  # offsets in the file's text; the end is past the line end
    end: int


class DataSet(Struct, frozen=True, eq=False):
    """A data file, read. With `problems`, its rows are not to be trusted."""

    path: str
    text: str
    columns: list[str]  # as the header spells them; one without a name is empty
    rows: list[Row]
    problems: list[Problem]
    delimiter: str | None  # None for JSON Lines
    header: "Record | None" = None

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.columns]


class Record(Struct, frozen=True, gc=False):
    """The cells of one line of delimited text, or of several where a quoted cell has line ends."""

    cells: list[str]  # without spaces around them, and without the empty ones at the end
    line: int
    start: int
    end: int
    error: str = ""  # why it cannot be read. No record follows such a one


class _Reading(NamedTuple):
    """One way to read the start of a file. The greatest `fit` is the likeliest."""

    fit: tuple[int, bool, float]
    delimiter: str
    header: Record


def column_key(name: str) -> str:
    """Give the form in which the names of columns are compared."""
    return " ".join(name.split()).casefold()


def cell_text(value: Any) -> str:
    """Give a cell as text. Only JSON Lines has other values."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=32)
def read_data_set(path: str, text: str, wanted: frozenset[str] = frozenset()) -> DataSet:
    """Read a data file, and never raise. The keys of the `wanted` columns help to tell the header from a title."""
    if path.lower().endswith(".jsonl"):
        return _read_json_lines(path, text)
    return _read_delimited(path, text, wanted)


def records_in(text: str, delimiter: str) -> Iterator[Record]:
    """Split delimited text into records, and leave out those with only empty cells."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for found in _LINE.finditer(text):
            end = found.end()
            yield found[0]

    csv.field_size_limit(max(csv.field_size_limit(), MAX_DATA_SET_BYTES))
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 0
    line = 1
    try:
        for written in reader:
            cells = [from_spreadsheet(cell.strip()) for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Record(cells, line, start, end)
            start = end
            line = reader.line_num + 1
    except csv.Error:
        error = 'A cell that starts with `"` must end with one. Inside it, write each `"` twice.'
        yield Record([], line, start, end, error)


def find_in_cell(data: DataSet, row: Row, key: str, text: str) -> int | None:
    """Find the offset in the file at which a row's cell has this text."""
    if data.delimiter is None:
        cells = (found for found in _JSON_MEMBER.finditer(data.text, row.start, row.end) if column_key(found[1]) == key)
        found = next(cells, None)
        start, end = (found.end(), row.end) if found else (0, 0)
    else:
        separator = re.escape(data.delimiter)
        pattern = re.compile(rf' *(?:"(?:[^"]|"")*"|[^{separator}\n]*)(?:{separator}|\n|$)')
        found = next(islice(pattern.finditer(data.text, row.start, row.end), data.keys.index(key), None), None)
        start, end = found.span() if found else (0, 0)
    word = re.compile(rf"(?<![\w/-]){re.escape(text)}(?![\w/-])").search(data.text, start, end)
    return word.start() if word else None


def row_problem(data: DataSet, start: int, code: str, message: str) -> Problem:
    """Make a Problem on the line that starts at this offset."""
    return problem_at(data.path, data.text, start, line_end(data.text, start), code, message)


class _Builder:
    """Collects the rows of a data set, gives each its id, and reports what is wrong."""

    def __init__(self, data: DataSet) -> None:
        self.data = data
        self._line_of_id: dict[str, int] = {}
        self._copies: Counter[str] = Counter()

    def report(self, start: int, message: str) -> None:
        if len(self.data.problems) < MAX_PROBLEMS:
            self.data.problems.append(row_problem(self.data, start, INVALID_DATA, message))

    def add(self, cells: dict[str, Any], line: int, start: int, end: int) -> None:
        row_id = cell_text(cells.get(ID_COLUMN)) or self._id_by_content(cells)
        first = self._line_of_id.setdefault(row_id, line)
        if first != line:
            self.report(start, f"Line {first} also has the id `{one_line(row_id, 80)}`. Give each row its own.")
        self.data.rows.append(Row(row_id, cells, line, start, end))

    def _id_by_content(self, cells: dict[str, Any]) -> str:
        """Give an id that neither the row's place nor the order of the columns changes."""
        digest = sha256(json.dumps(cells, sort_keys=True).encode()).hexdigest()[:10]
        self._copies[digest] += 1
        return digest if self._copies[digest] == 1 else f"{digest}-{self._copies[digest]}"


def _read_json_lines(path: str, text: str) -> DataSet:
    builder = _Builder(DataSet(path, text, [], [], [], None))
    columns: dict[str, str] = {}
    for line, found in enumerate(_LINE.finditer(text), 1):
        if found[0].isspace():
            continue
        try:
            written = decode(found[0], type=dict[str, Any])
        except (DecodeError, RecursionError, UnicodeError) as error:
            builder.report(found.start(), f"Each line must be one JSON object, and this is not: {error}.")
            continue
        values = {column_key(name): value for name, value in written.items()}
        if len(values) < len(written):
            builder.report(found.start(), "Two keys differ only in letter case or spaces. Rename one.")
        for name in written:
            columns.setdefault(column_key(name), name)
        cells = {key: value for key, value in values.items() if cell_text(value).strip()}
        if cells:
            builder.add(cells, line, *found.span())
    builder.data.columns.extend(columns.values())
    return builder.data


def _read_delimited(path: str, text: str, wanted: frozenset[str]) -> DataSet:
    usual = "\t" if path.lower().endswith(".tsv") else ","
    readings = _readings(text, usual, wanted)
    if not readings:
        return DataSet(path, text, [], [], [], usual)
    best, *others = readings
    header = best.header
    builder = _Builder(DataSet(path, text, header.cells, [], [], best.delimiter, header))
    if header.error:
        builder.report(header.start, header.error)
        return builder.data
    rival = next((other for other in others if other.fit == best.fit and other.header.cells != header.cells), None)
    if rival:
        both = f"{_DELIMITERS[best.delimiter]} or {_DELIMITERS[rival.delimiter]}"
        builder.report(header.start, f"Either {both} could separate the cells. Put the column names in quotes.")
    keys = builder.data.keys
    for key, count in Counter(filter(None, keys)).items():
        if count > 1:
            builder.report(header.start, f"{count} columns are named `{one_line(key, 80)}`. Give each its own name.")
    for record in records_in(text, best.delimiter):
        if record.start <= header.start:
            continue
        if record.error:
            builder.report(record.start, record.error)
        elif len(record.cells) > len(keys):
            sizes = f"This row has {len(record.cells)} cells, and the header names {counted(len(keys), 'column')}."
            builder.report(record.start, f"{sizes} Name every column, and put a cell that holds a separator in quotes.")
        elif cells := {key: cell for key, cell in zip(keys, record.cells, strict=False) if key and cell}:
            is_header_again = all(column_key(cell) == key for key, cell in cells.items()) and len(cells) > 1
            if not is_header_again:
                builder.add(cells, record.line, record.start, record.end)
    return builder.data


def _readings(text: str, usual: str, wanted: frozenset[str]) -> list[_Reading]:
    """List how each delimiter would read the start of the file, the likeliest first.

    A reading is better if its header has more of the wanted columns, then if it has several columns, and then if more
    rows fit under it. So `question;team` above `Hello, you;cards` is read with semicolons.
    """
    declared = _DECLARED_DELIMITER.match(text)
    delimiters = [declared[1]] if declared else list(dict.fromkeys([usual, *_DELIMITERS]))
    readings = []
    for delimiter in delimiters:
        sample = list(islice(records_in(text, delimiter), 1 if declared else 0, _SAMPLE))
        if not sample:
            continue
        header = _header_in(sample, wanted)
        below = [record for record in sample if record.start > header.start]
        fitting = sum(0 < len(record.cells) <= len(header.cells) for record in below)
        fit = (_count_wanted(header, wanted), len(header.cells) > 1, fitting / len(below) if below else 1.0)
        readings.append(_Reading(fit, delimiter, header))
    return sorted(readings, key=lambda reading: reading.fit, reverse=True)


def _header_in(sample: list[Record], wanted: frozenset[str]) -> Record:
    """Find the header: the record with most of the wanted columns, or else the first that is as wide as most are."""
    named = max(sample, key=lambda record: _count_wanted(record, wanted))
    # Below several whole rows, a single name is more likely a cell than a header.
    whole_rows = sum(record.start < named.start and len(record.cells) >= max(2, len(named.cells)) for record in sample)
    if _count_wanted(named, wanted) > (1 if whole_rows > 1 else 0):
        return named
    widths = Counter(len(record.cells) for record in sample)
    usual_width = max(widths, key=lambda width: (widths[width], width))
    return next(record for record in sample if len(record.cells) >= usual_width)


def _count_wanted(record: Record, wanted: frozenset[str]) -> int:
    return len(wanted.intersection(map(column_key, record.cells)))
