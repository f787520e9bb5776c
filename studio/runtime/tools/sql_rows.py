"""The rows of a query as CSV, within the limits of a result.

Run as a script, it answers one query in a process of its own. SQLite's memory can be capped only for a whole
process. The script imports only the standard library, so that it starts quickly.
"""

import json
import sqlite3
import sys
from contextlib import closing
from typing import Any

MAX_VALUE_BYTES = 10_000_000
MAX_RESULT_CHARS = 20_000_000
MAX_ROW_BYTES = 60_000_000  # all that SQLite holds to build one row
ROW_TOO_LARGE = "A row is too large to read. Select fewer columns, or a part of each with substr()."


def as_csv(cursor: sqlite3.Cursor, max_rows: int) -> tuple[str, int]:
    """CSV, and how many rows it has."""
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
            lines += (line[:room], f"[Cut: only the first {count:,} rows are shown, and the last is incomplete.]")
            break
        lines.append(line)
        room -= len(line)
    return "\n".join(lines), count


def _line(values: Any, room: int) -> str:
    """One line of CSV, which stops soon after `room` characters."""
    cells = []
    for value in values:
        cell = f"<{len(value)} bytes>" if isinstance(value, bytes) else "" if value is None else str(value)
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


def _answer(uri: str, sql: str, parameters: Any, max_rows: int) -> tuple[str, int | None]:
    """CSV and the number of rows, or an error's text and None."""
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute(f"PRAGMA hard_heap_limit = {MAX_ROW_BYTES}")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            return as_csv(connection.execute(sql, parameters), max_rows)
    except MemoryError:
        return ROW_TOO_LARGE, None
    except sqlite3.Error as error:
        return str(error), None


if __name__ == "__main__":
    text, rows = _answer(**json.load(sys.stdin.buffer))
    sys.stdout.buffer.write(json.dumps(rows).encode() + b"\n")
    sys.stdout.buffer.write(text.encode(errors="replace"))
