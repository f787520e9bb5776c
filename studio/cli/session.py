"""Driving turns from the command line, and printing what they do."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from studio.analysis.diagnostics.families.overrides import check_overrides
from studio.cli import EXIT_TERMINATED
from studio.cli.options import eprint, print_json, reserve_standard_output
from studio.cli.terminal import EXIT_STATUS, Terminal, how_to_answer, question_text
from studio.core.events import Done, Event, TextDelta, TextWithdrawn, ThinkingDelta, ThinkingWithdrawn, TurnStarted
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
    """A command's use of a runtime: it prints the turns as text, JSON or events, and closes the runtime."""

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
        """Run the work on a new event loop, and give its exit status. SIGTERM cancels it."""

        async def then_close() -> int:
            loop = asyncio.get_running_loop()
            task = asyncio.current_task()
            assert task
            previous_handler = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
            try:
                return await work
            finally:
                signal.signal(signal.SIGTERM, previous_handler)
                await self.runtime.aclose()

        try:
            return asyncio.run(then_close())
        except asyncio.CancelledError:
            return EXIT_TERMINATED

    async def once(self, drive: Drive) -> int:
        """Run one turn, say how to answer its questions, and give the exit status."""
        done = await self.turn(drive)
        if not (self._as_json or self._as_events):
            for question in done.questions:
                eprint(question_text(question))
                self.tell_how_to_answer(question)
        return EXIT_STATUS[done.status]

    def tell_how_to_answer(self, question: Question) -> None:
        runtime = self.runtime
        turn = runtime.journal.turn(trace_id_of(question.id))
        chat = runtime.journal.chat(turn.chat_id)
        eprint(how_to_answer(question, chat, runtime.root, runtime.config_file))

    async def turn(self, drive: Drive) -> Done:
        """Run one turn, and wait for the background tasks that it starts."""
        try:
            done = await drive(self._show)
            await self.runtime.tasks.idle()
        finally:
            self._print_result()  # Ctrl+C ends with a result too
        return done

    def _print_result(self) -> None:
        done = self._done
        if done is None:
            return
        self._done = None
        if done.chat_id and done.trace_id:
            done.questions = chat_questions(self.runtime.journal, done.chat_id)
        if self._as_events:
            print_json(event_json(done))
        elif self._as_json:
            print_json(result_json(done))

    def _show(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event  # as an event it is held back, so that it is last even after background tasks
        if not self._as_events:
            self._terminal.show(event)
        elif not isinstance(event, Done):
            print_json(event_json(event))

    def _in_background(self, event: Event) -> None:
        if isinstance(event, Done | TurnStarted | TextDelta | TextWithdrawn | ThinkingDelta | ThinkingWithdrawn):
            return
        if self._as_events:
            print_json(event_json(event))
        else:
            self._terminal.narrate(event)
