"""The tables of a history in PostgreSQL, and how they are made and migrated.

They are those of the history file, without what serves its erasure. Fields that are searched by have columns here,
since PostgreSQL's JSON functions refuse a text with a NUL. Ids sort by their bytes, as they do in SQLite.
"""

from collections.abc import Callable
from typing import NamedTuple

from studio.store.errors import JournalError
from studio.store.postgres.connections import SCHEMA_NAME, Connection

Prepare = Callable[[Connection], object]  # makes other tables, in the transaction that migrates the history's

# Rises only with a change that an earlier Studio cannot live with.
FORMAT_VERSION = 2
_MIGRATION_LOCK = 0x5354_5544_494F  # any number that other programs are unlikely to lock
_MIGRATION_SECONDS = 600.0
_ID = 'text COLLATE "C"'

_TABLES = f"""
CREATE TABLE format (version integer NOT NULL, migrations integer NOT NULL);
INSERT INTO format VALUES (0, 0);

CREATE TABLE chats (id {_ID} PRIMARY KEY, created float8 NOT NULL, updated float8 NOT NULL, agent_id {_ID} NOT NULL,
    origin text NOT NULL, verdict text, user_id {_ID}, record text NOT NULL);
CREATE INDEX chats_by_time ON chats (updated, id);
CREATE INDEX chats_by_agent ON chats (agent_id);
CREATE INDEX chats_by_user ON chats (user_id, updated, id) WHERE user_id IS NOT NULL;

CREATE TABLE turns (id {_ID} PRIMARY KEY, chat_id {_ID} NOT NULL, number integer NOT NULL, started float8 NOT NULL,
    owner text, epoch bigint NOT NULL, status text NOT NULL, task_id {_ID}, rating smallint NOT NULL,
    awaits_staff boolean NOT NULL, usage bytea NOT NULL, record text NOT NULL, UNIQUE (chat_id, number));
CREATE UNIQUE INDEX turns_open ON turns (chat_id) WHERE status IN ('running', 'waiting');
CREATE INDEX turns_by_time ON turns (started);
CREATE INDEX turns_owned ON turns (owner) WHERE owner IS NOT NULL;
CREATE INDEX turns_rated ON turns (chat_id, rating) WHERE rating != 0;
CREATE INDEX turns_awaiting_staff ON turns (chat_id) WHERE status = 'waiting' AND awaits_staff;

CREATE TABLE steps (trace_id {_ID}, depth integer, key {_ID}, counted float8, subject {_ID}, span bytea NOT NULL,
    system text, tools text, payload bytea NOT NULL, PRIMARY KEY (trace_id, depth, key),
    -- Inside a JSON string every quote is escaped, so only the field itself matches.
    is_run boolean GENERATED ALWAYS AS (position('"kind":"agent"' IN span) > 0) STORED);
CREATE INDEX steps_of_sub_agents ON steps (subject) WHERE depth > 0 AND is_run;
CREATE INDEX steps_counted ON steps (counted) WHERE counted IS NOT NULL;

CREATE TABLE tasks (id {_ID} PRIMARY KEY, chat_id {_ID} NOT NULL, status text NOT NULL, run_at float8 NOT NULL,
    owner text, epoch bigint NOT NULL, awaits_staff boolean NOT NULL, record text NOT NULL);
CREATE INDEX tasks_by_status ON tasks (status, run_at) WHERE status IN ('scheduled', 'running');
CREATE INDEX tasks_by_chat ON tasks (chat_id);
CREATE INDEX tasks_owned ON tasks (owner) WHERE owner IS NOT NULL;

CREATE TABLE run_inputs (chat_id {_ID}, digest {_ID}, inputs bytea NOT NULL, PRIMARY KEY (chat_id, digest));
CREATE TABLE stop_requests (record_id {_ID}, span_id {_ID}, chat_id {_ID} NOT NULL, PRIMARY KEY (record_id, span_id));
CREATE TABLE keyed_requests (key {_ID} PRIMARY KEY, fingerprint text NOT NULL, chat_id {_ID} NOT NULL,
    trace_id {_ID} NOT NULL, task_id {_ID});
CREATE INDEX keyed_requests_by_chat ON keyed_requests (chat_id);

CREATE TABLE blobs (digest {_ID} PRIMARY KEY, data bytea NOT NULL);
CREATE TABLE blob_uses (chat_id {_ID}, digest {_ID}, PRIMARY KEY (chat_id, digest));
CREATE INDEX blob_uses_by_digest ON blob_uses (digest);
-- The blobs of deleted chats, until it is known whether another chat uses them.
CREATE TABLE released_blobs (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, digest {_ID} NOT NULL);

-- The number of each writer's latest commit, which tells it whether one whose reply was lost took effect.
CREATE TABLE receipts (writer {_ID} PRIMARY KEY, number bigint NOT NULL, written timestamptz NOT NULL);
"""

# Each is applied once, in this order, and never changed after a release. They only add, so that replicas of the
# build before go on working during a roll-out.
MIGRATIONS = (
    _TABLES,
    "CREATE INDEX turns_not_done ON turns (chat_id) WHERE status != 'done'",
    "CREATE INDEX chats_of_analyst ON chats (id) WHERE origin = 'analyst'",
)


class _Format(NamedTuple):
    version: int
    migrations: int  # how many were applied


def migrate(connection: Connection, name: str, prepare: Prepare | None) -> None:
    """Make the tables, or apply the migrations that they lack. Of several replicas, one does it and the rest wait."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise JournalError(f"The database of {name} has the encoding {encoding}. Create one with ENCODING 'UTF8'.")
    patience, connection.patience = connection.patience, _MIGRATION_SECONDS
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 0")
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")  # should this replica freeze
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
        stored = _stored_format(connection, name)
        # `IF NOT EXISTS` would need the right to create schemas even where an administrator has made this one.
        if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (SCHEMA_NAME,)).fetchone():
            connection.execute(f"CREATE SCHEMA {SCHEMA_NAME}".encode())
        if missing := MIGRATIONS[stored.migrations :]:
            connection.execute(f"SET LOCAL search_path = {SCHEMA_NAME}".encode())
            for migration in missing:
                connection.execute(migration.encode())
            connection.execute("UPDATE format SET version = %s, migrations = %s", (FORMAT_VERSION, len(MIGRATIONS)))
        if prepare:
            prepare(connection)
        connection.execute("DELETE FROM receipts WHERE written < now() - interval '30 days'")
    connection.patience = patience


def check_format(connection: Connection, name: str) -> None:
    """Raise JournalError unless the database holds a history that can be used as it is."""
    stored = _stored_format(connection, name)
    if not stored.migrations:
        advice = "Check the database's name. `studio serve --history` makes a history when it starts."
        raise JournalError(f"There is no history in {name}. {advice}", code="history_not_found")
    if stored.migrations < len(MIGRATIONS):
        raise JournalError(f"The history {name} is from an earlier Subagent Studio. Upgrade its servers first.")


def _stored_format(connection: Connection, name: str) -> _Format:
    """Read the format, and refuse a newer one."""
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = 'format'"
    if not connection.execute(exists, (SCHEMA_NAME,)).fetchone():
        return _Format(0, 0)
    (row,) = connection.execute(f"SELECT version, migrations FROM {SCHEMA_NAME}.format".encode())
    stored = _Format(*row)
    if stored.version > FORMAT_VERSION:
        formats = f"format {stored.version}; this one reads up to {FORMAT_VERSION}"
        raise JournalError(f"The history {name} was written by a newer Subagent Studio ({formats}). Upgrade to use it.")
    return stored
