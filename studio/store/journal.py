"""The blocking view of a history, for code that is on no event loop: commands, threads and the query worker.

Code on an event loop uses the `Store` of `protocol.py`. `opening.py` makes both.
"""

import math
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from studio.core.failures import Failure
from studio.core.records import CaseVerdict, Chat, Rating, Span, Task, Turn, TurnStatus
from studio.core.steps import Step, Steps
from studio.core.usage import Usage

HISTORY_FOLDER = ".studio"
ALL_DEPTHS = 1 << 30


def new_id(size: int = 10) -> str:
    """Make an id of that many bytes: four of the clock, and the rest random. Ten keep a billion turns apart.

    Ids of one moment then lie side by side in an index, so that a commit changes few of its pages.
    """
    milliseconds = time.time_ns() // 1_000_000 % (1 << 32)
    return f"{milliseconds:08x}{os.urandom(size - 4).hex()}"


class UpgradeProgress(Struct, frozen=True):
    """How many records of a history have been brought to today's format."""

    done: int
    total: int

    @property
    def percent(self) -> int:
        return 100 * self.done // self.total if self.total else 100


OnUpgrade = Callable[[UpgradeProgress], object]


class ChatRecords(Struct):
    """A whole chat that was made elsewhere: in a chat file, a test or a rerun."""

    chat: Chat
    turns: list[Turn] = []
    steps: list[Step] = []
    blobs: dict[str, bytes] = {}  # the bytes of their attachments, by digest
    tasks: list[Task] = []  # only ones that have ended


class StopRequest(Struct, frozen=True):
    """Asks whichever process drives a run to stop it."""

    chat_id: str
    span_id: str  # of the run; that of a turn's top run is the trace id


class KeyedRequest(Struct, frozen=True):
    """A request that must not run twice, and the work that it began. It is deleted with its chat."""

    key: str  # a digest, as is `fingerprint`, so that no index holds a caller's text
    fingerprint: str  # of the user and the body
    chat_id: str
    trace_id: str
    task_id: str | None = None  # the background task that it answered


class ChatQuery(Struct, frozen=True):
    """The conditions that a listed chat must meet. Those that are None do not count, but for `origin`."""

    agent_ids: list[str] | None = None  # the chat's agent, or a sub-agent that ran in it, is one of them
    status: TurnStatus | None = None  # of its latest turn; `failed` and not `done` if its test did not pass
    since: float | None = None  # when it was last used
    before: float | None = None
    origin: str | None = None  # None for any but an experiment
    rating: Rating | None = None  # one of its turns has this rating; 0 means that none is rated
    user: str | None = None
    awaits_staff: bool = False  # a turn or a task of it waits for an approval by staff. False does not count


class TurnSummary(Struct, gc=False):
    """What a list of chats needs of a turn, without its text."""

    chat_id: str
    trace_id: str
    status: TurnStatus
    task_id: str | None
    usage: Usage
    has_background_run: bool
    rating: Rating


class TurnTexts(Struct, gc=False):
    """The parts of a turn that a search looks at."""

    chat_id: str
    message: str
    answer: str = ""
    failure: Failure | None = None
    rating_note: str = ""


class CountedSpans(Struct):
    """Some whole traces, for statistics."""

    spans: list[Span]
    subjects: dict[str, str]  # by span id: the agent of a run, or the model of a call
    counted: list[Span]  # the runs and model calls that were paid for here, within the period


class JournalReader(Protocol):
    """Reads the records of a history. A lookup by an id that it does not have raises StudioError."""

    def chat(self, chat_id: str) -> Chat: ...

    def chats(self, limit: int = 100) -> list[Chat]:
        """List the chats, the most recent first, without those of experiments."""

    def turn(self, trace_id: str) -> Turn: ...

    def turns(self, chat_id: str) -> list[Turn]:
        """List the chat's turns and posts in their order."""

    def turn_numbered(self, chat_id: str, number: int) -> Turn | None: ...

    def open_turn(self, chat_id: str) -> Turn | None:
        """Give the chat's turn that runs or waits."""

    def latest_turn(self) -> Turn | None:
        """Give the project's most recent turn that has a trace, and is not an experiment's."""

    def spans(self, trace_id: str) -> list[Span]:
        """List a trace's spans, parents before their children."""

    def step(self, span_id: str) -> Step | None: ...

    def named_step(self, span_id: str) -> Step:
        """Give the step whose id a user gave."""

    def steps(self, trace_id: str, max_depth: int = ALL_DEPTHS) -> Steps:
        """Give a trace's steps by path, parents before their children."""

    def tasks(self, chat_id: str | None = None) -> list[Task]:
        """List the tasks of one chat or of all, by the time at which they are due."""

    def abandoned_turns(self) -> list[Turn]:
        """List the turns that are stored as running, though no process runs them."""

    def was_released(self, record_id: str) -> bool:
        """Whether a process that is still alive gave the turn or task up."""


class Journal(JournalReader, Protocol):
    """One project's history. Any number of threads and processes may use it at once.

    Reading never creates it, and never waits for a writer. Each write happens whole or not at all.
    """

    def spans(self, trace_id: str, limit: int | None = None) -> list[Span]:
        """List a trace's spans, or the first `limit` of them, parents before their children."""

    @property
    def path(self) -> Path | None:
        """The file that holds the history, if one does."""

    @property
    def url(self) -> str | None:
        """The URL of a shared history, by which another process opens it. It may hold a password, so never show it."""

    def close(self) -> None:
        """Let go of the history. The next use opens it again."""

    def snapshot(self) -> AbstractContextManager[object]:
        """Make all reads inside the block see the history of one moment."""

    def needs_upgrade(self) -> bool:
        """Whether the history has an earlier format."""

    def upgrade(self, on_progress: OnUpgrade) -> None:
        """Bring the history to today's format. A journal that may write also does this when it is first used."""

    def revision(self) -> object:
        """Give a value that differs from this journal's last one if anyone has written to the history since."""

    # Turns and tasks

    def chat_id_of(self, trace_id: str) -> str | None: ...

    def turn_count(self, chat_id: str) -> int:
        """Count the chat's turns and posts."""

    def undecoded(self) -> "Journal":
        """Give the same history with each large result as a `LargeValue`, for a process that serves others."""

    def has_more_steps(self, trace_id: str, count: int) -> bool:
        """Whether the trace has more steps than that. None is read."""

    def is_light(self, trace_id: str) -> bool:
        """Whether the trace is read in about 30 ms or less."""

    def task(self, task_id: str) -> Task: ...

    def scheduled_tasks(self, due_by: float = math.inf) -> list[Task]: ...

    def is_working_on(self, task: Task) -> bool:
        """Whether some process drives the task. One that waits for an answer is `running`, yet nobody drives it."""

    def abandoned_tasks(self) -> list[Task]:
        """List the tasks whose process died or gave them up."""

    def epoch(self, record: Turn | Task) -> int | None:
        """Give the number that rises with each write of the turn's or task's own record. None if it is gone."""

    def stop_requests(self) -> list[StopRequest]:
        """List the stops that wait for the process that drives their turn or task."""

    def keyed_request(self, key: str) -> KeyedRequest | None:
        """Give the request that a claim stored under the key."""

    def run_inputs(self, chat_id: str) -> list[Any]:
        """List the different inputs that the chat's runs were given."""

    def run_inputs_by_chat(self, chat_ids: list[str]) -> dict[str, list[Any]]:
        """Give the `run_inputs` of each of the chats."""

    def blob(self, digest: str) -> bytes:
        """Give the data that `put_blob` stored."""

    # Lists and statistics

    def chat_page(self, query: ChatQuery, after: tuple[float, str] | None, limit: int) -> list[Chat]:
        """List the most recent chats whose `(updated, id)` is less than `after`."""

    def agent_ids(self) -> list[str]:
        """List the agents that have chats, and the sub-agents that ran in them."""

    def statuses_other_than_done(self, chat_ids: list[str]) -> dict[str, TurnStatus]:
        """Give the status of each chat's latest turn, unless it is `done`. An abandoned turn counts as `failed`."""

    def turn_summaries(self, chat_ids: list[str]) -> list[TurnSummary]: ...

    def turn_texts(self, chat_ids: list[str]) -> list[TurnTexts]: ...

    def paid_spans(self, trace_id: str) -> list[Span]:
        """List the trace's runs and model calls, which are all the spans that may have usage."""

    def counted_spans(self, since: float, before: float, origin: str | None = None) -> Iterator[CountedSpans]:
        """Give the traces in which something was paid for within the period, a few at a time.

        They are of the chats of that origin or, without one, of all but experiments.
        """

    def old_chat_ids(self, before: float) -> list[str]:
        """List the chats in which nothing has begun since then, the most recent first."""

    def unfinished_chat_ids(self) -> set[str]:
        """Give the chats that have a turn or a task that runs, waits or is scheduled."""

    def untouched_chats(self, origin: str) -> list[Chat]:
        """List the chats of that origin that nobody has used or rated since they were made."""

    def analyst_chats(self) -> list[Chat]:
        """List the chats of Studio's own agent, without going through any other."""

    def existing_chat_ids(self, chat_ids: list[str]) -> set[str]:
        """Give those of the ids that are a chat's."""

    # Writes

    def recover(self) -> list[Turn]:
        """Close the turns and tasks whose process died. Returns the turns and posts that this wrote."""

    def add_chat(self, records: ChatRecords, *, spent_here: bool = True) -> bool:
        """Store a chat. Returns False, and stores nothing, if the history already has one of its ids.

        Statistics leave out the steps that were not `spent_here`.
        """

    def add_chats(self, chats: list[ChatRecords]) -> None:
        """Store new chats in one commit, which costs far less than one for each. An error stores none of them."""

    def add_post(self, post: Turn) -> None:
        """Add a finished turn that has no steps to its chat."""

    def set_title(self, chat_id: str, title: str) -> Chat: ...

    def set_verdict(self, chat_id: str, verdict: CaseVerdict) -> None:
        """Record how the test that made the chat ended."""

    def put_blob(self, chat_id: str, data: bytes) -> str:
        """Store the data once, for as long as a chat that put it exists. Returns its SHA-256 digest in hex."""

    def delete_chats(self, choose: Callable[[set[str]], Collection[str]]) -> int:
        """Delete chats with all that belongs to them, erase their text, and return how many there were.

        `choose` is given the ids of the chats that some process works on, and returns the ids to delete. What it
        reads of those chats stays true until they are deleted. It may be called twice.
        """

    def finish_deletions(self) -> None:
        """Erase the text that an interrupted deletion left behind."""


def has_abandoned_work(journal: Journal) -> bool:
    """Whether `recover` has anything to close."""
    return bool(journal.abandoned_turns() or journal.abandoned_tasks())
