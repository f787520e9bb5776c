"""Reading and writing the journal's records."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from msgspec import UNSET, ValidationError, convert, json
from msgspec.structs import replace

from studio.core.records import Chat, Span, Task, Turn
from studio.core.step_path import StepPath, trace_id_of
from studio.core.steps import AgentRun, ModelCall, Step, Steps
from studio.errors import StudioError
from studio.store.leases import Leases
from studio.store.sqlite.database import Database, damaged, record_reader
from studio.store.upgrade import upgrade_step_row, upgrade_task, upgrade_turn

HISTORY_FOLDER = ".studio"

# Replacing the row would rewrite a page of each of its indexes.
_UPDATE_TURN = """UPDATE turns SET (owner, status, task_id, usage, record) = (?, ?, ?, ?, ?)
    WHERE (id, chat_id, number, started) = (?, ?, ?, ?)"""
_STEP_COLUMNS = 8
_STEPS_AT_ONCE = 32
_LIGHT_STEPS, _LIGHT_BYTES = 2_500, 2_000_000

_encode = json.Encoder().encode
_chat = record_reader(Chat)
_span = record_reader(Span)
_decode_turn = json.Decoder(Turn).decode
_decode_step = json.Decoder(Step).decode


def new_id(size: int = 6) -> str:
    return os.urandom(size).hex()


@cache
def _put_steps_sql(count: int) -> str:
    rows = ", ".join([f"({', '.join('?' * _STEP_COLUMNS)})"] * count)
    return f"""INSERT INTO steps VALUES {rows} ON CONFLICT (trace_id, depth, key) DO UPDATE
        SET (counted, subject, worked, span, payload)
        = (excluded.counted, excluded.subject, excluded.worked, excluded.span, excluded.payload)"""


def _step(span: bytes, payload: bytes) -> Step:
    """Read a row of `steps`. Its payload is the step without its span."""
    try:
        if payload[:1] != b"{":
            return upgrade_step_row(span, payload)
        step: Step = _decode_step(b'{"span":%b,%b' % (span, payload[1:]))
        return step
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(error) from None


def _turn(record: str) -> Turn:
    try:
        try:
            return _decode_turn(record)
        except ValidationError:  # one of format 1 has `error`, which is no field today
            return upgrade_turn(json.decode(record))
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(error) from None


def _task(record: str) -> Task:
    try:
        fields = json.decode(record)
        return convert(fields, Task) if "failure" in fields else upgrade_task(fields)
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(error) from None


def _measures(step: Step, spent_here: bool) -> tuple[float | None, str | None, float]:
    """Give the columns that statistics read: `counted`, `subject` and `worked`."""
    counted = step.span.started if spent_here and not step.span.reused else None
    if isinstance(step, AgentRun):
        return counted, step.agent_id or None, step.worked
    if isinstance(step, ModelCall):
        return counted, step.model, 0.0
    return None, None, 0.0


class Journal:
    """One project's history. Any number of threads and processes may use it at once."""

    def __init__(self, folder: Path | None) -> None:
        self.database = Database(folder)
        self._leases = Leases(folder)
        self._held: set[str] = set()

    @classmethod
    def of(cls, project_root: Path) -> "Journal":
        return cls(project_root / HISTORY_FOLDER)

    def transaction(self) -> AbstractContextManager[object]:
        return self.database.transaction()

    def close(self) -> None:
        self.database.close()
        self._leases.close()

    def chat(self, chat_id: str) -> Chat:
        for (record,) in self.database.rows("SELECT record FROM chats WHERE id = ?", (chat_id,)):
            return _chat(record)
        if self.database.rows("SELECT 1 FROM turns WHERE id = ?", (chat_id,)):
            # A chat's id is a secret, so it is not given.
            raise StudioError(f"“{chat_id}” is a trace, not a chat.", code="chat_not_found")
        raise StudioError(f"There is no chat “{chat_id}” in this project's history.", code="chat_not_found")

    def chats(self, limit: int = 100) -> list[Chat]:
        """The most recent first."""
        rows = self.database.rows("SELECT record FROM chats ORDER BY updated DESC LIMIT ?", (limit,))
        return [_chat(record) for (record,) in rows]

    def turn(self, trace_id: str) -> Turn:
        for (record,) in self.database.rows("SELECT record FROM turns WHERE id = ?", (trace_id,)):
            return _turn(record)
        if turns := self.turns(trace_id):
            raise StudioError(
                f"“{trace_id}” is a chat. The trace of its latest turn is {turns[-1].id}.", code="trace_not_found"
            )
        raise StudioError(f"There is no trace “{trace_id}” in this project's history.", code="trace_not_found")

    def turns(self, chat_id: str) -> list[Turn]:
        rows = self.database.rows("SELECT record FROM turns WHERE chat_id = ? ORDER BY number", (chat_id,))
        return [_turn(record) for (record,) in rows]

    def latest_turn(self) -> Turn | None:
        sql = (
            "SELECT record FROM turns WHERE id IN (SELECT trace_id FROM steps WHERE trace_id = turns.id AND depth = 0)"
        )
        rows = self.database.rows(f"{sql} ORDER BY started DESC LIMIT 1")
        return _turn(rows[0][0]) if rows else None

    def spans(self, trace_id: str) -> list[Span]:
        """Without payloads; parents before their children."""
        rows = self.database.rows("SELECT span FROM steps WHERE trace_id = ? ORDER BY depth", (trace_id,))
        return [_span(span) for (span,) in rows]

    def step(self, span_id: str) -> Step | None:
        sql = "SELECT span, payload FROM steps WHERE trace_id = ? AND depth = ? AND key = ?"
        path = StepPath.of(span_id)
        rows = self.database.rows(sql, (trace_id_of(span_id), path.depth, path))
        return _step(*rows[0]) if rows else None

    def named_step(self, span_id: str) -> Step:
        """For an id that a user gave."""
        if (step := self.step(span_id)) is None:
            raise StudioError(
                f"There is no step “{span_id}”. `studio trace` shows the id of each.", code="step_not_found"
            )
        return step

    def steps(self, trace_id: str, max_depth: int = 1 << 30) -> Steps:
        """By key; parents before their children."""
        sql = "SELECT key, span, payload FROM steps WHERE trace_id = ? AND depth <= ? ORDER BY depth"
        rows = self.database.rows(sql, (trace_id, max_depth))
        return {StepPath(path): _step(span, payload) for path, span, payload in rows}

    def is_light(self, trace_id: str) -> bool:
        """Whether the trace is read in about 30 ms or less."""
        sql = "SELECT length(payload) FROM steps WHERE trace_id = ? LIMIT ?"
        sizes = [size for (size,) in self.database.rows(sql, (trace_id, _LIGHT_STEPS + 1))]
        return len(sizes) <= _LIGHT_STEPS and sum(sizes) <= _LIGHT_BYTES

    def task(self, task_id: str) -> Task:
        for task in self._tasks("id = ?", task_id):
            return task
        raise StudioError(f"There is no task “{task_id}” in this project's history.", code="task_not_found")

    def tasks(self, chat_id: str | None = None) -> list[Task]:
        """By their time."""
        return self._tasks("chat_id = ?", chat_id) if chat_id else self._tasks("TRUE")

    def scheduled_tasks(self, due_by: float = math.inf) -> list[Task]:
        return self._tasks("status = 'scheduled' AND run_at <= ?", due_by)

    def put_chat(self, chat: Chat) -> None:
        self._replace("chats", chat.id, chat.updated, chat.agent_id, _encode(chat).decode())

    def put_turn(self, turn: Turn) -> None:
        """A running turn becomes this process's own."""
        with self.database.transaction() as connection:
            owner = self._own(turn.id, turn.status == "running")
            place = (turn.id, turn.chat_id, turn.number, turn.started)
            state = (owner, turn.status, turn.task_id, _encode(turn.usage), _encode(turn).decode())
            if not connection.execute(_UPDATE_TURN, (*state, *place)).rowcount:
                self._replace("turns", *place, *state)

    def put_task(self, task: Task, *, working: bool = False) -> None:
        """A task that waits for an answer is `running`, yet no process works on it."""
        with self.transaction():
            owner = self._own(task.id, working)
            self._replace("tasks", task.id, task.chat_id, task.status, task.run_at, owner, _encode(task).decode())

    def put_steps(
        self,
        steps: Iterable[Step],
        *,
        spent_here: bool = True,
        mask: Callable[[bytes], bytes] = bytes,
        synced: bool = False,
    ) -> None:
        """Write steps. With `synced` they are on the disk when this returns.

        Statistics leave out the steps that were not `spent_here`, and those that a fork kept.
        """
        values: list[object] = []
        for step in steps:
            span, path = step.span, step.path
            payload = mask(_encode(replace(step, span=UNSET)))
            values += (span.trace_id, path.depth, path, *_measures(step, spent_here), mask(_encode(span)), payload)
        # The commit before each flow is one statement, which costs a third less without BEGIN and COMMIT.
        size = _STEPS_AT_ONCE * _STEP_COLUMNS
        if 0 < len(values) <= size:
            self._write_steps(values, synced)
            return
        with self.database.transaction(synced=synced):
            for start in range(0, len(values), size):
                self._write_steps(values[start : start + size])

    def is_working_on(self, task: Task) -> bool:
        """Whether some process is."""
        return bool(self.database.rows("SELECT 1 FROM tasks WHERE id = ? AND owner IS NOT NULL", (task.id,)))

    def release(self, record_id: str) -> None:
        """Give up a turn or task whose end could not be written, so that it counts as crashed."""
        self._held.discard(record_id)
        self._leases.give_up(record_id)

    def was_released(self, record_id: str) -> bool:
        """By a process that is still there."""
        return self._leases.was_given_up(record_id)

    def abandoned_turns(self) -> list[Turn]:
        return [_turn(record) for record in self._abandoned("turns")]

    def abandoned_tasks(self) -> list[Task]:
        return [_task(record) for record in self._abandoned("tasks")]

    def _write_steps(self, values: list[object], synced: bool = False) -> None:
        self.database.write(_put_steps_sql(len(values) // _STEP_COLUMNS), values, synced=synced)

    def _abandoned(self, table: str) -> list[str]:
        mine = self._leases.id
        rows = self.database.rows(f"SELECT id, owner, record FROM {table} WHERE owner IS NOT NULL")
        alive = {owner for owner in {row[1] for row in rows} - {mine} if self._leases.is_alive(owner)}
        return [
            record
            for id_, owner, record in rows
            if (self.was_released(id_) if owner in alive else owner != mine or id_ not in self._held)
        ]

    def _own(self, record_id: str, owned: bool) -> str | None:
        if not owned:
            self._held.discard(record_id)
            return None
        self._held.add(record_id)
        return self._leases.acquire()

    def _tasks(self, condition: str, *parameters: object) -> list[Task]:
        rows = self.database.rows(f"SELECT record FROM tasks WHERE {condition} ORDER BY run_at, id", parameters)
        return [_task(record) for (record,) in rows]

    def _replace(self, table: str, *values: object) -> None:
        self.database.write(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values)
