import csv
import sqlite3
from pathlib import Path

from studio import Context

TICKETS = Path(__file__).parents[1] / "Data" / "tickets.csv"


def LoadCustomerTickets(customerId: str, context: Context) -> None:
    """Point `query` at a database, in memory, of just this customer's tickets."""
    with TICKETS.open(encoding="utf-8-sig", newline="") as file:
        own = [row for row in csv.DictReader(file) if row["customer_id"] == customerId]
    database = sqlite3.connect(":memory:", check_same_thread=False)  # queries run on other threads
    with database:
        database.execute("CREATE TABLE tickets (ticket TEXT, opened TEXT, subject TEXT, status TEXT, note TEXT)")
        database.executemany("INSERT INTO tickets VALUES (:ticket, :opened, :subject, :status, :note)", own)
    context.use_database(database)
