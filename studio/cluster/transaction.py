"""Changes to Procrastinate's jobs, within the transaction that this thread has open on the history.

They join the statements that the transaction has queued, so they cost no round trip of their own. In return their
results are known only after the commit.
"""

from functools import cache
from typing import Any, NamedTuple

from msgspec import json
from procrastinate import BaseConnector
from procrastinate.jobs import Job
from procrastinate.manager import JobManager

from studio.store.postgres.database import Database
from studio.store.postgres.session import Result
from studio.util.lazy import lazy_pattern

_PLACEHOLDER = lazy_pattern(r"%\((\w+)\)s")
_NOT_YET_KNOWN = {"id": None}

# Every turn has a job, so these two go to Procrastinate's table directly. To defer a job and fetch it would write five
# rows and wake every replica's listeners, and PostgreSQL commits only one transaction that notifies at a time.
_BEGIN_JOB = """INSERT INTO procrastinate_jobs (queue_name, task_name, args, worker_id, status)
    VALUES (?, ?, ?, ?, 'doing') RETURNING id"""
_DELETE_JOBS = "DELETE FROM procrastinate_jobs WHERE id = ANY(?::bigint[])"


class BegunJob(NamedTuple):
    """A job that a transaction has added as one that is being done."""

    result: Result

    @property
    def id(self) -> int | None:
        """None if the transaction never got that far."""
        value = self.result.raw.get_value(0, 0) if self.result.raw else None  # its rows are for the writer's thread
        return int.from_bytes(value) if value else None


def defer_job(database: Database, job: Job) -> None:
    JobManager(_Connector(database)).defer_job(job)


def begin_job(database: Database, job: Job, worker_id: int) -> BegunJob:
    """Add the job as if it had been deferred, and fetched by that worker."""
    values = (job.queue, job.task_name, json.encode(job.task_kwargs).decode(), worker_id)
    return BegunJob(database.write(_BEGIN_JOB, values))


def delete_jobs(database: Database, job_ids: list[int]) -> None:
    """Finish those of the jobs that no other replica has finished."""
    database.write(_DELETE_JOBS, (job_ids,))


class _Connector(BaseConnector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_sync_connector(self) -> BaseConnector:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        sql, names = _with_positions(query)
        self._database.write(sql, [_parameter(arguments[name]) for name in names])
        return [_NOT_YET_KNOWN]


@cache
def _with_positions(query: str) -> tuple[str, list[str]]:
    """Turn named placeholders into `?`, and give their names in order."""
    return _PLACEHOLDER.sub("?", query), _PLACEHOLDER.findall(query)


def _parameter(value: object) -> object:
    """Write each tuple as the text of a PostgreSQL row: `("a", None, 1)` becomes `("a",,"1")`."""
    if isinstance(value, list):
        return [_parameter(item) for item in value]
    if isinstance(value, tuple):
        return f"({','.join(map(_row_field, value))})"
    return value


def _row_field(value: object) -> str:
    if value is None:
        return ""
    text = json.encode(value).decode() if isinstance(value, dict) else str(value)
    return '"' + text.replace("\\", "\\\\").replace('"', '""') + '"'
