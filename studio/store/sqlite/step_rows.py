"""Writing steps and their blobs to the history file."""

import sqlite3
from functools import cache

from studio.store.sql.rows import STEP_COLUMNS, STEP_WIDTH, StepRows
from studio.store.sqlite.schema import BLOB_PADDING

_STEPS_AT_ONCE = 32  # one statement for many rows costs far less than one for each

_PUT_BLOB = f"INSERT OR IGNORE INTO blobs (digest, padding, data) VALUES (?, zeroblob({BLOB_PADDING}), ?)"
_USE_BLOB = "INSERT OR IGNORE INTO blob_uses SELECT chat_id, ?2 FROM turns WHERE id = ?1"
_PUT_INPUTS = """INSERT OR IGNORE INTO run_inputs (chat_id, digest, inputs)
    SELECT chat_id, ?2, ?3 FROM turns WHERE id = ?1"""


_ROW = f"({', '.join('?' * STEP_WIDTH)})"
_REPLACE = """ON CONFLICT (trace_id, depth, key) DO UPDATE SET (counted, subject, span, system, tools, payload)
    = (excluded.counted, excluded.subject, excluded.span, excluded.system, excluded.tools, excluded.payload)"""


@cache
def put_steps_sql(count: int) -> str:
    """Give the statement that writes that many rows of `steps`."""
    return f"INSERT INTO steps ({STEP_COLUMNS}) VALUES {', '.join([_ROW] * count)} {_REPLACE}"


@cache
def put_steps_if_held_sql(count: int, table: str) -> str:
    """Give the statement that writes them only if the turn or task with the given id has the given epoch."""
    return f"""INSERT INTO steps ({STEP_COLUMNS}) SELECT * FROM (VALUES {", ".join([_ROW] * count)})
        WHERE EXISTS (SELECT 1 FROM {table} WHERE id = ? AND epoch = ?) {_REPLACE}"""


def fits_one_statement(rows: StepRows) -> bool:
    """Whether the rows are a few steps, with nothing for another table."""
    return 0 < len(rows.values) <= _STEPS_AT_ONCE * STEP_WIDTH and not (rows.blobs or rows.pieces or rows.inputs)


def write_step_rows(connection: sqlite3.Connection, rows: StepRows) -> None:
    """Write them within the caller's transaction, after their turns."""
    size = _STEPS_AT_ONCE * STEP_WIDTH
    for start in range(0, len(rows.values), size):
        values = rows.values[start : start + size]
        connection.execute(put_steps_sql(len(values) // STEP_WIDTH), values)
    written = set()  # the turns of a whole chat mostly have the same blobs
    for use, data in rows.blobs.items():
        connection.execute(_USE_BLOB, use)
        if use.digest not in written:
            write_blob(connection, use.digest, data)
            written.add(use.digest)
    for use, piece in rows.pieces.items():
        if connection.execute(_USE_BLOB, use).rowcount:
            write_blob(connection, use.digest, piece)
    for use, inputs in rows.inputs.items():
        connection.execute(_PUT_INPUTS, (*use, inputs))


def write_blob(connection: sqlite3.Connection, digest: str, data: bytes) -> None:
    connection.execute(_PUT_BLOB, (digest, data))
