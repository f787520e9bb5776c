"""What the window and its worker say to each other: one JSON object a line."""

from typing import Any

from msgspec import Struct

from studio.journal.events import Event
from studio.journal.records import Answer


class _Message(Struct, tag=True):
    pass


class Send(_Message):
    """Start a turn, or resume one with answers. The reply comes when it has ended or waits."""

    agent: str
    message: str | None = None
    inputs: dict[str, Any] = {}
    chat_id: str | None = None
    answers: dict[str, Answer] = {}


class Stop(_Message):
    chat_id: str
    span_id: str | None = None  # one sub-agent's run; unset for the whole turn


class StartTasks(_Message):
    """The project is trusted: run its background tasks as they fall due."""


class CancelTask(_Message):
    task_id: str


class WarmUp(_Message):
    """Import what the project's models need, so that the first turn does not wait for it."""


class Probe(_Message):
    """Ask a model that is not yet saved for one short reply."""

    model: str
    api_base: str | None = None
    api_key_env: str | None = None
    key: str | None = None


class Ping(_Message):
    pass


Command = Send | Stop | StartTasks | CancelTask | WarmUp | Probe | Ping


class Call(Struct):
    number: int
    command: Command


class Reply(_Message):
    """One for each call."""

    number: int
    error: str | None = None
    text: str = ""


class Happened(_Message):
    """Events whose steps are already in the journal."""

    number: int | None  # of the `Send` that caused them; unset for background work
    drive: int  # the same from a `TurnStarted` to its `Done`; a turn and its tasks may be at work at once
    events: list[Event]


Report = Reply | Happened
