"""An agent that Python can call: blocking, awaited, or as a stream of events."""

import asyncio
import atexit
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any, TypedDict, Unpack
from weakref import WeakSet

from msgspec import MsgspecError, ValidationError, convert, json

from studio.core.events import Done, Event
from studio.core.records import Answer, Question, Task
from studio.errors import StudioError
from studio.runtime.flows.threads import LoopThread
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.runtime.turn.sources import TeamSource
from studio.store.finalize import chat_questions
from studio.store.protocol import Store
from studio.traces.narration import Narrator

# Blocking callers share it, and background tasks run on it, because a caller's own loop may end first.
SHARED = LoopThread("studio")
_user: dict[str, int] = {}  # the process that first ran an agent
_runtimes: WeakSet[Runtime] = WeakSet()


class Options(TypedDict, total=False):
    inputs: Mapping[str, Any] | None
    chat: str | None  # the id of the chat to go on with
    answers: Mapping[str, Answer | Mapping[str, Any]] | None  # by question id
    verbose: bool  # print each agent's calls to standard error


class Runnable(ABC):
    """It holds no state of any call, so one object serves many threads and tasks at once."""

    @abstractmethod
    def _target(self) -> tuple[Runtime, str]: ...

    def __call__(self, message: str | None = None, **options: Unpack[Options]) -> Done:
        """Run one turn and wait for it. Also safe where an event loop is already running."""
        if SHARED.is_current:
            raise StudioError("An async tool cannot make a blocking call. Use `await agent.run(...)`.")
        ended = threading.Event()

        async def turn() -> Done:
            try:
                return await runtime.turn(order, emit)
            finally:
                ended.set()

        runtime, order, emit = self._prepare(message, options, _ignore)
        future = SHARED.submit(turn())
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            ended.wait(2)  # so that the stop is on record before the program exits
            raise

    async def run(self, message: str | None = None, **options: Unpack[Options]) -> Done:
        """Run one turn. Cancelling it stops the turn."""
        runtime, order, emit = self._prepare(message, options, _ignore)
        return await runtime.turn(order, emit)

    async def stream(self, message: str | None = None, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """The events of one turn; the last is the result. Leaving early stops the turn."""
        waiting: list[Event] = []
        ready = asyncio.Event()

        def receive(event: Event) -> None:
            waiting.append(event)
            ready.set()

        runtime, order, emit = self._prepare(message, options, receive)
        turn = asyncio.create_task(runtime.turn(order, emit))
        turn.add_done_callback(lambda _: ready.set())
        try:
            while waiting or not turn.done():
                await ready.wait()
                ready.clear()
                batch, waiting = waiting, []
                for event in batch:
                    yield event
            turn.result()
        finally:
            if not turn.done():
                turn.cancel()
                await asyncio.wait([turn])

    def stop(self, chat: str, span_id: str | None = None) -> None:
        """Stop the chat's turn, or only one sub-agent, by its `spawn_id`. A running turn's own call reports the end."""
        runtime = self._target()[0]
        if not runtime.ask_to_stop(chat, span_id):
            SHARED.submit(runtime.stop(chat, span_id)).result()

    def questions(self, chat: str) -> list[Question]:
        """The chat's open questions, also those of its background tasks."""
        journal = self._target()[0].journal
        return chat_questions(journal, journal.chat(chat).id)

    def tasks(self, chat: str | None = None, *, wait: bool = False) -> list[Task]:
        """Background tasks, of one chat or of all. With `wait`, those that are due are first run to their end."""
        runtime = self._target()[0]
        if wait:
            SHARED.submit(runtime.tasks.start_due()).result()
            SHARED.submit(runtime.tasks.idle()).result()
        return runtime.journal.tasks(chat)

    def cancel_task(self, task_id: str) -> None:
        SHARED.submit(self._target()[0].tasks.cancel(task_id)).result()

    def _prepare(self, message: str | None, options: Options, receive: Emit) -> tuple[Runtime, TurnRequest, Emit]:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}; use {', '.join(Options.__annotations__)}")
        if not isinstance(message, str | None):
            raise TypeError(f"the message must be text, not {type(message).__name__}")
        if not isinstance(options.get("chat"), str | None):
            raise TypeError("`chat` takes the id of a chat, such as `result.chat_id`")
        if _user.setdefault("pid", os.getpid()) != os.getpid():
            raise StudioError(
                "This process was forked after an agent had run, and threads do not survive that."
                ' Use threads, or multiprocessing.get_context("spawn").'
            )
        runtime, agent_id = self._target()
        order = TurnRequest(
            agent_id, message, _inputs(options.get("inputs")), options.get("chat"), _answers(options.get("answers"))
        )
        runtime.tasks.take_up_stored()
        return runtime, order, _narrated(receive) if options.get("verbose") else receive


def new_runtime(
    root: Path, *, config_file: Path | None = None, source: TeamSource | None = None, store: Store | None = None
) -> Runtime:
    runtime = Runtime(root, origin="python", config_file=config_file, source=source, store=store, task_thread=SHARED)
    _runtimes.add(runtime)
    return runtime


@atexit.register
def _finish_tasks() -> None:
    """A script that ends does not cut off the background tasks that it has started."""
    if _user.get("pid", os.getpid()) != os.getpid():
        return
    while futures := [future for runtime in list(_runtimes) for future in runtime.tasks.at_work]:
        wait(futures)
    SHARED.wind_down()


def _ignore(event: Event) -> None:
    pass


def _narrated(receive: Emit) -> Emit:
    narrator = Narrator()

    def emit(event: Event) -> None:
        for line in narrator.lines(event):
            print(line, file=sys.stderr)
        receive(event)

    return emit


def _inputs(inputs: Mapping[str, Any] | None) -> dict[str, Any]:
    """As they will read back from the history, so that a resumed turn sees the same."""
    try:
        return json.decode(json.encode(dict(inputs)), type=dict[str, Any]) if inputs else {}
    except (TypeError, ValueError, MsgspecError) as error:
        raise StudioError(f"Inputs must be JSON values, because they are stored with the chat: {error}") from None


def _answers(answers: Mapping[str, Answer | Mapping[str, Any]] | None) -> dict[str, Answer]:
    try:
        return convert(answers, dict[str, Answer]) if answers else {}
    except ValidationError as error:
        valid = 'text, a list of options, or {"decision": "approve" | "deny", "reason", "arguments"}'
        raise StudioError(f"An answer is {valid}: {error}") from None
