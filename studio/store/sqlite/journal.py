"""A journal in one SQLite file, or in memory."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from copy import copy
from pathlib import Path
from typing import Any

from studio.core.large_values import LargeValue
from studio.core.messages import ToolSchema
from studio.core.records import EXPERIMENT_ORIGIN, OPEN, CaseVerdict, Chat, Span, Task, Turn
from studio.core.step_path import BACKGROUND_CHILD, StepPath, trace_id_of
from studio.core.steps import FlowStep, ModelCall, Step, Steps
from studio.core.usage import Usage
from studio.errors import StudioError
from studio.store import intents
from studio.store.errors import damaged
from studio.store.journal import (
    ALL_DEPTHS,
    ChatQuery,
    ChatRecords,
    CountedSpans,
    OnUpgrade,
    StopRequest,
    TurnSummary,
    TurnTexts,
    has_abandoned_work,
)
from studio.store.leases import Leases
from studio.store.sqlite import erasure, large_steps
from studio.store.sqlite.database import Database
from studio.store.sqlite.rows import StepRows, digest_of, encode, read_step, record_reader, write_blob
from studio.store.sqlite.schema import CHAT_ORIGIN, TURN_RATING, record_field

_LIGHT_STEPS = 2_500
_LIGHT_BYTES = 2_000_000
_TRACES_AT_ONCE = 200
_CACHED_REQUEST_PARTS = 64

_LISTED = "(SELECT value FROM json_each(?))"  # takes a JSON array
_DELETED = "(SELECT id FROM deleted_traces)"  # their steps are still to be erased
_OF_TRACE = f"trace_id = ?1 AND ?1 NOT IN {_DELETED}"
_STEP = "span, system, tools, payload"
_IS_RUN = "json_extract(CAST(span AS TEXT), '$.kind') = 'agent'"
_AT_WORK = "SELECT chat_id FROM turns WHERE owner IS NOT NULL UNION SELECT chat_id FROM tasks WHERE owner IS NOT NULL"
_LATEST_STATUS = f"""(SELECT iif(id IN {_LISTED}, 'failed', status) FROM turns
    WHERE chat_id = chats.id AND task_id IS NULL ORDER BY number DESC LIMIT 1)"""
_DONE_UNLESS_TEST_FAILED = f"iif({record_field('verdict')} != 'passed', 'failed', 'done')"
_HAS_STATUS = f"replace({_LATEST_STATUS}, 'done', {_DONE_UNLESS_TEST_FAILED}) = ?"
_IS_NO_EXPERIMENT = f"{CHAT_ORIGIN} IS NOT '{EXPERIMENT_ORIGIN}'"
_RATED_CHATS = f"SELECT chat_id FROM turns WHERE {TURN_RATING} != 0"
_HAS_AGENT = f"""EXISTS (SELECT 1 FROM json_each(?) WHERE value = chats.agent_id OR EXISTS (
    SELECT 1 FROM turns JOIN steps ON trace_id = turns.id
    WHERE chat_id = chats.id AND depth > 0 AND subject = value AND {_IS_RUN}))"""
_HAS_BACKGROUND_RUN = f"""EXISTS (SELECT 1 FROM steps
    WHERE trace_id = turns.id AND depth > 1 AND key GLOB '*.{BACKGROUND_CHILD.segment}')"""

_PUT_CHAT = """INSERT INTO chats (id, updated, agent_id, record) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET (updated, agent_id, record) = (excluded.updated, excluded.agent_id, excluded.record)"""
# This leaves the indexed columns alone, and so rewrites no page of their indexes.
_UPDATE_TURN = """UPDATE turns SET (owner, epoch, status, task_id, usage, record) = (?, epoch + 1, ?, ?, ?, ?)
    WHERE id = ?"""
_INSERT_TURN = """INSERT INTO turns (owner, epoch, status, task_id, usage, record, id, chat_id, number, started)
    VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?, ?)"""
_PUT_TASK = """INSERT INTO tasks (id, chat_id, status, run_at, owner, epoch, record) VALUES (?, ?, ?, ?, ?, 1, ?)
    ON CONFLICT (id) DO UPDATE SET (status, run_at, owner, epoch, record)
    = (excluded.status, excluded.run_at, excluded.owner, epoch + 1, excluded.record)"""
_DROP_STOP_REQUESTS = "DELETE FROM stop_requests WHERE record_id = ?"

_read_chat = record_reader(Chat)
_read_turn = record_reader(Turn)
_read_task = record_reader(Task)
_read_span = record_reader(Span)
_read_usage = record_reader(Usage)
_read_texts = record_reader(TurnTexts)
_read_listing = record_reader(large_steps.Listing)
_read_system = record_reader(str)
_read_tools = record_reader(list[ToolSchema])
_read_inputs = record_reader(list[Any])


class SqliteJournal:
    """A `Journal`, and inside `database.transaction()` the `Records` of an intent. Those two describe its methods."""

    def __init__(self, folder: Path | None, *, read_only: bool = False, bulk: bool = False) -> None:
        self.database = Database(folder, read_only=read_only, bulk=bulk)
        self._leases = Leases(folder)
        self._decodes_large_values = True
        self._released: set[str] = set()  # the ids of this journal's own turns and tasks that it has given up
        self._request_parts: dict[str, Any] = {}  # decoded blobs by digest, since every turn has the same tools

    @property
    def path(self) -> Path | None:
        return self.database.path

    def close(self) -> None:
        self.database.close()
        self._leases.close()

    def snapshot(self) -> AbstractContextManager[object]:
        return self.database.snapshot()

    def needs_upgrade(self) -> bool:
        return self.database.needs_upgrade()

    def upgrade(self, on_progress: OnUpgrade) -> None:
        if self.needs_upgrade():
            self.database.upgrade(on_progress)

    def revision(self) -> object:
        return self.database.rows("SELECT data_version, total_changes() FROM pragma_data_version")

    # Chats and turns

    def chat(self, chat_id: str) -> Chat:
        if record := self._value("SELECT record FROM chats WHERE id = ?", chat_id):
            return _read_chat(record)
        if self.chat_id_of(chat_id):  # a chat's id is a secret, so it is not given
            raise StudioError(f"“{chat_id}” is a trace, not a chat.", code="chat_not_found")
        raise StudioError(f"There is no chat “{chat_id}” in this project's history.", code="chat_not_found")

    def chats(self, limit: int = 100) -> list[Chat]:
        sql = (
            f"SELECT record FROM chats WHERE updated IS NOT NULL AND {_IS_NO_EXPERIMENT} ORDER BY updated DESC LIMIT ?"
        )
        return [_read_chat(record) for record in self._values(sql, limit)]

    def turn(self, trace_id: str) -> Turn:
        if record := self._value("SELECT record FROM turns WHERE id = ?", trace_id):
            return _read_turn(record)
        if turns := self.turns(trace_id):
            message = f"“{trace_id}” is a chat. The trace of its latest turn is {turns[-1].id}."
        else:
            message = f"There is no trace “{trace_id}” in this project's history."
        raise StudioError(message, code="trace_not_found")

    def turns(self, chat_id: str) -> list[Turn]:
        records = self._values("SELECT record FROM turns WHERE chat_id = ? ORDER BY number", chat_id)
        return [_read_turn(record) for record in records]

    def turn_numbered(self, chat_id: str, number: int) -> Turn | None:
        record = self._value("SELECT record FROM turns WHERE chat_id = ? AND number = ?", chat_id, number)
        return _read_turn(record) if record else None

    def latest_turn(self) -> Turn | None:
        has_trace = "EXISTS (SELECT 1 FROM steps WHERE trace_id = turns.id AND depth = 0)"
        is_listed = f"EXISTS (SELECT 1 FROM chats WHERE id = turns.chat_id AND {_IS_NO_EXPERIMENT})"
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
        sql = f"SELECT span FROM steps WHERE {_OF_TRACE} ORDER BY depth LIMIT ?2"
        rows = self.database.rows(sql, (trace_id, -1 if limit is None else limit))
        return [_read_span(span) for (span,) in rows]

    def step(self, span_id: str) -> Step | None:
        path = StepPath.of(span_id)
        sql = f"SELECT {_STEP} FROM steps WHERE {_OF_TRACE} AND depth = ?2 AND key = ?3"
        rows = self.database.rows(sql, (trace_id_of(span_id), path.depth, path))
        return self._step(*rows[0]) if rows else None

    def named_step(self, span_id: str) -> Step:
        step = self.step(span_id)
        if step is None:
            message = f"There is no step “{span_id}”. `studio trace` shows the id of each."
            raise StudioError(message, code="step_not_found")
        return step

    def steps(self, trace_id: str, max_depth: int = ALL_DEPTHS) -> Steps:
        sql = f"SELECT key, {_STEP} FROM steps WHERE {_OF_TRACE} AND depth <= ?2 ORDER BY depth"
        steps: Steps = {}
        for path, span, system, tools, payload in self.database.rows(sql, (trace_id, max_depth)):
            steps[StepPath(path)] = self._step(span, system, tools, payload)
        return steps

    def undecoded(self) -> "SqliteJournal":
        view = copy(self)
        view._decodes_large_values = False
        return view

    def has_more_steps(self, trace_id: str, count: int) -> bool:
        return bool(self._values("SELECT 1 FROM steps WHERE trace_id = ? LIMIT 1 OFFSET ?", trace_id, count))

    def is_light(self, trace_id: str) -> bool:
        if self.has_more_steps(trace_id, _LIGHT_STEPS):
            return False
        if self._value("SELECT total(length(payload)) FROM steps WHERE trace_id = ?", trace_id) > _LIGHT_BYTES:
            return False
        sql = "SELECT 1 FROM steps WHERE trace_id = ?1 AND substr(payload, 1, length(?2)) = ?2"
        return not self._values(sql, trace_id, large_steps.PAYLOAD_START)

    def run_inputs(self, chat_id: str) -> list[Any]:
        stored = self._values("SELECT inputs FROM run_inputs WHERE chat_id = ?", chat_id)
        return [_read_inputs(inputs) for inputs in stored]

    def blob(self, digest: str) -> bytes:
        data: bytes | None = self._value("SELECT data FROM blobs WHERE digest = ?", digest)
        if data is None:
            raise StudioError(f"There is no blob {digest} in this project's history.", code="blob_not_found")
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
        raise StudioError(f"There is no task “{task_id}” in this project's history.", code="task_not_found")

    def tasks(self, chat_id: str | None = None) -> list[Task]:
        return self._tasks("chat_id = ?", chat_id) if chat_id else self._tasks("id IS NOT NULL")

    def scheduled_tasks(self, due_by: float = math.inf) -> list[Task]:
        return self._tasks("status = 'scheduled' AND run_at <= ?", due_by)

    def unfinished_tasks(self, chat_id: str) -> list[Task]:
        return self._tasks("chat_id = ? AND +status IN ('scheduled', 'running')", chat_id)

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

    def release(self, record_id: str) -> None:
        """Give up a turn or task whose end could not be written, so that it counts as crashed."""
        self._released.add(record_id)
        self._leases.give_up(record_id)

    def was_released(self, record_id: str) -> bool:
        return self._leases.was_given_up(record_id)

    def abandoned_turns(self) -> list[Turn]:
        return [_read_turn(record) for record in self._abandoned("turns")]

    def abandoned_tasks(self) -> list[Task]:
        return [_read_task(record) for record in self._abandoned("tasks")]

    def _abandoned(self, table: str) -> list[str]:
        """Give the records of the rows whose owner has died or given them up."""
        owned = self.database.rows(f"SELECT id, owner FROM {table} WHERE owner IS NOT NULL")
        others = {owner for _, owner in owned} - {self._leases.id}
        dead = {owner for owner in others if not self._leases.is_alive(owner)}
        abandoned = []
        for record_id, owner in owned:
            if owner in others:
                is_abandoned = owner in dead or self.was_released(record_id)
            else:
                is_abandoned = record_id in self._released
            if is_abandoned:
                abandoned += self._values(f"SELECT record FROM {table} WHERE id = ? AND owner = ?", record_id, owner)
        return abandoned

    def _tasks(self, condition: str, *parameters: object) -> list[Task]:
        records = self._values(f"SELECT record FROM tasks WHERE {condition} ORDER BY run_at, id", *parameters)
        return [_read_task(record) for record in records]

    # Lists and statistics

    def chat_page(self, query: ChatQuery, after: tuple[float, str] | None, limit: int) -> list[Chat]:
        conditions = ["(updated, id) < (?, ?)"]
        values: list[object] = list(after or (math.inf, ""))
        if query.origin is None:
            conditions.append(_IS_NO_EXPERIMENT)
        else:
            conditions.append(f"{CHAT_ORIGIN} = ?")
            values.append(query.origin)
        if query.rating == 0:
            conditions.append(f"id NOT IN ({_RATED_CHATS})")
        elif query.rating is not None:
            conditions.append(f"id IN ({_RATED_CHATS} AND {TURN_RATING} = ?)")
            values.append(query.rating)
        if query.agent_ids is not None:
            conditions.append(_HAS_AGENT)
            values.append(_json_array(query.agent_ids))
        if query.since is not None:
            conditions.append("updated >= ?")
            values.append(query.since)
        if query.before is not None:
            conditions.append("updated < ?")
            values.append(query.before)
        if query.status is not None:
            conditions.append(_HAS_STATUS)
            values += [_json_array(turn.id for turn in self.abandoned_turns()), query.status]
        sql = f"SELECT record FROM chats WHERE {' AND '.join(conditions)} ORDER BY updated DESC, id DESC LIMIT ?"
        return [_read_chat(record) for record in self._values(sql, *values, limit)]

    def agent_ids(self) -> list[str]:
        of_chats = "SELECT agent_id FROM chats WHERE agent_id IS NOT NULL"
        of_runs = f"""SELECT subject FROM steps
            WHERE depth > 0 AND subject IS NOT NULL AND {_IS_RUN} AND trace_id NOT IN {_DELETED}"""
        return self._values(f"{of_chats} UNION {of_runs} ORDER BY 1")

    def turn_summaries(self, chat_ids: list[str]) -> list[TurnSummary]:
        rated = f"SELECT id, {TURN_RATING} FROM turns WHERE chat_id IN {_LISTED} AND {TURN_RATING} != 0"
        ratings = dict(self.database.rows(rated, (_json_array(chat_ids),)))
        rows = self._turn_columns(chat_ids, f"chat_id, id, status, task_id, usage, {_HAS_BACKGROUND_RUN}")
        return [
            TurnSummary(
                chat_id,
                trace_id,
                status,
                task_id,
                _read_usage(usage),
                bool(has_background_run),
                ratings.get(trace_id, 0),
            )
            for chat_id, trace_id, status, task_id, usage, has_background_run in rows
        ]

    def turn_texts(self, chat_ids: list[str]) -> list[TurnTexts]:
        return [_read_texts(record) for (record,) in self._turn_columns(chat_ids, "record")]

    def paid_spans(self, trace_id: str) -> list[Span]:
        spans = self._values("SELECT span FROM steps WHERE trace_id = ? AND subject IS NOT NULL", trace_id)
        return [_read_span(span) for span in spans]

    def counted_spans(self, since: float, before: float, origin: str | None = None) -> Iterator[CountedSpans]:
        in_period = "counted >= ? AND counted < ?"
        # The plus keeps SQLite to the index of times.
        traces = f"SELECT DISTINCT +trace_id FROM steps WHERE {in_period} AND +trace_id NOT IN {_DELETED}"
        of_origin = f"SELECT id FROM turns WHERE chat_id IN (SELECT id FROM chats WHERE {CHAT_ORIGIN} = ?)"
        traces += f" AND +trace_id {'IN' if origin else 'NOT IN'} ({of_origin})"
        trace_ids = self._values(traces, since, before, origin or EXPERIMENT_ORIGIN)
        sql = f"SELECT span, subject, {in_period} FROM steps WHERE trace_id IN {_LISTED}"
        for start in range(0, len(trace_ids), _TRACES_AT_ONCE):
            some = _json_array(trace_ids[start : start + _TRACES_AT_ONCE])
            batch = CountedSpans([], {}, [])
            for stored, subject, is_counted in self.database.rows(sql, (since, before, some)):
                span = _read_span(stored)
                batch.spans.append(span)
                if subject:
                    batch.subjects[span.id] = subject
                if is_counted:
                    batch.counted.append(span)
            yield batch

    def old_chat_ids(self, before: float) -> list[str]:
        used_since = "SELECT chat_id FROM turns WHERE started >= ?1"
        sql = f"SELECT id FROM chats WHERE updated < ?1 AND id NOT IN ({used_since}) ORDER BY updated DESC"
        return self._values(sql, before)

    def unfinished_chat_ids(self) -> set[str]:
        sql = f"""{_AT_WORK} UNION SELECT chat_id FROM turns WHERE status = 'waiting'
            UNION SELECT chat_id FROM tasks WHERE status IN ('scheduled', 'running')"""
        return set(self._values(sql))

    def untouched_chats(self, origin: str) -> list[Chat]:
        sql = f"""SELECT record FROM chats
            WHERE {CHAT_ORIGIN} = ? AND {record_field("created")} = updated AND id NOT IN ({_RATED_CHATS})"""
        return [_read_chat(record) for record in self._values(sql, origin)]

    def _turn_columns(self, chat_ids: list[str], columns: str) -> list[Any]:
        sql = f"SELECT {columns} FROM turns WHERE chat_id IN {_LISTED} ORDER BY chat_id, number"
        return self.database.rows(sql, (_json_array(chat_ids),))

    # Whole writes

    def recover(self) -> list[Turn]:
        if not has_abandoned_work(self):
            return []
        with self.database.transaction():
            return intents.recover(self)

    def add_chat(
        self, records: ChatRecords, *, spent_here: bool = True, mask: Callable[[bytes], bytes] = bytes
    ) -> bool:
        rows = StepRows(records.steps, mask, spent_here=spent_here)
        trace_ids = _json_array(turn.id for turn in records.turns)
        taken = f"""SELECT 1 FROM chats WHERE id = ? UNION ALL SELECT 1 FROM turns WHERE id IN {_LISTED}
            UNION ALL SELECT 1 FROM deleted_traces WHERE id IN {_LISTED} LIMIT 1"""
        with self.database.transaction():
            if self._value(taken, records.chat.id, trace_ids, trace_ids):
                return False
            self._put_whole_chat(records, rows)
        return True

    def add_chats(self, chats: list[ChatRecords]) -> None:
        encoded = [(records, StepRows(records.steps)) for records in chats]
        with self.database.transaction():
            for records, rows in encoded:
                self._put_whole_chat(records, rows)

    def _put_whole_chat(self, records: ChatRecords, rows: StepRows) -> None:
        self.put_chat(records.chat)
        for turn in records.turns:
            self.put_turn(turn)
        rows.write(self.database.transaction_connection)

    def add_post(self, post: Turn) -> None:
        with self.database.transaction():
            self.put_turn(post)

    def set_title(self, chat_id: str, title: str) -> Chat:
        with self.database.transaction():
            chat = self.chat(chat_id)
            chat.title = title
            self.put_chat(chat)
        return chat

    def set_verdict(self, chat_id: str, verdict: CaseVerdict) -> None:
        with self.database.transaction():
            chat = self.chat(chat_id)
            chat.verdict = verdict
            self.put_chat(chat)

    def put_blob(self, chat_id: str, data: bytes) -> str:
        digest = digest_of(data)
        with self.database.transaction() as connection:
            self.chat(chat_id)  # nothing would ever delete the blob of a chat that is gone
            connection.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", (chat_id, digest))
            write_blob(connection, digest, data)
        return digest

    def delete_chats(self, choose: Callable[[set[str]], Collection[str]]) -> int:
        with self.database.transaction() as connection:
            chat_ids = choose(set(self._values(_AT_WORK)))
            if chat_ids:
                remove = erasure.remove_chats if self.path else erasure.drop_chats
                remove(connection, chat_ids)
        self._request_parts.clear()
        self.finish_deletions()
        return len(chat_ids)

    def finish_deletions(self) -> None:
        if erasure.is_unfinished(self.database):
            erasure.erase(self.database)

    # The writes of `Records`

    def put_chat(self, chat: Chat) -> None:
        self.database.write(_PUT_CHAT, (chat.id, chat.updated, chat.agent_id, encode(chat).decode()))

    def put_turn(self, turn: Turn) -> None:
        with self.database.writing() as connection:
            owner = self._leases.acquire() if turn.status == "running" else None
            state = (owner, turn.status, turn.task_id, encode(turn.usage), encode(turn).decode())
            if connection.execute(_UPDATE_TURN, (*state, turn.id)).rowcount:
                connection.execute(_DROP_STOP_REQUESTS, (turn.id,))
            else:
                connection.execute(_INSERT_TURN, (*state, turn.id, turn.chat_id, turn.number, turn.started))

    def put_task(self, task: Task, *, working: bool = False) -> None:
        with self.database.writing() as connection:
            owner = self._leases.acquire() if working else None
            connection.execute(
                _PUT_TASK, (task.id, task.chat_id, task.status, task.run_at, owner, encode(task).decode())
            )
            connection.execute(_DROP_STOP_REQUESTS, (task.id,))

    def put_steps(self, steps: Iterable[Step]) -> None:
        with self.database.transaction() as connection:
            StepRows(steps).write(connection)

    def put_stop_request(self, record: Turn | Task, request: StopRequest) -> None:
        sql = "INSERT OR IGNORE INTO stop_requests (record_id, span_id, chat_id) VALUES (?, ?, ?)"
        self.database.write(sql, (record.id, request.span_id, request.chat_id))

    def _value(self, sql: str, *parameters: object) -> Any:
        """Give the first column of the first row, or None."""
        rows = self.database.rows(sql, parameters)
        return rows[0][0] if rows else None

    def _values(self, sql: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.database.rows(sql, parameters)]


def _json_array(texts: Iterable[str]) -> str:
    return encode(list(texts)).decode()
