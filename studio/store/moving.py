"""Moving a history file into PostgreSQL.

Rows are copied as they are, a batch of whole chats in each transaction. So after a kill each chat is either whole
there or absent, and the next move goes on with the rest. At the end the file is renamed: a scheduled task or a waiting
approval that stayed in both histories could run twice.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, json

from studio.errors import StudioError
from studio.store.errors import JournalError
from studio.store.journal import HISTORY_FOLDER, UpgradeProgress
from studio.store.opening import moved_files
from studio.store.postgres.blobs import BlobUse, put_blobs
from studio.store.postgres.journal import CHAT_COLUMNS, TASK_COLUMNS, TURN_COLUMNS, PostgresJournal
from studio.store.retention import clean_up
from studio.store.sql.lists import AT_WORK
from studio.store.sql.rows import STEP_COLUMNS
from studio.store.sqlite.connections import connect, explain
from studio.store.sqlite.journal import SqliteJournal
from studio.store.sqlite.migrations import begin_alone

Fields = TypeVar("Fields")
Versions = dict[str, float]  # of one chat, by id: when the chat was last used, and the epoch of each turn and task

CHATS_AT_ONCE = 500
_CHOSEN = "(SELECT value FROM json_each(?1))"
# The tables that have the same columns in both databases.
_PLAIN_TABLES = {
    "run_inputs": "chat_id, digest, inputs",
    "keyed_requests": "key, fingerprint, chat_id, trace_id, task_id",
}
_VERSIONS = """SELECT id, id, updated FROM chats WHERE id IN {0}
    UNION ALL SELECT chat_id, id, epoch FROM turns WHERE chat_id IN {0}
    UNION ALL SELECT chat_id, id, epoch FROM tasks WHERE chat_id IN {0}"""


class Moved(Struct):
    """What a move did."""

    copied: int = 0
    present: int = 0  # chats that an earlier move had copied
    conflicts: list[str] = []  # the ids of chats that have gone on in both histories, and were left as they are
    backup: Path | None = None  # the file's new name; it keeps its own while there are conflicts


class _ChatFields(Struct):
    """What has a column of its own in PostgreSQL. The defaults serve a damaged record, which moves as it is."""

    created: float = 0.0
    origin: str = ""
    verdict: str | None = None
    user: str | None = None


class _WorkFields(Struct):
    """The same, for a turn or a task."""

    rating: int = 0
    awaits_staff: bool = False


def move_history(project_root: Path, url: str, on_progress: Callable[[UpgradeProgress], object]) -> Moved:
    """Move a project's history into the database. `on_progress` is told how many chats are done."""
    source = SqliteJournal(project_root / HISTORY_FOLDER)
    path = source.path
    assert path
    if not path.is_file():
        backups = moved_files(project_root)
        earlier = f" It was moved already; {backups[-1].name} beside it is what it held." if backups else ""
        raise StudioError(f"There is no history {path}.{earlier}", code="history_not_found")
    with closing(PostgresJournal(url)) as target:
        target.revision()  # a wrong URL is reported before the file is touched
        with closing(source):
            clean_up(source)
            with source.changing():  # this brings the file's tables up to date
                pass
        try:
            with closing(connect(path)) as file:
                moved = _copy_all(file, path, target, on_progress)
        except sqlite3.Error as error:
            raise explain(error, path) from error
    if not moved.conflicts:
        moved.backup = path.rename(_free_backup_name(path))
    return moved


def _copy_all(
    file: sqlite3.Connection, path: Path, target: PostgresJournal, on_progress: Callable[[UpgradeProgress], object]
) -> Moved:
    if not begin_alone(file) or file.execute(AT_WORK).fetchone():
        raise JournalError(f"Another program has the history {path} open. Stop the server and close the window first.")
    file.text_factory = lambda text: text.decode(errors="replace")  # one damaged record must not stop the rest
    (total,) = file.execute("SELECT count(id) FROM chats").fetchone()
    moved = Moved()
    chats = file.execute("SELECT id FROM chats WHERE id IS NOT NULL ORDER BY position")
    while batch := [chat_id for (chat_id,) in chats.fetchmany(CHATS_AT_ONCE)]:
        with target.changing(*batch):
            _copy_chats(file, target, _to_copy(file, target, batch, moved))
        on_progress(UpgradeProgress(moved.copied + moved.present + len(moved.conflicts), total))
    target.finish_deletions()
    with target.changing():
        target.database.write("ANALYZE chats, turns, steps, tasks, run_inputs, blobs, blob_uses, keyed_requests")
    return moved


def _to_copy(file: sqlite3.Connection, target: PostgresJournal, chat_ids: list[str], moved: Moved) -> list[str]:
    """Count the chats, and list those to copy. A copy that the file has outdated since an earlier move is deleted."""
    there = _by_chat(target.database.rows(_VERSIONS.format("(SELECT unnest(?1::text[]))"), (chat_ids,)))
    here = _by_chat(_select(file, _VERSIONS.format(_CHOSEN), list(there)))
    wanted = []
    for chat_id in chat_ids:
        if chat_id in there and _has_all_of(there[chat_id], here[chat_id]):
            moved.present += 1
        elif chat_id in there and not _has_all_of(here[chat_id], there[chat_id]):
            moved.conflicts.append(chat_id)
        else:
            moved.copied += 1
            wanted.append(chat_id)
    if outdated := [chat_id for chat_id in wanted if chat_id in there]:
        target.delete_rows(outdated)
    return wanted


def _by_chat(rows: Iterable[Sequence[Any]]) -> dict[str, Versions]:
    versions: dict[str, Versions] = {}
    for chat_id, record_id, version in rows:
        versions.setdefault(chat_id, {})[record_id] = version
    return versions


def _has_all_of(one: Versions, other: Versions) -> bool:
    return all(record_id in one and one[record_id] >= version for record_id, version in other.items())


def _copy_chats(file: sqlite3.Connection, target: PostgresJournal, chat_ids: list[str]) -> None:
    database = target.database
    database.copy("chats", CHAT_COLUMNS, _chat_rows(file, chat_ids))
    database.copy("turns", TURN_COLUMNS, _turn_rows(file, chat_ids))
    database.copy("tasks", TASK_COLUMNS, _task_rows(file, chat_ids))
    traces = f"SELECT id FROM turns WHERE chat_id IN {_CHOSEN}"
    steps = _select(file, f"SELECT {STEP_COLUMNS} FROM steps WHERE trace_id IN ({traces})", chat_ids)
    database.copy("steps", STEP_COLUMNS, steps)
    for table, columns in _PLAIN_TABLES.items():
        database.copy(
            table, columns, _select(file, f"SELECT {columns} FROM {table} WHERE chat_id IN {_CHOSEN}", chat_ids)
        )
    uses = f"SELECT digest, json_group_array(chat_id) FROM blob_uses WHERE chat_id IN {_CHOSEN} GROUP BY digest"
    for digest, users in _select(file, uses, chat_ids):  # one at a time, since each may be large
        for (data,) in file.execute("SELECT data FROM blobs WHERE digest = ?", (digest,)):
            put_blobs(database, {BlobUse(chat_id, digest): data for chat_id in json.decode(users)})


def _chat_rows(file: sqlite3.Connection, chat_ids: list[str]) -> Iterator[Sequence[object]]:
    sql = f"SELECT id, updated, agent_id, record FROM chats WHERE id IN {_CHOSEN}"
    for chat_id, updated, agent_id, record in _select(file, sql, chat_ids):
        chat = _fields_of(record, _ChatFields)
        yield chat_id, chat.created, updated, agent_id, chat.origin, chat.verdict, chat.user, record


def _turn_rows(file: sqlite3.Connection, chat_ids: list[str]) -> Iterator[Sequence[object]]:
    sql = f"""SELECT id, chat_id, number, started, owner, epoch, status, task_id, CAST(usage AS BLOB), record
        FROM turns WHERE chat_id IN {_CHOSEN}"""
    for *columns, usage, record in _select(file, sql, chat_ids):
        turn = _fields_of(record, _WorkFields)
        yield *columns, turn.rating, turn.awaits_staff, usage, record


def _task_rows(file: sqlite3.Connection, chat_ids: list[str]) -> Iterator[Sequence[object]]:
    sql = f"SELECT id, chat_id, status, run_at, owner, epoch, record FROM tasks WHERE chat_id IN {_CHOSEN}"
    for *columns, record in _select(file, sql, chat_ids):
        yield *columns, _fields_of(record, _WorkFields).awaits_staff, record


def _fields_of(record: str, shape: type[Fields]) -> Fields:
    try:
        return json.decode(record, type=shape)
    except (ValueError, TypeError, RecursionError):
        return shape()


def _select(file: sqlite3.Connection, sql: str, chat_ids: list[str]) -> sqlite3.Cursor:
    return file.execute(sql, (json.encode(chat_ids).decode(),))


def _free_backup_name(path: Path) -> Path:
    names = (path.with_name(f"history.moved{f'-{number}' if number > 1 else ''}.db") for number in count(1))
    return next(name for name in names if not name.exists())
