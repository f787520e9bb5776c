"""Where the bank's data is kept. There is no public function here, so nothing in this file is a flow."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from zlib import crc32

SEED = Path(__file__).parents[1] / "Data" / "bank.sql"
STATE = Path(__file__).parents[2] / ".studio" / "bank"


class CustomerDatabase:
    """A SQLite file that holds one customer's rows and nobody else's. It is made on first use and keeps its changes."""

    def __init__(self, customer_id: str) -> None:
        seed = SEED.read_text(encoding="utf-8-sig")
        with closing(sqlite3.connect(":memory:")) as bank:
            bank.executescript(seed)
            customer = bank.execute("SELECT name FROM customers WHERE customer_id = ?", [customer_id]).fetchone()
            if customer is None:
                raise LookupError(f"The bank has no customer {customer_id!r}.")
            self.customer_name: str = customer[0]
            self.path = STATE / f"{customer_id}-{crc32(seed.encode()):08x}.sqlite"  # an edited seed starts afresh
            STATE.mkdir(parents=True, exist_ok=True)
            with self.transaction() as own:
                if not own.execute("SELECT 1 FROM sqlite_master").fetchone():
                    _copy_rows(bank, own, customer_id)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Takes the write lock at once, so that agents working in parallel take turns."""
        with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN IMMEDIATE")
            yield connection


def _copy_rows(bank: sqlite3.Connection, own: sqlite3.Connection, customer_id: str) -> None:
    for table, definition in bank.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
        own.execute(definition)
        rows = bank.execute(f"SELECT * FROM {table} WHERE customer_id = ?", [customer_id])
        own.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
