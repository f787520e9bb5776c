"""A journal in PostgreSQL."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

from studio.core.records import EXPERIMENT_ORIGIN, Chat, Task, Turn
from studio.store.errors import JournalError
from studio.store.journal import OnUpgrade, new_id
from studio.store.postgres import blobs
from studio.store.postgres.database import Database
from studio.store.postgres.schema import Prepare
from studio.store.postgres.step_rows import write_step_rows
from studio.store.sql.journal import SqlJournal
from studio.store.sql.lists import AT_WORK
from studio.store.sql.queries import Dialect
from studio.store.sql.rows import StepRows, encode

_DELETED_AT_ONCE = 1000
_FIRST_EPOCH = 1

_DIALECT = Dialect(
    listed="(SELECT unnest(?::text[]))",
    as_list=list,
    trace_is_kept="true",
    unindexed="({} || '')",
    is_run="is_run",
    is_no_experiment=f"origin != '{EXPERIMENT_ORIGIN}'",
    chat_origin="origin",
    chat_created="created",
    chat_verdict="verdict",
    turn_rating="rating",
    is_of_user="user_id = ?",
    user_values=lambda user: [user],
    turn_awaits_staff="status = 'waiting' AND awaits_staff",
    task_awaits_staff="awaits_staff",
)

# Every writer locks in the order of the ids, so that no two wait for each other.
LOCK_CHATS = """SELECT id FROM chats WHERE id = ANY(?1::text[]
        || ARRAY(SELECT chat_id FROM turns WHERE id = ANY(?1::text[]))
        || ARRAY(SELECT chat_id FROM tasks WHERE id = ANY(?1::text[])))
    ORDER BY id FOR UPDATE"""

CHAT_COLUMNS = "id, created, updated, agent_id, origin, verdict, user_id, record"
TURN_COLUMNS = "id, chat_id, number, started, owner, epoch, status, task_id, rating, awaits_staff, usage, record"
TASK_COLUMNS = "id, chat_id, status, run_at, owner, epoch, awaits_staff, record"

_PUT_CHAT = f"""INSERT INTO chats ({CHAT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET (updated, agent_id, verdict, user_id, record)
    = (excluded.updated, excluded.agent_id, excluded.verdict, excluded.user_id, excluded.record)"""
_DROP_STOP_REQUESTS = "WITH dropped AS (DELETE FROM stop_requests WHERE record_id = ?1)"
_ADD_TURN = f"INSERT INTO turns ({TURN_COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)"
_PUT_TURN = f"""{_DROP_STOP_REQUESTS} {_ADD_TURN} ON CONFLICT (id) DO UPDATE
    SET (owner, epoch, status, task_id, rating, awaits_staff, usage, record)
    = (?5, turns.epoch + 1, ?7, ?8, ?9, ?10, ?11, ?12)
    WHERE turns.chat_id = ?2 RETURNING epoch"""
_PUT_TASK = f"""{_DROP_STOP_REQUESTS} INSERT INTO tasks ({TASK_COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
    ON CONFLICT (id) DO UPDATE
    SET (status, run_at, owner, epoch, awaits_staff, record) = (?3, ?4, ?5, tasks.epoch + 1, ?7, ?8)
    WHERE tasks.chat_id = ?2 RETURNING epoch"""


class Listener(Protocol):
    """Is told of each write of a turn or a task, inside its transaction."""

    def turn_written(self, records: "PostgresJournal", turn: Turn, epoch: int) -> None: ...

    def task_written(self, records: "PostgresJournal", task: Task, epoch: int, working: bool) -> None: ...


def chat_row(chat: Chat) -> tuple[object, ...]:
    """Give the values of `CHAT_COLUMNS`."""
    record = encode(chat).decode()
    return chat.id, chat.created, chat.updated, chat.agent_id, chat.origin, chat.verdict, chat.user, record


def turn_row(turn: Turn, owner: str | None) -> tuple[object, ...]:
    """Give the values of `TURN_COLUMNS` for a turn's first write."""
    place = (turn.id, turn.chat_id, turn.number, turn.started)
    state = (owner, _FIRST_EPOCH, turn.status, turn.task_id, turn.rating, turn.awaits_staff)
    return *place, *state, encode(turn.usage), encode(turn).decode()


def task_row(task: Task, owner: str | None) -> tuple[object, ...]:
    """Give the values of `TASK_COLUMNS` for a task's first write."""
    record = encode(task).decode()
    return task.id, task.chat_id, task.status, task.run_at, owner, _FIRST_EPOCH, task.awaits_staff, record


class PostgresJournal(SqlJournal):
    """A lock on a chat's row keeps other writers off the chat.

    It cannot tell that another replica has died, so only the work that it gave up itself counts as abandoned.
    """

    database: Database

    def __init__(
        self,
        url: str,
        *,
        read_only: bool = False,
        creates: bool = True,
        listener: Listener | None = None,
        prepare: Prepare | None = None,
    ) -> None:
        """With `creates`, its first use makes or migrates the tables, and calls `prepare` in that transaction."""
        self.database = Database(url, read_only=read_only, creates=creates and not read_only, prepare=prepare)
        super().__init__(_DIALECT, self.database.name)
        self.url = url
        self.owner_id = new_id()
        self._listener = listener

    @property
    def path(self) -> None:
        return None

    def close(self) -> None:
        self.database.close()

    def needs_upgrade(self) -> bool:
        return False

    def upgrade(self, on_progress: OnUpgrade) -> None:
        """Do nothing: a server migrates the tables when it starts."""

    def revision(self) -> object:
        return self._value("SELECT pg_current_snapshot()::text")

    @contextmanager
    def changing(self, *ids: str) -> Iterator[None]:
        with self.database.transaction():
            self.database.write(LOCK_CHATS, (list(ids),))
            yield

    def agent_ids(self) -> list[str]:
        of_chats = self._distinct("agent_id", "chats", "true")
        return sorted({*of_chats, *self._distinct("subject", "steps", "depth > 0 AND is_run")})

    def _distinct(self, column: str, table: str, condition: str) -> list[str]:
        """List a column's values by jumping from each to the next in its index. DISTINCT would read every row."""
        first = f"SELECT min({column}) FROM {table} WHERE {condition}"
        return self._values(f"""WITH RECURSIVE found (value) AS ({first} UNION ALL
            SELECT ({first} AND {column} > value) FROM found WHERE value IS NOT NULL)
            SELECT value FROM found WHERE value IS NOT NULL""")

    def epoch(self, record: Turn | Task) -> int | None:
        return self.database.locked_epochs.get(record.id) or super().epoch(record)

    def release(self, record_id: str) -> None:
        self.released.add(record_id)

    def was_released(self, record_id: str) -> bool:
        return record_id in self.released

    def _abandoned(self, table: str) -> list[str]:
        if not self.released:
            return []
        sql = f"SELECT record FROM {table} WHERE id = ANY(?::text[]) AND owner = ?"
        return self._values(sql, list(self.released), self.owner_id)

    def delete_chats(self, choose: Callable[[set[str]], Collection[str]]) -> int:
        chosen = list(choose(set(self._values(AT_WORK))))
        with self.database.transaction():
            locked = self._values(LOCK_CHATS, chosen)
            # A chat may have changed before it was locked.
            still_chosen = set(choose(set(self._values(AT_WORK)))) if locked else set()
            chat_ids = [chat_id for chat_id in locked if chat_id in still_chosen]
            for start in range(0, len(chat_ids), _DELETED_AT_ONCE):
                self.delete_rows(chat_ids[start : start + _DELETED_AT_ONCE])
        self._request_parts.clear()
        self.finish_deletions()
        return len(chat_ids)

    def delete_rows(self, chat_ids: list[str]) -> None:
        """Delete chats that the caller's transaction has locked. `finish_deletions` then deletes their blobs."""
        self.database.locked_epochs.clear()
        traces = "ARRAY(SELECT id FROM turns WHERE chat_id = ANY(?::text[]))"
        self.database.write(f"DELETE FROM steps WHERE trace_id = ANY({traces})", (chat_ids,))
        for table in ("turns", "tasks", "run_inputs", "stop_requests", "keyed_requests"):
            self.database.write(f"DELETE FROM {table} WHERE chat_id = ANY(?::text[])", (chat_ids,))
        blobs.release_blobs(self.database, chat_ids)
        self.database.write("DELETE FROM chats WHERE id = ANY(?::text[])", (chat_ids,))

    def finish_deletions(self) -> None:
        blobs.sweep_blobs(self.database)

    # The writes of `Records`

    def put_chat(self, chat: Chat) -> None:
        self.database.write(_PUT_CHAT, chat_row(chat))

    def put_turn(self, turn: Turn) -> None:
        self._turn_written(turn, self._put(_PUT_TURN, turn.id, self._own_turn_row(turn)))

    def add_turn(self, turn: Turn) -> None:
        """Its epoch is known without asking, so a new chat is claimed in one round trip."""
        self.database.write(_ADD_TURN, self._own_turn_row(turn))
        self.database.locked_epochs[turn.id] = _FIRST_EPOCH
        self._turn_written(turn, _FIRST_EPOCH)

    def _own_turn_row(self, turn: Turn) -> tuple[object, ...]:
        return turn_row(turn, self.owner_id if turn.status == "running" else None)

    def _turn_written(self, turn: Turn, epoch: int) -> None:
        if self._listener:
            self._listener.turn_written(self, turn, epoch)

    def put_task(self, task: Task, *, working: bool = False) -> None:
        epoch = self._put(_PUT_TASK, task.id, task_row(task, self.owner_id if working else None))
        if self._listener:
            self._listener.task_written(self, task, epoch, working)

    def _put(self, sql: str, record_id: str, row: tuple[object, ...]) -> int:
        """Write a turn or a task, and return its epoch."""
        written = self.database.write(sql, row)
        epochs = self.database.locked_epochs
        if record_id in epochs:
            epochs[record_id] += 1
        elif written.rowcount:
            ((epochs[record_id],),) = written.rows
        else:
            raise JournalError(f"Another chat has a turn or a task with the id {record_id}.")
        return epochs[record_id]

    def put_step_rows(self, rows: StepRows) -> None:
        write_step_rows(self.database, rows)

    def _put_blob(self, chat_id: str, digest: str, data: bytes) -> None:
        blobs.put_blobs(self.database, {blobs.BlobUse(chat_id, digest): data})
