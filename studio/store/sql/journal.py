"""The lookups and writes of a journal that are the same in every database. `lists.py` has its other queries."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path
from typing import Any, Self

from msgspec.structs import astuple

from studio.core.large_values import LargeValue
from studio.core.messages import ToolSchema
from studio.core.records import OPEN, CaseVerdict, Chat, Span, Task, Turn
from studio.core.step_path import StepPath, trace_id_of
from studio.core.steps import FlowStep, ModelCall, Step, Steps
from studio.errors import StudioError
from studio.store import intents
from studio.store.errors import damaged
from studio.store.journal import (
    ALL_DEPTHS,
    ChatRecords,
    KeyedRequest,
    OnUpgrade,
    StopRequest,
    has_abandoned_work,
)
from studio.store.sql import large_steps
from studio.store.sql.lists import SqlLists
from studio.store.sql.queries import Dialect
from studio.store.sql.rows import StepRows, digest_of, read_chat, read_span, read_step, record_reader

_LIGHT_STEPS = 2_500
_LIGHT_BYTES = 2_000_000
_NO_LIMIT = 1 << 62
_CACHED_REQUEST_PARTS = 64

_KEYED_REQUEST = "key, fingerprint, chat_id, trace_id, task_id"
_STEP = "span, system, tools, payload"

_read_turn = record_reader(Turn)
_read_task = record_reader(Task)
_read_listing = record_reader(large_steps.Listing)
_read_system = record_reader(str)
_read_tools = record_reader(list[ToolSchema])
_read_inputs = record_reader(list[Any])


class SqlJournal(SqlLists):
    """A `Journal`, and inside a transaction the `Records` of an intent. Those two describe its methods."""

    url: str | None = None

    def __init__(self, dialect: Dialect, name: str = "this project's history") -> None:
        """`name` is what messages call it."""
        super().__init__(dialect)
        self.released: set[str] = set()  # the ids of this journal's own turns and tasks that it has given up
        self._name = name
        self._of_trace = f"trace_id = ?1 AND {dialect.trace_is_kept.format('?1')}"
        self._decodes_large_values = True
        self._request_parts: dict[str, Any] = {}  # decoded blobs by digest, since every turn has the same tools

    # What each database does in its own way

    @property
    @abstractmethod
    def path(self) -> Path | None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def needs_upgrade(self) -> bool: ...

    @abstractmethod
    def upgrade(self, on_progress: OnUpgrade) -> None: ...

    @abstractmethod
    def revision(self) -> object: ...

    @abstractmethod
    def changing(self, *ids: str) -> AbstractContextManager[object]:
        """Begin a transaction in which no other writer can change these chats, or those of these turns and tasks."""

    @abstractmethod
    def release(self, record_id: str) -> None:
        """Give up a turn or task whose end could not be written, so that it counts as crashed."""

    @abstractmethod
    def was_released(self, record_id: str) -> bool: ...

    @abstractmethod
    def _abandoned(self, table: str) -> list[str]:
        """Give the records of the rows whose owner has died or given them up."""

    @abstractmethod
    def delete_chats(self, choose: Callable[[set[str]], Collection[str]]) -> int: ...

    @abstractmethod
    def finish_deletions(self) -> None: ...

    @abstractmethod
    def put_chat(self, chat: Chat) -> None: ...

    @abstractmethod
    def put_turn(self, turn: Turn) -> None: ...

    @abstractmethod
    def add_turn(self, turn: Turn) -> None: ...

    @abstractmethod
    def put_task(self, task: Task, *, working: bool = False) -> None: ...

    @abstractmethod
    def put_step_rows(self, rows: StepRows) -> None:
        """Write them within the caller's transaction, after their turns."""

    @abstractmethod
    def _put_blob(self, chat_id: str, digest: str, data: bytes) -> None: ...

    def snapshot(self) -> AbstractContextManager[object]:
        return self.database.snapshot()

    # Chats and turns

    def chat(self, chat_id: str) -> Chat:
        if record := self._value("SELECT record FROM chats WHERE id = ?", chat_id):
            return read_chat(record)
        if self.chat_id_of(chat_id):  # a chat's id is a secret, so it is not given
            raise StudioError(f"“{chat_id}” is a trace, not a chat.", code="chat_not_found")
        raise StudioError(f"There is no chat “{chat_id}” in {self._name}.", code="chat_not_found")

    def chats(self, limit: int = 100) -> list[Chat]:
        is_listed = f"updated IS NOT NULL AND {self._sql.is_no_experiment}"
        records = self._values(f"SELECT record FROM chats WHERE {is_listed} ORDER BY updated DESC LIMIT ?", limit)
        return [read_chat(record) for record in records]

    def turn(self, trace_id: str) -> Turn:
        if record := self._value("SELECT record FROM turns WHERE id = ?", trace_id):
            return _read_turn(record)
        if turns := self.turns(trace_id):
            message = f"“{trace_id}” is a chat. The trace of its latest turn is {turns[-1].id}."
        else:
            message = f"There is no trace “{trace_id}” in {self._name}."
        raise StudioError(message, code="trace_not_found")

    def turns(self, chat_id: str) -> list[Turn]:
        records = self._values("SELECT record FROM turns WHERE chat_id = ? ORDER BY number", chat_id)
        return [_read_turn(record) for record in records]

    def turn_numbered(self, chat_id: str, number: int) -> Turn | None:
        record = self._value("SELECT record FROM turns WHERE chat_id = ? AND number = ?", chat_id, number)
        return _read_turn(record) if record else None

    def latest_turn(self) -> Turn | None:
        has_trace = "EXISTS (SELECT 1 FROM steps WHERE trace_id = turns.id AND depth = 0)"
        is_listed = f"EXISTS (SELECT 1 FROM chats WHERE id = turns.chat_id AND {self._sql.is_no_experiment})"
        record = self._value(
            f"SELECT record FROM turns WHERE {has_trace} AND {is_listed} ORDER BY started DESC LIMIT 1"
        )
        return _read_turn(record) if record else None

    def open_turn(self, chat_id: str) -> Turn | None:
        sql = "SELECT record FROM turns WHERE chat_id = ? AND task_id IS NULL ORDER BY number DESC LIMIT 1"
        record = self._value(sql, chat_id)
        latest = _read_turn(record) if record else None
        return latest if latest and latest.status in OPEN else None

    def chat_id_of(self, trace_id: str) -> str | None:
        chat_id: str | None = self._value("SELECT chat_id FROM turns WHERE id = ?", trace_id)
        return chat_id

    def turn_count(self, chat_id: str) -> int:
        return self._value("SELECT max(number) FROM turns WHERE chat_id = ?", chat_id) or 0

    # Steps

    def spans(self, trace_id: str, limit: int | None = None) -> list[Span]:
        sql = f"SELECT span FROM steps WHERE {self._of_trace} ORDER BY depth, key LIMIT ?2"
        rows = self.database.rows(sql, (trace_id, _NO_LIMIT if limit is None else limit))
        return [read_span(span) for (span,) in rows]

    def step(self, span_id: str) -> Step | None:
        path = StepPath.of(span_id)
        sql = f"SELECT {_STEP} FROM steps WHERE {self._of_trace} AND depth = ?2 AND key = ?3"
        rows = self.database.rows(sql, (trace_id_of(span_id), path.depth, path))
        return self._step(*rows[0]) if rows else None

    def named_step(self, span_id: str) -> Step:
        step = self.step(span_id)
        if step is None:
            message = f"There is no step “{span_id}”. `studio trace` shows the id of each."
            raise StudioError(message, code="step_not_found")
        return step

    def steps(self, trace_id: str, max_depth: int = ALL_DEPTHS) -> Steps:
        sql = f"SELECT key, {_STEP} FROM steps WHERE {self._of_trace} AND depth <= ?2 ORDER BY depth, key"
        steps: Steps = {}
        for path, span, system, tools, payload in self.database.rows(sql, (trace_id, max_depth)):
            steps[StepPath(path)] = self._step(span, system, tools, payload)
        return steps

    def undecoded(self) -> Self:
        view = copy(self)
        view._decodes_large_values = False
        return view

    def has_more_steps(self, trace_id: str, count: int) -> bool:
        return bool(self._values("SELECT 1 FROM steps WHERE trace_id = ? LIMIT 1 OFFSET ?", trace_id, count))

    def is_light(self, trace_id: str) -> bool:
        if self.has_more_steps(trace_id, _LIGHT_STEPS):
            return False
        size = self._value("SELECT sum(length(payload)) FROM steps WHERE trace_id = ?", trace_id) or 0
        if size > _LIGHT_BYTES:
            return False
        sql = "SELECT 1 FROM steps WHERE trace_id = ? AND substr(payload, 1, ?) = ?"
        return not self._values(sql, trace_id, len(large_steps.PAYLOAD_START), large_steps.PAYLOAD_START)

    def run_inputs(self, chat_id: str) -> list[Any]:
        stored = self._values("SELECT inputs FROM run_inputs WHERE chat_id = ?", chat_id)
        return [_read_inputs(inputs) for inputs in stored]

    def run_inputs_by_chat(self, chat_ids: list[str]) -> dict[str, list[Any]]:
        sql = f"SELECT chat_id, inputs FROM run_inputs WHERE chat_id IN {self._sql.listed}"
        found: dict[str, list[Any]] = {chat_id: [] for chat_id in chat_ids}
        for chat_id, inputs in self.database.rows(sql, (self._list(chat_ids),)):
            found[chat_id].append(_read_inputs(inputs))
        return found

    def blob(self, digest: str) -> bytes:
        data: bytes | None = self._value("SELECT data FROM blobs WHERE digest = ?", digest)
        if data is None:
            raise StudioError(f"There is no blob {digest} in {self._name}.", code="blob_not_found")
        return data

    def _step(self, span: bytes, system: str | None, tools: str | None, payload: bytes) -> Step:
        step = read_step(span, payload)
        if isinstance(step, ModelCall):
            if system:
                step.input.system = self._request_part(system, _read_system)
            if tools:
                step.input.tools = list(self._request_part(tools, _read_tools))
        elif payload.startswith(large_steps.PAYLOAD_START) and isinstance(step, FlowStep):
            return self._with_large_values(step, payload)
        return step

    def _with_large_values(self, step: FlowStep, payload: bytes) -> FlowStep:
        values = {}
        for place, kept in _read_listing(payload).large.items():
            value = LargeValue(kept, [self._part(digest) for digest in kept.digests])
            try:
                values[place] = value.decode() if self._decodes_large_values else value
            except ValueError as error:
                raise damaged(error) from None
        return large_steps.with_values(step, values)

    def _part(self, digest: str) -> bytes:
        """Read a blob that is part of a step."""
        data: bytes | None = self._value("SELECT data FROM blobs WHERE digest = ?", digest)
        if data is None:
            raise damaged(f"blob {digest} is missing")
        return data

    def _request_part(self, digest: str, read: Callable[[bytes], Any]) -> Any:
        part = self._request_parts.get(digest)
        if part is None:
            data = self._part(digest)
            if len(self._request_parts) >= _CACHED_REQUEST_PARTS:
                self._request_parts.clear()
            part = self._request_parts[digest] = read(data)
        return part

    # Tasks, and who drives what

    def task(self, task_id: str) -> Task:
        if tasks := self._tasks("id = ?", task_id):
            return tasks[0]
        raise StudioError(f"There is no task “{task_id}” in {self._name}.", code="task_not_found")

    def tasks(self, chat_id: str | None = None) -> list[Task]:
        return self._tasks("chat_id = ?", chat_id) if chat_id else self._tasks("id IS NOT NULL")

    def scheduled_tasks(self, due_by: float = math.inf) -> list[Task]:
        return self._tasks("status = 'scheduled' AND run_at <= ?", due_by)

    def unfinished_tasks(self, chat_id: str) -> list[Task]:
        status = self._sql.unindexed.format("status")
        return self._tasks(f"chat_id = ? AND {status} IN ('scheduled', 'running')", chat_id)

    def is_working_on(self, task: Task) -> bool:
        return self._value("SELECT owner FROM tasks WHERE id = ?", task.id) is not None

    def epoch(self, record: Turn | Task) -> int | None:
        sql = (
            "SELECT epoch FROM turns WHERE id = ?"
            if isinstance(record, Turn)
            else "SELECT epoch FROM tasks WHERE id = ?"
        )
        epoch: int | None = self._value(sql, record.id)
        return epoch

    def stop_requests(self) -> list[StopRequest]:
        return [StopRequest(*row) for row in self.database.rows("SELECT chat_id, span_id FROM stop_requests")]

    def keyed_request(self, key: str) -> KeyedRequest | None:
        rows = self.database.rows(f"SELECT {_KEYED_REQUEST} FROM keyed_requests WHERE key = ?", (key,))
        return KeyedRequest(*rows[0]) if rows else None

    def abandoned_turns(self) -> list[Turn]:
        return [_read_turn(record) for record in self._abandoned("turns")]

    def abandoned_tasks(self) -> list[Task]:
        return [_read_task(record) for record in self._abandoned("tasks")]

    def _tasks(self, condition: str, *parameters: object) -> list[Task]:
        records = self._values(f"SELECT record FROM tasks WHERE {condition} ORDER BY run_at, id", *parameters)
        return [_read_task(record) for record in records]

    # Whole writes

    def recover(self) -> list[Turn]:
        if not has_abandoned_work(self):
            return []
        with self.changing(*self.released):
            return intents.recover(self)

    def add_chat(
        self, records: ChatRecords, *, spent_here: bool = True, mask: Callable[[bytes], bytes] = bytes
    ) -> bool:
        if self._value("SELECT 1 FROM chats WHERE id = ?", records.chat.id):  # known before the slow encoding
            return False
        rows = StepRows(records.steps, mask, spent_here=spent_here)
        with self.database.transaction():
            if self._has_any_id_of(records):
                return False
            self._put_whole_chat(records, rows)
        return True

    def _has_any_id_of(self, records: ChatRecords) -> bool:
        sql = f"SELECT 1 FROM chats WHERE id = ? UNION ALL SELECT 1 FROM turns WHERE id IN {self._sql.listed} LIMIT 1"
        return bool(self._value(sql, records.chat.id, self._list(turn.id for turn in records.turns)))

    def add_chats(self, chats: list[ChatRecords]) -> None:
        encoded = [(records, StepRows(records.steps)) for records in chats]
        with self.database.transaction():
            for records, rows in encoded:
                self._put_whole_chat(records, rows)

    def _put_whole_chat(self, records: ChatRecords, rows: StepRows) -> None:
        self.put_chat(records.chat)
        for data in records.blobs.values():
            self._put_blob(records.chat.id, digest_of(data), data)
        for turn in records.turns:
            self.add_turn(turn)
        for task in records.tasks:
            self.put_task(task)
        self.put_step_rows(rows)

    def add_post(self, post: Turn) -> None:
        with self.changing(post.chat_id):
            self.put_turn(post)

    def set_title(self, chat_id: str, title: str) -> Chat:
        with self.changing(chat_id):
            chat = self.chat(chat_id)
            chat.title = title
            self.put_chat(chat)
        return chat

    def set_verdict(self, chat_id: str, verdict: CaseVerdict) -> None:
        with self.changing(chat_id):
            chat = self.chat(chat_id)
            chat.verdict = verdict
            self.put_chat(chat)

    def put_blob(self, chat_id: str, data: bytes) -> str:
        digest = digest_of(data)
        with self.changing(chat_id):
            self.chat(chat_id)  # nothing would ever delete the blob of a chat that is gone
            self._put_blob(chat_id, digest, data)
        return digest

    # The writes of `Records`

    def put_steps(self, steps: Iterable[Step]) -> None:
        with self.database.transaction():
            self.put_step_rows(StepRows(steps))

    def put_stop_request(self, record: Turn | Task, request: StopRequest) -> None:
        sql = "INSERT INTO stop_requests (record_id, span_id, chat_id) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self.database.write(sql, (record.id, request.span_id, request.chat_id))

    def put_keyed_request(self, request: KeyedRequest, *, replace: bool) -> bool:
        update = """UPDATE SET (fingerprint, chat_id, trace_id, task_id)
            = (excluded.fingerprint, excluded.chat_id, excluded.trace_id, excluded.task_id)"""
        sql = f"""INSERT INTO keyed_requests ({_KEYED_REQUEST}) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (key) DO {update if replace else "NOTHING"}"""
        return self.database.write(sql, astuple(request)).rowcount > 0
