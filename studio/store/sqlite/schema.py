"""The tables of the history file.

Records are JSON. Only what is searched or sorted by has a column of its own, and stands before the record, so that
reading it never loads a long text. No index holds users' text.

The tables in `SEGMENTED` also hold spacer rows, in which every column but `position` and `spacer` is NULL. A row there
keeps its `position` for life, so it is changed with an upsert and never with REPLACE. `erasure.py` says why.
"""

from hashlib import sha256

from studio.core.records import ANALYST_ORIGIN

FORMAT_VERSION = 2
PAGE_SIZE = 4096

SEGMENTED = ("chats", "turns", "steps", "tasks", "run_inputs")
SEGMENT_SIZE = 128  # positions: the rows, and then two spacers
SEGMENT_ROWS = SEGMENT_SIZE - 2
_SPACER_BYTES = 4040  # with the row's header, as much as one page holds
# No row keeps more than this in its table's own pages. Whatever follows is in pages that belong to that row alone.
BLOB_PADDING = PAGE_SIZE - 35


def _spacer_trigger(table: str) -> str:
    return f"""CREATE TRIGGER {table}_spacers AFTER INSERT ON {table}
        WHEN new.position % {SEGMENT_SIZE} = {SEGMENT_ROWS - 1} BEGIN
            INSERT OR IGNORE INTO {table} (position, spacer)
            VALUES (new.position + 1, zeroblob({_SPACER_BYTES})), (new.position + 2, zeroblob({_SPACER_BYTES}));
        END"""


def record_field(name: str) -> str:
    """Give the SQL for a field of a row's record. It is NULL where the record is damaged, so that others still open."""
    return f"iif(json_valid(record), json_extract(record, '$.{name}'), NULL)"


def user_bucket(user: str) -> int:
    """Give the number under which a user's chats are indexed.

    An index cannot be erased, so this has only 24 bits: few users of a history share it, yet it identifies nobody.
    """
    return int.from_bytes(sha256(user.encode(errors="surrogatepass")).digest()[:3])


# A query uses an index on an expression only if it spells the expression the same way.
CHAT_ORIGIN = record_field("origin")
TURN_RATING = record_field("rating")
USER_BUCKET = record_field("user_bucket")
TURN_AWAITS_STAFF = f"status = 'waiting' AND {record_field('awaits_staff')}"

_KEYED_REQUESTS = (
    """CREATE TABLE IF NOT EXISTS keyed_requests (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL,
        chat_id TEXT NOT NULL, trace_id TEXT NOT NULL, task_id TEXT) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS keyed_requests_by_chat ON keyed_requests (chat_id)",
)

# A file can be read without these indexes and `keyed_requests`, so it gets them when it is next opened for writing.
OPTIONAL_INDEXES = (
    f"CREATE INDEX IF NOT EXISTS chats_by_time_and_origin ON chats (updated, {CHAT_ORIGIN})",
    "DROP INDEX IF EXISTS chats_by_time",
    f"CREATE INDEX IF NOT EXISTS turns_rated ON turns (chat_id, {TURN_RATING}) WHERE {TURN_RATING} != 0",
    f"CREATE INDEX IF NOT EXISTS chats_by_user ON chats ({USER_BUCKET}, updated, id) WHERE {USER_BUCKET} IS NOT NULL",
    f"CREATE INDEX IF NOT EXISTS turns_awaiting_staff ON turns (chat_id) WHERE {TURN_AWAITS_STAFF}",
    "CREATE INDEX IF NOT EXISTS turns_not_done ON turns (chat_id) WHERE status != 'done'",
    f"CREATE INDEX IF NOT EXISTS chats_of_analyst ON chats (id) WHERE {CHAT_ORIGIN} = '{ANALYST_ORIGIN}'",
    *_KEYED_REQUESTS,
)

# All that a history in memory has. It is never listed, and has no file to erase text from.
TABLES = (
    """CREATE TABLE chats (position INTEGER PRIMARY KEY, id TEXT UNIQUE, updated REAL, agent_id TEXT,
        record TEXT, spacer BLOB)""",
    # `owner` is the lease of the process that drives a turn or task. `epoch` rises with each write of the row.
    """CREATE TABLE turns (position INTEGER PRIMARY KEY, id TEXT UNIQUE, chat_id TEXT, number INTEGER, started REAL,
        owner TEXT, epoch INTEGER, status TEXT, task_id TEXT, usage BLOB, record TEXT, spacer BLOB,
        UNIQUE (chat_id, number))""",
    "CREATE INDEX turns_owned ON turns (owner) WHERE owner IS NOT NULL",
    # `counted` is when a run or a model call that statistics count began; `subject` is its agent or its model.
    # `system` and `tools` are the digests of the blobs that hold those parts of a model call's request.
    """CREATE TABLE steps (position INTEGER PRIMARY KEY, trace_id TEXT, depth INTEGER, key TEXT, counted REAL,
        subject TEXT, span BLOB, system TEXT, tools TEXT, payload BLOB, spacer BLOB, UNIQUE (trace_id, depth, key))""",
    """CREATE TABLE tasks (position INTEGER PRIMARY KEY, id TEXT UNIQUE, chat_id TEXT, status TEXT, run_at REAL,
        owner TEXT, epoch INTEGER, record TEXT, spacer BLOB)""",
    "CREATE INDEX tasks_by_status ON tasks (status, run_at)",
    "CREATE INDEX tasks_by_chat ON tasks (chat_id)",
    "CREATE INDEX tasks_owned ON tasks (owner) WHERE owner IS NOT NULL",
    # The different inputs of a chat's runs, so that finding its secrets takes no longer as the chat grows.
    """CREATE TABLE run_inputs (position INTEGER PRIMARY KEY, chat_id TEXT, digest TEXT, inputs BLOB, spacer BLOB,
        UNIQUE (chat_id, digest))""",
    """CREATE TABLE blobs (position INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, padding BLOB NOT NULL,
        data BLOB NOT NULL)""",
    "CREATE TABLE blob_uses (chat_id TEXT, digest TEXT, PRIMARY KEY (chat_id, digest)) WITHOUT ROWID",
    "CREATE INDEX blob_uses_by_digest ON blob_uses (digest)",
    """CREATE TABLE stop_requests (record_id TEXT, span_id TEXT, chat_id TEXT NOT NULL,
        PRIMARY KEY (record_id, span_id)) WITHOUT ROWID""",
    *_KEYED_REQUESTS,
    # What a deletion has still to erase.
    "CREATE TABLE deleted_traces (id TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE unerased (place TEXT, number INTEGER, PRIMARY KEY (place, number)) WITHOUT ROWID",
)

_INDEXES_FOR_LISTS = (
    "CREATE INDEX turns_by_time ON turns (started)",
    "CREATE INDEX steps_counted ON steps (counted, trace_id) WHERE counted IS NOT NULL",
)

SCHEMA = (*TABLES, *_INDEXES_FOR_LISTS, *OPTIONAL_INDEXES, *map(_spacer_trigger, SEGMENTED))
