"""A journal in one SQLite file, or in memory."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import asdict

from studio.core.records import EXPERIMENT_ORIGIN, Chat, Task, Turn
from studio.store.journal import ChatRecords, KeyedRequest, OnUpgrade
from studio.store.leases import Leases
from studio.store.sql.journal import SqlJournal
from studio.store.sql.lists import AT_WORK
from studio.store.sql.queries import Dialect
from studio.store.sql.rows import StepRows, encode
from studio.store.sqlite import erasure
from studio.store.sqlite.database import FILE_NAME, Database
from studio.store.sqlite.schema import (
    CHAT_ORIGIN,
    TURN_AWAITS_STAFF,
    TURN_RATING,
    USER_BUCKET,
    record_field,
    user_bucket,
)
from studio.store.sqlite.step_rows import write_blob, write_step_rows

_DIALECT = Dialect(
    listed="(SELECT value FROM json_each(?))",
    as_list=lambda texts: encode(texts).decode(),
    trace_is_kept="{} NOT IN (SELECT id FROM deleted_traces)",
    unindexed="+{}",
    is_run="json_extract(CAST(span AS TEXT), '$.kind') = 'agent'",
    is_no_experiment=f"{CHAT_ORIGIN} IS NOT '{EXPERIMENT_ORIGIN}'",
    chat_origin=CHAT_ORIGIN,
    chat_created=record_field("created"),
    chat_verdict=record_field("verdict"),
    turn_rating=TURN_RATING,
    # Two paths give JSON. One would give a text that ends at its first NUL.
    is_of_user=f"{USER_BUCKET} = ? AND json_extract(record, '$.user', '$.user') = ?",
    user_values=lambda user: [user_bucket(user), json.dumps([user, user], ensure_ascii=False, separators=(",", ":"))],
    turn_awaits_staff=TURN_AWAITS_STAFF,
    task_awaits_staff=record_field("awaits_staff"),
)

_PUT_CHAT = """INSERT INTO chats (id, updated, agent_id, record) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET (updated, agent_id, record) = (excluded.updated, excluded.agent_id, excluded.record)"""
# This leaves the indexed columns alone, and so rewrites no page of their indexes.
_UPDATE_TURN = """UPDATE turns SET (owner, epoch, status, task_id, usage, record) = (?, epoch + 1, ?, ?, ?, ?)
    WHERE id = ? AND chat_id = ?"""
_INSERT_TURN = """INSERT INTO turns (owner, epoch, status, task_id, usage, record, id, chat_id, number, started)
    VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?, ?)"""
_PUT_TASK = """INSERT INTO tasks (id, chat_id, status, run_at, owner, epoch, record) VALUES (?, ?, ?, ?, ?, 1, ?)
    ON CONFLICT (id) DO UPDATE SET (status, run_at, owner, epoch, record)
    = (excluded.status, excluded.run_at, excluded.owner, epoch + 1, excluded.record)"""
_DROP_STOP_REQUESTS = "DELETE FROM stop_requests WHERE record_id = ?"


class SqliteJournal(SqlJournal):
    """SQLite has one write lock, so a transaction keeps other writers off every chat."""

    database: Database

    def __init__(
        self, folder: Path | None, *, read_only: bool = False, bulk: bool = False, name: str = FILE_NAME
    ) -> None:
        super().__init__(_DIALECT)
        self.database = Database(folder, read_only=read_only, bulk=bulk, name=name)
        self._leases = Leases(folder)

    @property
    def path(self) -> Path | None:
        return self.database.path

    def close(self) -> None:
        self.database.close()
        self._leases.close()

    def needs_upgrade(self) -> bool:
        return self.database.needs_upgrade()

    def upgrade(self, on_progress: OnUpgrade) -> None:
        self.database.open(on_progress)

    def revision(self) -> object:
        return self.database.rows("SELECT data_version, total_changes() FROM pragma_data_version")

    def changing(self, *ids: str) -> AbstractContextManager[object]:
        return self.database.transaction()

    def keyed_request(self, key: str) -> KeyedRequest | None:
        if not self._value("SELECT 1 FROM sqlite_master WHERE name = 'keyed_requests'"):  # the next write adds it
            return None
        return super().keyed_request(key)

    def release(self, record_id: str) -> None:
        self.released.add(record_id)
        self._leases.give_up(record_id)

    def was_released(self, record_id: str) -> bool:
        return self._leases.was_given_up(record_id)

    def _abandoned(self, table: str) -> list[str]:
        owned = self.database.rows(f"SELECT id, owner FROM {table} WHERE owner IS NOT NULL")
        others = {owner for _, owner in owned} - {self._leases.id}
        dead = {owner for owner in others if not self._leases.is_alive(owner)}
        abandoned = []
        for record_id, owner in owned:
            if owner in others:
                is_abandoned = owner in dead or self.was_released(record_id)
            else:
                is_abandoned = record_id in self.released
            if is_abandoned:
                abandoned += self._values(f"SELECT record FROM {table} WHERE id = ? AND owner = ?", record_id, owner)
        return abandoned

    def delete_chats(self, choose: Callable[[set[str]], Collection[str]]) -> int:
        with self.database.transaction() as connection:
            chat_ids = choose(set(self._values(AT_WORK)))
            if chat_ids:
                remove = erasure.remove_chats if self.path else erasure.drop_chats
                remove(connection, chat_ids)
        self._request_parts.clear()
        self.finish_deletions()
        return len(chat_ids)

    def finish_deletions(self) -> None:
        if erasure.is_unfinished(self.database):
            erasure.erase(self.database)

    def put_chat(self, chat: Chat) -> None:
        record = chat if chat.user is None else asdict(chat) | {"user_bucket": user_bucket(chat.user)}
        self.database.write(_PUT_CHAT, (chat.id, chat.updated, chat.agent_id, encode(record).decode()))

    def put_turn(self, turn: Turn) -> None:
        with self.database.writing() as connection:
            if connection.execute(_UPDATE_TURN, self._turn_values(turn)).rowcount:
                connection.execute(_DROP_STOP_REQUESTS, (turn.id,))
            else:
                self.add_turn(turn)

    def add_turn(self, turn: Turn) -> None:
        with self.database.writing() as connection:
            connection.execute(_INSERT_TURN, (*self._turn_values(turn), turn.number, turn.started))

    def _turn_values(self, turn: Turn) -> tuple[object, ...]:
        """Give the parameters of `_UPDATE_TURN`, with which those of `_INSERT_TURN` begin."""
        owner = self._leases.acquire() if turn.status == "running" else None
        return owner, turn.status, turn.task_id, encode(turn.usage), encode(turn).decode(), turn.id, turn.chat_id

    def put_task(self, task: Task, *, working: bool = False) -> None:
        with self.database.writing() as connection:
            owner = self._leases.acquire() if working else None
            connection.execute(
                _PUT_TASK, (task.id, task.chat_id, task.status, task.run_at, owner, encode(task).decode())
            )
            connection.execute(_DROP_STOP_REQUESTS, (task.id,))

    def put_step_rows(self, rows: StepRows) -> None:
        write_step_rows(self.database.transaction_connection, rows)

    def _put_blob(self, chat_id: str, digest: str, data: bytes) -> None:
        connection = self.database.transaction_connection
        connection.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", (chat_id, digest))
        write_blob(connection, digest, data)

    def _has_any_id_of(self, records: ChatRecords) -> bool:
        unerased = f"SELECT 1 FROM deleted_traces WHERE id IN {_DIALECT.listed}"
        trace_ids = self._list(turn.id for turn in records.turns)
        return super()._has_any_id_of(records) or bool(self._value(unerased, trace_ids))
