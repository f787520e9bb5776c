"""`studio run`: one turn, or a conversation."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

from msgspec.structs import replace

from studio.cli import EXIT_OK, EXIT_WAITING
from studio.cli.options import add_config, add_project, eprint, open_store, reserve_standard_input, results, typed_text
from studio.cli.session import Session
from studio.cli.terminal import EXIT_STATUS, question_text
from studio.core.records import Answer, Decision, Question, means_yes
from studio.errors import StudioError
from studio.runtime.flows.threads import Job, any_lane
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.store.finalize import chat_questions
from studio.traces.outline import trace_lines

Value = TypeVar("Value")


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", help="such as banking, or banking/credit-card")
    parser.add_argument(
        "message", metavar="MESSAGE", type=typed_text, nargs="?", help="without one, or an answer: a conversation"
    )
    parser.add_argument(
        "--input",
        metavar="K=V",
        type=_pair,
        action="append",
        default=[],
        help="an input of the chat; a list or mapping as JSON",
    )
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
    if answers and not options.chat:
        raise StudioError("An answer needs --chat, with the chat that asked the question.")
    order = TurnRequest(options.agent, options.message, _unique(options.input, "input"), options.chat, answers)
    runtime = Runtime(options.project, origin="cli", config_file=options.config, store=open_store(options.project))
    session = Session(runtime, options.json, options.events)
    if order.message is None and not answers:
        return session.run(_converse(session, order))
    return session.run(session.once(partial(session.runtime.turn, order)))


def demonstrate(root: Path) -> int:
    """Run the project's first starter question, and print its trace."""
    from studio.project.model_script import starters

    runtime = Runtime(root, origin="cli", store=open_store(root))
    team = runtime.team()
    offered = ((agent, starter) for agent in team.agents.values() for starter in starters(team, agent))
    agent, starter = next(((agent, starter) for agent, starter in offered if not agent.parent_id), (None, None))
    if agent is None or starter is None:
        raise StudioError(f"This project has no starter question. Try: studio run {root} AGENT MESSAGE")
    print(f"{agent.name}> {starter.message}\n", flush=True)
    session = Session(runtime)
    status = session.run(session.once(partial(runtime.turn, TurnRequest(agent.id, starter.message, starter.inputs))))
    if turn := runtime.journal.latest_turn():
        print("", *trace_lines(runtime.journal.spans(turn.id)), sep="\n", file=results())
    runtime.journal.close()
    return status


async def _converse(session: Session, order: TurnRequest) -> int:
    runtime = session.runtime
    agent = runtime.source.resolve(order.agent).agent
    inputs, keyboard = dict(order.inputs), reserve_standard_input()
    for need in () if order.chat_id else agent.inputs:
        if need.required and need.name not in inputs and keyboard.isatty():
            inputs[need.name] = await _read(keyboard, f"{need.name}: ") or ""
    order = replace(order, inputs=inputs)
    questions = chat_questions(runtime.journal, order.chat_id) if order.chat_id else []
    status = EXIT_WAITING if questions else EXIT_OK
    while True:
        if questions:
            eprint(question_text(questions[0]))
        prompt = "approve? [yes, or why not] " if questions and questions[0].tool else f"{agent.name}> "
        line = await _read(keyboard, prompt)
        if line is None:
            if questions:
                session.tell_how_to_answer(questions[0])
            return status
        if line:
            answers = {questions[0].id: _typed_answer(questions[0], line)} if questions else {}
            done = await session.turn(
                partial(runtime.turn, replace(order, message=None if answers else line, answers=answers))
            )
            order = replace(order, chat_id=done.chat_id)
            status, questions = EXIT_STATUS[done.status], done.questions if done.trace_id else questions


async def _read(keyboard: TextIO, prompt: str) -> str | None:
    """The next line, or None at the end of input."""
    if keyboard.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    line = await Job(keyboard.readline).on(any_lane)
    return line.strip() if line else None


def _typed_answer(question: Question, line: str) -> Answer:
    if question.kind == "approval" and means_yes(line):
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
