"""The writer and the reader of a history file."""

from contextlib import nullcontext
from functools import partial

from studio.store.errors import JournalError
from studio.store.sql.workers import LARGEST_GROUP, JobThread, StoreJob, run_each
from studio.store.sqlite.database import Database


def writer_for(database: Database) -> JobThread:
    """Make the worker that commits. A group shares one transaction, and so one wait for the lock and the disk."""
    run_group = partial(_write_group, database)
    return JobThread("studio-history-writer", run_group, largest_group=LARGEST_GROUP, threads=1 if database.path else 0)


def reader_for(database: Database) -> JobThread:
    """Make the worker for jobs that need no write lock."""
    return JobThread("studio-history-reader", run_each, largest_group=1, threads=1 if database.path else 0)


def _write_group(database: Database, jobs: list[StoreJob]) -> None:
    if len(jobs) == 1 and jobs[0].is_one_statement:
        run_each(jobs)
        return
    if writes := [job for job in jobs if job.in_transaction]:
        _commit_together(database, writes)
    if len(writes) < len(jobs):
        run_each([job for job in jobs if not job.in_transaction])


def _commit_together(database: Database, jobs: list[StoreJob]) -> None:
    """Run the jobs in one transaction. One that fails takes only its own writes with it."""
    try:
        if len(jobs) == 1:
            with database.transaction(synced=jobs[0].is_synced):
                jobs[0].result = jobs[0].work()
            return
        with database.transaction(synced=any(job.is_synced for job in jobs)) as connection:
            for job in jobs:
                try:
                    with nullcontext() if job.is_one_statement else database.transaction():
                        job.result = job.work()
                except Exception as error:
                    if not connection.in_transaction:  # a full disk has undone the others too
                        raise
                    job.error = error
    except Exception as error:
        for job in jobs:
            # Each gets an error of its own, since raising one adds to its traceback.
            job.error = job.error or (error if len(jobs) == 1 else JournalError(str(error)))
