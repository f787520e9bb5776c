"""`studio run`: one turn, or a conversation."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

from msgspec.structs import replace

from studio.cli import EXIT_OK, EXIT_WAITING
from studio.cli.opening import open_store
from studio.cli.options import add_config, add_inputs, add_project, eprint, pair, results, typed_text, unique
from studio.cli.session import Session
from studio.cli.terminal import EXIT_STATUS, question_text
from studio.core.records import Answer, Decision, Question, means_yes
from studio.core.uploads import Upload
from studio.errors import StudioError
from studio.project.definitions import AgentDef, Team
from studio.project.model_script import Starter, starters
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
    add_inputs(parser)
    parser.add_argument(
        "--attach", metavar="FILE", type=Path, action="append", default=[], help="send an image or a PDF along"
    )
    parser.add_argument("--user", type=typed_text, help="whose chat it is")
    parser.add_argument("--chat", metavar="ID", help="go on with this chat")
    parser.add_argument("--answer", metavar="ID=TEXT", type=pair, action="append", default=[], help="answer a question")
    parser.add_argument("--approve", metavar="ID", action="append", default=[], help="approve a call or a plan")
    parser.add_argument("--deny", metavar="ID", action="append", default=[], help="deny a call or a plan")
    parser.add_argument(
        "--decided-by", metavar="NAME", type=typed_text, help="who approves or denies; an approval by staff needs it"
    )
    add_config(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the result as one JSON object")
    form.add_argument("--events", action="store_true", help="print every event, as JSON Lines")


def run(options: Namespace) -> int:
    answers = _answers(options)
    if answers and not options.chat:
        raise StudioError("An answer needs --chat, with the chat that asked the question.")
    inputs = unique(options.input, "input")
    request = TurnRequest(
        options.agent,
        options.message,
        inputs,
        chat_id=options.chat,
        answers=answers,
        user=options.user,
        attachments=[Upload.from_path(path) for path in options.attach],
    )
    runtime = Runtime(options.project, origin="cli", config_file=options.config, store=open_store(options.project))
    session = Session(runtime, options.json, options.events)
    if request.message is None and not (answers or request.attachments):
        return session.run(_converse(session, request, options.decided_by))
    return session.run(session.once(partial(session.runtime.turn, request)))


def demonstrate(root: Path) -> int:
    """Run the project's first starter question, and print its trace."""

    runtime = Runtime(root, origin="cli", store=open_store(root))
    agent, starter = _first_starter(runtime.team(), root)
    print(f"{agent.name}> {starter.message}\n", flush=True)
    session = Session(runtime)
    request = TurnRequest(agent.id, starter.message, starter.inputs)
    status = session.run(session.once(partial(runtime.turn, request)))
    if turn := runtime.journal.latest_turn():
        print("", *trace_lines(runtime.journal.spans(turn.id)), sep="\n", file=results())
    runtime.journal.close()
    return status


def _first_starter(team: Team, root: Path) -> tuple[AgentDef, Starter]:
    for agent in team.agents.values():
        if not agent.parent_id:
            for starter in starters(team, agent):
                return agent, starter
    raise StudioError(f"This project has no starter question. Try: studio run {root} AGENT MESSAGE")


async def _converse(session: Session, request: TurnRequest, decided_by: str | None) -> int:
    """Take each line of input as a message, or as the answer to the oldest open question, until the input ends."""
    runtime = session.runtime
    agent = runtime.source.resolve(request.agent).agent
    keyboard = sys.stdin
    questions: list[Question] = []
    if request.chat_id:
        questions = chat_questions(runtime.journal, request.chat_id)
    elif keyboard.isatty():
        request = await _with_required_inputs(request, agent, keyboard)
    status = EXIT_WAITING if questions else EXIT_OK
    while True:
        question = questions[0] if questions else None
        if question:
            eprint(question_text(question))
            if question.by == "staff" and decided_by is None:
                session.tell_how_to_answer(question)
                return EXIT_WAITING
        prompt = "approve? [yes, or why not] " if question and question.tool else f"{agent.name}> "
        line = await _read_line(keyboard, prompt)
        if line is None:
            if question:
                session.tell_how_to_answer(question)
            return status
        if not line:
            continue
        if question:
            request = replace(request, message=None, answers={question.id: _typed_answer(question, line, decided_by)})
        else:
            request = replace(request, message=line, answers={})
        done = await session.turn(partial(runtime.turn, request))
        request = replace(request, chat_id=done.chat_id)
        status = EXIT_STATUS[done.status]
        if done.trace_id:  # a turn that never began leaves the questions open
            questions = done.questions


async def _with_required_inputs(request: TurnRequest, agent: AgentDef, keyboard: TextIO) -> TurnRequest:
    """Ask for each required input that the request lacks."""
    inputs = dict(request.inputs)
    for declared in agent.inputs:
        if declared.required and declared.name not in inputs:
            inputs[declared.name] = await _read_line(keyboard, f"{declared.name}: ") or ""
    return replace(request, inputs=inputs)


async def _read_line(keyboard: TextIO, prompt: str) -> str | None:
    """Read the next line. None at the end of input."""
    if keyboard.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    line = await Job(keyboard.readline).on(any_lane)
    return line.strip() if line else None


def _typed_answer(question: Question, line: str, decided_by: str | None) -> Answer:
    if question.kind == "approval" and means_yes(line):
        return Decision("approve", decided_by=decided_by)
    if question.kind == "approval" and decided_by is not None:
        return Decision("deny", line, decided_by=decided_by)
    return line


def _answers(options: Namespace) -> dict[str, Answer]:
    approvals = [(question_id, Decision("approve", decided_by=options.decided_by)) for question_id in options.approve]
    denials = [(question_id, Decision("deny", decided_by=options.decided_by)) for question_id in options.deny]
    return unique([*options.answer, *approvals, *denials], "question")
