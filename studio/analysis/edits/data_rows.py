"""Edits of a data set. Each touches only the lines that it is about, and writes them in the file's own dialect.

Rows are given by their index in `DataSet.rows`, and columns by name, in any letter case.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from studio.analysis.edits.changes import Change, TextEdit, edited
from studio.analysis.edits.values import edits_between, replace_scalars
from studio.analysis.edits.yaml.writer import quoted
from studio.errors import StudioError
from studio.project.data_sets import DataSet, Row, cell_text, column_key, records_in
from studio.project.eval_cases import Case, CaseSource, read_case
from studio.project.row_templates import is_usable_name, with_column_renamed
from studio.project.yaml.tree import Scalar
from studio.util.spreadsheets import delimited_text
from studio.util.text_files import MAX_DATA_SET_BYTES, normalize

Cells = Mapping[str, Any]  # by column name


def set_cells(data: DataSet, changes: Mapping[int, Cells]) -> Change:
    """Change cells of rows. An empty text clears one, and a column that is new is added."""
    table = _Table(data, changes.values())
    for index, cells in changes.items():
        row = data.rows[index]
        table.replace(row, table.line(cells, row))
    return table.change("Edit the data set")


def add_rows(data: DataSet, rows: Sequence[Cells], before: int | None = None) -> Change:
    """Insert rows before the one with that index, or else at the end. A column that is new is added."""
    table = _Table(data, rows)
    table.insert(rows, before)
    return table.change("Add rows")


def remove_rows(data: DataSet, indexes: Collection[int]) -> Change:
    table = _Table(data, [])
    for index in set(indexes):
        table.replace(data.rows[index], "")
    return table.change("Remove rows")


def add_column(data: DataSet, name: str) -> Change:
    """Add an empty column at the end."""
    _require_new_name(data, name)
    if data.delimiter is not None:
        return _Table(data, [{name: ""}]).change("Add a column")
    if not data.rows:
        raise StudioError("JSON Lines has no header, so a column needs a row. Add one first.")
    return set_cells(data, {0: {name: ""}})


def rename_column(data: DataSet, old: str, new: str, cases: Iterable[Case] = ()) -> Change:
    """Rename a column, and the templates that name it in those of the tests that use this data set."""
    new = new.strip()
    if column_key(old) != column_key(new):
        _require_new_name(data, new)
    change = _with_columns(data, old, new, "Rename a column")
    edits = list(change.edits)
    for case in cases:
        if case.data_path == data.path and _scalars_naming(case.source, old):
            if not is_usable_name(new):
                rule = 'Start it with a letter, and use no comma, colon, brace or `"`.'
                raise StudioError(f"The test {case.name} uses this column, and no template can name `{new}`. {rule}")
            edits += edits_between(case.path, case.source.text, _with_templates_renamed(case.source, old, new))
    return Change(change.title, tuple(edits))


def remove_column(data: DataSet, name: str) -> Change:
    if len(data.columns) == 1:
        raise StudioError("A data set needs at least one column.")
    return _with_columns(data, name, None, "Remove a column")


def parse_paste(text: str) -> list[list[str]]:
    """Split what a spreadsheet puts on the clipboard into rows of cells. Empty rows in between keep their place."""
    text = normalize(text)
    records = list(records_in(text, "\t"))
    if any(record.error for record in records):  # no spreadsheet wrote these quotes
        return [[cell.strip() for cell in line.split("\t")] for line in text.removesuffix("\n").split("\n")]
    grid: list[list[str]] = []
    end = 0
    for record in records:
        grid += [[] for _ in range(text.count("\n", end, record.start))]
        grid.append(record.cells)
        end = record.end
    width = max(map(len, grid), default=0)
    return [cells + [""] * (width - len(cells)) for cells in grid]


def paste(data: DataSet, grid: list[list[str]], row: int, column: int) -> Change:
    """Put a block of cells with its top left at that row and column. What reaches past the last row is added.

    A first row that names the data set's columns says where the cells go, and is not pasted. In an empty file it
    becomes the header.
    """
    names = data.columns[column:]
    first = [column_key(cell) for cell in grid[0]] if grid else []
    known = sum(key in data.keys for key in first if key)
    if grid and (not data.columns or known * 2 > len(first)):
        names, *grid = grid
    if any(any(cells[len(names) :]) for cells in grid):
        raise StudioError("The cells reach past the last column. Add a column first, or paste them with their header.")
    rows = [{name: cell for name, cell in zip(names, cells, strict=False) if name} for cells in grid]
    table = _Table(data, [dict.fromkeys(filter(None, names), "")])
    existing = data.rows[row : row + len(rows)]
    for old, cells in zip(existing, rows, strict=False):
        table.replace(old, table.line(cells, old))
    table.insert(rows[len(existing) :], None)
    return table.change("Paste")


class _Table:
    """Collects the edits of one change."""

    def __init__(self, data: DataSet, new_cells: Iterable[Cells]) -> None:
        """The header gains the columns of `new_cells` that it lacks."""
        self._data = data
        self._edits: list[TextEdit] = []
        self._columns = list(data.columns)
        for name in dict.fromkeys(name.strip() for cells in new_cells for name in cells):
            if column_key(name) not in map(column_key, self._columns):
                self._columns.append(name)
        self._keys = [column_key(name) for name in self._columns]
        self._is_line_open = bool(data.text) and not data.text.endswith("\n")
        if data.delimiter is not None and self._columns != data.columns:
            header = delimited_text([self._columns], data.delimiter)
            if data.header:
                self._edit(data.header.start, data.header.end, header)
            else:
                self._append(header)

    def line(self, cells: Cells, old: Row | None = None) -> str:
        """Write a row that has these cells, and otherwise those of the old one."""
        data = self._data
        new = {column_key(name): value for name, value in cells.items()}
        if data.delimiter is None:
            values = json.loads(data.text[old.start : old.end]) if old else {}
            spellings = {column_key(name): name for name in [*self._columns, *values]}
            for key, value in new.items():
                values[spellings[key]] = _like(values.get(spellings[key]), value)
            return json.dumps(values, ensure_ascii=False) + "\n"
        # From the text, since a row has no cells for columns without a name.
        written = _cells_of(data, old) if old else []
        written += [""] * (len(self._keys) - len(written))
        texts = [cell_text(new[key]) if key in new else cell for key, cell in zip(self._keys, written, strict=False)]
        return delimited_text([texts + written[len(texts) :]], data.delimiter)

    def replace(self, row: Row, text: str) -> None:
        self._edit(row.start, row.end, text)

    def insert(self, rows: Sequence[Cells], before: int | None) -> None:
        text = "".join(self.line(cells) for cells in rows if any(map(cell_text, cells.values())))
        if before is not None and before < len(self._data.rows):
            start = self._data.rows[before].start
            self._edit(start, start, text)
        elif text:
            self._append(text)

    def change(self, title: str) -> Change:
        growth = sum(len(edit.text.encode()) - (edit.end - edit.start) for edit in self._edits)
        if growth > 0 and len(self._data.text.encode()) + growth > MAX_DATA_SET_BYTES:
            raise StudioError(f"The data set would be larger than {MAX_DATA_SET_BYTES // 10**6} MB. Start another.")
        return Change(title, tuple(self._edits))

    def _append(self, text: str) -> None:
        end = len(self._data.text)
        self._edit(end, end, f"\n{text}" if self._is_line_open else text)

    def _edit(self, start: int, end: int, text: str) -> None:
        self._is_line_open &= end < len(self._data.text)
        self._edits.append(TextEdit(self._data.path, start, end, text, self._data.text))


def _like(old: Any, new: Any) -> Any:
    """Keep a JSON value's type when text is typed over it, if the text is of that type."""
    if old is None or isinstance(old, str) or not isinstance(new, str):
        return new
    try:
        return json.loads(new)
    except (ValueError, RecursionError):
        return new


def _cells_of(data: DataSet, row: Row) -> list[str]:
    return next(records_in(data.text[row.start : row.end], data.delimiter or ",")).cells


def _with_columns(data: DataSet, name: str, new_name: str | None, title: str) -> Change:
    """Rename a column or, without a new name, remove it."""
    key = column_key(name)
    if key not in data.keys:
        raise StudioError(f"The data set has no column `{name}`.")
    if data.problems:  # a row that cannot be read would keep its old shape
        raise StudioError(f"Mend line {data.problems[0].line} first: {data.problems[0].message}")
    edits = []

    def rewrite(start: int, end: int, text: str) -> None:
        edits.append(TextEdit(data.path, start, end, text, data.text))

    if data.delimiter is None:
        for row in data.rows:
            values = json.loads(data.text[row.start : row.end])
            renamed = {new_name if column_key(old) == key else old: value for old, value in values.items()}
            renamed.pop(None, None)
            if renamed != values:
                rewrite(row.start, row.end, json.dumps(renamed, ensure_ascii=False) + "\n")
        return Change(title, tuple(edits))
    assert data.header is not None
    index = data.keys.index(key)
    columns = [*data.columns[:index], *filter(None, [new_name]), *data.columns[index + 1 :]]
    rewrite(data.header.start, data.header.end, delimited_text([columns], data.delimiter))
    for row in data.rows if new_name is None else ():
        cells = _cells_of(data, row)
        cells += [""] * (len(data.columns) - len(cells))
        del cells[index]
        rewrite(row.start, row.end, delimited_text([cells], data.delimiter))
    return Change(title, tuple(edits))


def _scalars_naming(source: CaseSource, column: str) -> dict[int, Scalar]:
    """Find the values of a test that hold a template for the column, by their offset."""
    key = column_key(column)
    return {template.scalar.start: template.scalar for template in source.templates if template.column == key}


def _with_templates_renamed(source: CaseSource, old: str, new: str) -> str:
    # To YAML a template without quotes is a mapping, so it gets its quotes first.
    bare = [scalar for scalar in _scalars_naming(source, old).values() if source.text[scalar.start] == "{"]
    text = edited(source.text, [TextEdit(source.path, one.start, one.end, quoted(one.value, '"')) for one in bare])
    scalars = _scalars_naming(read_case(source.path, text), old)
    values = {start: with_column_renamed(scalar.value, old, new) for start, scalar in scalars.items()}
    return edited(text, replace_scalars(text, values, source.path))


def _require_new_name(data: DataSet, name: str) -> None:
    if not name.strip():
        raise StudioError("A column needs a name.")
    if column_key(name) in data.keys:
        raise StudioError(f"There is already a column `{name.strip()}`.")
