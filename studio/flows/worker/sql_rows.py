"""The rows of a query as CSV, within the limits of a result.

Run as a script, it answers one query in a process of its own. SQLite's memory can be capped only for a whole
process. The script imports only the standard library, so that it starts quickly.
"""

import sqlite3
import sys
from contextlib import closing
from typing import Any, NamedTuple

MAX_VALUE_BYTES = 10_000_000
MAX_RESULT_CHARS = 20_000_000
MAX_ROW_BYTES = 60_000_000  # all that SQLite holds to build one row
ROW_TOO_LARGE = "A row is too large to read. Select fewer columns, or a part of each with substr()."


class QueryResult(NamedTuple):
    text: str  # CSV, with a heading
    row_count: int


def as_csv(cursor: sqlite3.Cursor, max_rows: int) -> QueryResult:
    """Write the cursor's rows as CSV. A result with too many rows or characters is cut, and its last line says so."""
    lines = [_line([column[0] for column in cursor.description], MAX_RESULT_CHARS)]
    room = MAX_RESULT_CHARS - len(lines[0])
    count = 0
    for row in cursor:
        if count == max_rows or room <= 1:
            lines.append(f"[Cut: only the first {count:,} rows are shown.]")
            break
        room -= 1  # the line break
        line = _line(row, room + 1)
        count += 1
        if len(line) > room:
            lines.append(line[:room])
            lines.append(f"[Cut: only the first {count:,} rows are shown, and the last is incomplete.]")
            break
        lines.append(line)
        room -= len(line)
    return QueryResult("\n".join(lines), count)


def _line(values: Any, room: int) -> str:
    """Write one line of CSV, and stop soon after `room` characters."""
    cells = []
    for value in values:
        if value is None:
            cell = ""
        elif isinstance(value, bytes):
            cell = f"<{len(value)} bytes>"
        else:
            cell = str(value)
        cells.append(_quoted(cell[:room]))
        room -= len(cells[-1]) + 1
        if room < 0:
            break
    return ",".join(cells) or '""'  # an empty line would not read as a row


def _quoted(cell: str) -> str:
    # The csv module would take four bytes for each character of a row, and then copy them.
    if "," in cell or '"' in cell or "\n" in cell or "\r" in cell:
        return '"{}"'.format(cell.replace('"', '""'))
    return cell


def _main() -> None:
    """Answer the JSON request on standard input with a row count and CSV, or with `null` and an error's text."""
    import json

    request = json.load(sys.stdin.buffer)
    row_count = None
    try:
        with closing(sqlite3.connect(request["uri"], uri=True)) as connection:
            connection.execute(f"PRAGMA hard_heap_limit = {MAX_ROW_BYTES}")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            text, row_count = as_csv(connection.execute(request["sql"], request["parameters"]), request["max_rows"])
    except MemoryError:
        text = ROW_TOO_LARGE
    except sqlite3.Error as error:
        text = str(error)
    sys.stdout.buffer.write(json.dumps(row_count).encode() + b"\n")
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    _main()
