"""`studio run`: one turn, or a conversation."""

import asyncio
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from studio.cli import FINE
from studio.cli.options import add_config, add_project, print_json, tell, typed_text
from studio.cli.terminal import EXIT_STATUS, Terminal, how_to_answer, question_text
from studio.errors import StudioError
from studio.journal.closing import chat_questions
from studio.journal.events import Done, Event, TextDelta, TextWithdrawn, TurnStarted
from studio.journal.outline import trace_lines
from studio.journal.records import Answer, Decision, Question
from studio.journal.results import result_json
from studio.runtime.engine import Runtime
from studio.runtime.flows.threads import Job, any_lane
from studio.runtime.orders import Order

Value = TypeVar("Value")


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", help="such as banking, or banking/credit-card")
    parser.add_argument(
        "message", metavar="MESSAGE", type=typed_text, nargs="?", help="without one, or an answer: a conversation"
    )
    parser.add_argument("--input", metavar="K=V", type=_pair, action="append", default=[], help="an input of the chat")
    parser.add_argument("--chat", metavar="ID", help="go on with this chat")
    parser.add_argument(
        "--answer", metavar="ID=TEXT", type=_pair, action="append", default=[], help="answer a question"
    )
    parser.add_argument("--approve", metavar="ID", action="append", default=[], help="approve a call or a plan")
    parser.add_argument("--deny", metavar="ID", action="append", default=[], help="deny a call or a plan")
    add_config(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the result as one JSON object")
    form.add_argument("--events", action="store_true", help="print every event, as JSON Lines")


def run(options: Namespace) -> int:
    answers = _answers(options)
    order = Order(options.agent, options.message, _unique(options.input, "input"), options.chat, answers)
    session = _Session(Runtime(options.project, origin="cli", config_file=options.config), options.json, options.events)
    if order.message is None and not answers:
        return asyncio.run(session.closing(session.converse(order)))
    return asyncio.run(session.closing(session.once(order)))


def demonstrate(root: Path) -> int:
    """Run the project's first starter question, and print its trace."""
    from studio.project.script import starters

    runtime = Runtime(root, origin="cli")
    team = runtime.team()
    offered = ((agent, starter) for agent in team.agents.values() for starter in starters(team, agent))
    agent, starter = next(((agent, starter) for agent, starter in offered if not agent.parent_id), (None, None))
    if agent is None or starter is None:
        raise StudioError(f"This project has no starter question. Try: studio run {root} AGENT MESSAGE")
    print(f"{agent.name}> {starter.message}\n", flush=True)
    session = _Session(runtime, as_json=False, as_events=False)
    status = asyncio.run(session.closing(session.once(Order(agent.id, starter.message, starter.inputs))))
    if turn := runtime.journal.latest_turn():
        print("", *trace_lines(runtime.journal.spans(turn.id)), sep="\n")
    runtime.journal.close()
    return status


class _Session:
    def __init__(self, runtime: Runtime, as_json: bool, as_events: bool) -> None:
        self._runtime = runtime
        self._as_json = as_json
        self._as_events = as_events
        self._terminal = Terminal(prints_answer=not (as_json or as_events))
        self._done: Done | None = None
        runtime.tasks.emit = self._in_background

    async def closing(self, work: Awaitable[int]) -> int:
        try:
            return await work
        finally:
            await self._runtime.aclose()

    async def once(self, order: Order) -> int:
        done = await self._turn(order)
        if not (self._as_json or self._as_events):
            for question in done.questions:
                tell(f"{question_text(question)}\n{how_to_answer(question, done.chat_id or '')}")
        return EXIT_STATUS[done.status]

    async def converse(self, order: Order) -> int:
        agent = self._runtime.source.start(order.agent).agent
        inputs = dict(order.inputs)
        for need in () if order.chat_id else agent.inputs:
            if need.required and need.name not in inputs and sys.stdin.isatty():
                inputs[need.name] = await _read(f"{need.name}: ") or ""
        order = replace(order, inputs=inputs)
        status, questions = FINE, chat_questions(self._runtime.journal, order.chat_id) if order.chat_id else []
        while True:
            if questions:
                tell(question_text(questions[0]))
            line = await _read(
                "approve? [yes, or a reason not to] " if questions and questions[0].tool else f"{agent.name}> "
            )
            if line is None:
                return status
            if line:
                answers = {questions[0].id: _typed_answer(questions[0], line)} if questions else {}
                done = await self._turn(replace(order, message=None if questions else line, answers=answers))
                order = replace(order, chat_id=done.chat_id)
                status, questions = EXIT_STATUS[done.status], done.questions

    async def _turn(self, order: Order) -> Done:
        self._done = None
        try:
            await self._runtime.turn(order, self._show)
            await self._runtime.tasks.idle()
        finally:
            if done := self._done:  # Ctrl+C ends with a result too
                if done.chat_id:
                    waiting = chat_questions(self._runtime.journal, done.chat_id)
                    done.questions += [question for question in waiting if question not in done.questions]
                if self._as_events or self._as_json:
                    print_json(done if self._as_events else result_json(done))
        assert done
        return done

    def _show(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event  # as an event it is held back, so that it is last even after background tasks
        if not self._as_events:
            self._terminal.show(event)
        elif not isinstance(event, Done):
            print_json(event)

    def _in_background(self, event: Event) -> None:
        if isinstance(event, Done | TurnStarted | TextDelta | TextWithdrawn):
            return
        if self._as_events:
            print_json(event)
        else:
            self._terminal.narrate(event)


async def _read(prompt: str) -> str | None:
    """The next line, or None at the end of input."""
    if sys.stdin.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    line = await Job(sys.stdin.readline).on(any_lane)
    return line.strip() if line else None


def _typed_answer(question: Question, line: str) -> Answer:
    if question.kind == "approval" and line.lower() in ("y", "yes"):
        return Decision("approve")
    return line


def _answers(options: Namespace) -> dict[str, Answer]:
    decisions = [(id_, Decision("approve")) for id_ in options.approve] + [
        (id_, Decision("deny")) for id_ in options.deny
    ]
    return _unique([*options.answer, *decisions], "question")


def _unique(pairs: list[tuple[str, Value]], noun: str) -> dict[str, Value]:
    values = dict(pairs)
    for name, value in pairs:
        if values[name] != value:
            raise StudioError(f"The {noun} “{name}” is given twice, differently.")
    return values


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = typed_text(text).partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"“{text}” needs the form NAME=VALUE")
    return name.strip(), value
