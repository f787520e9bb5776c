"""Data that an earlier version stored."""

import sqlite3
from contextlib import closing
from pathlib import Path


def write_format_1_history(root):
    """One chat: a turn that scheduled a task, and a turn that waits for an approval. Returns the file's path."""
    path = root / ".studio/history.db"
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((Path(__file__).parents[1] / "store/stored/history-1.sql").read_text("utf-8"))
    return path
