"""Driving turns from the command line, and printing what they do."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from studio.analysis.diagnostics.families.overrides import check_overrides
from studio.cli import TERMINATED
from studio.cli.options import eprint, print_json, reserve_standard_output
from studio.cli.terminal import EXIT_STATUS, Terminal, how_to_answer, question_text
from studio.core.events import Done, Event, TextDelta, TextWithdrawn, TurnStarted
from studio.core.records import Question
from studio.core.step_path import trace_id_of
from studio.core.trace_format import event_json
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.sources import ProjectFiles
from studio.store.finalize import chat_questions
from studio.traces.narration import result_json
from studio.traces.outline import printable

Drive = Callable[[Emit], Awaitable[Done]]


class Session:
    def __init__(self, runtime: Runtime, as_json: bool = False, as_events: bool = False) -> None:
        reserve_standard_output()
        self.runtime = runtime
        self._as_json = as_json
        self._as_events = as_events
        self._terminal = Terminal(prints_answer=not (as_json or as_events))
        self._done: Done | None = None
        runtime.tasks.emit = self._in_background
        if runtime.config_file and isinstance(runtime.source, ProjectFiles):
            for problem in check_overrides(runtime.source.project()):
                eprint(printable(f"{problem.path}:{problem.line}: {problem.message}"))

    def run(self, work: Awaitable[int]) -> int:
        async def then_close() -> int:
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            assert task
            before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
            try:
                return await work
            finally:
                signal.signal(signal.SIGTERM, before)
                await self.runtime.aclose()

        try:
            return asyncio.run(then_close())
        except asyncio.CancelledError:
            return TERMINATED

    async def once(self, drive: Drive) -> int:
        done = await self.turn(drive)
        if not (self._as_json or self._as_events):
            for question in done.questions:
                eprint(question_text(question))
                self.tell_how_to_answer(question)
        return EXIT_STATUS[done.status]

    def tell_how_to_answer(self, question: Question) -> None:
        runtime = self.runtime
        chat = runtime.journal.chat(runtime.journal.turn(trace_id_of(question.id)).chat_id)
        eprint(how_to_answer(question, chat, runtime.root, runtime.config_file))

    async def turn(self, drive: Drive) -> Done:
        """One turn, and the background tasks that it starts."""
        try:
            done = await drive(self._show)
            await self.runtime.tasks.idle()
        finally:
            self._report()  # Ctrl+C ends with a result too
        return done

    def _report(self) -> None:
        done, self._done = self._done, None
        if done and done.chat_id and done.trace_id:
            done.questions = chat_questions(self.runtime.journal, done.chat_id)
        if done and (self._as_events or self._as_json):
            print_json(event_json(done) if self._as_events else result_json(done))

    def _show(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event  # as an event it is held back, so that it is last even after background tasks
        if not self._as_events:
            self._terminal.show(event)
        elif not isinstance(event, Done):
            print_json(event_json(event))

    def _in_background(self, event: Event) -> None:
        if isinstance(event, Done | TurnStarted | TextDelta | TextWithdrawn):
            return
        if self._as_events:
            print_json(event_json(event))
        else:
            self._terminal.narrate(event)
