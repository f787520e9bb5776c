"""Ways in which a project's history can become unusable."""

import sqlite3
from contextlib import closing

_EDITS = {
    "newer": "PRAGMA user_version = 99",
    "no table": "DROP TABLE turns",
    "broken chat": "UPDATE chats SET record = '{\"id\": '; UPDATE turns SET record = 'x'",
    "not text": "UPDATE turns SET record = CAST(x'ff00' AS TEXT), usage = 7",
    "broken step": "UPDATE steps SET span = '[]', payload = 'x'",
    "wrong request": """UPDATE steps SET payload = '[{"add": 1}, null, {}]' WHERE key = '.m1'""",
    "lost step": "DELETE FROM steps WHERE key = '.m1'",
}
WAYS = ["garbage", "truncated", *_EDITS]


def damage(root, way):
    """Of a history that nothing has open. Gives the words that a message about it must have."""
    path = root / ".studio/history.db"
    if way in _EDITS:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_EDITS[way])
    else:
        path.write_bytes(b"not a database" * 100 if way == "garbage" else path.read_bytes()[:6000])
    return "newer Subagent Studio" if way == "newer" else "It is damaged"
