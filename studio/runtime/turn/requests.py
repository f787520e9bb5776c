"""What a caller asks of a chat, and claiming the chat for it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import DecodeError, Struct, json

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.messages import Message
from studio.core.records import OPEN, Answer, Chat, Decision, Question, Task, Turn, means_yes
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import AgentRun, Steps, expect
from studio.errors import StudioError
from studio.runtime.renewal import renewed_inputs
from studio.store.finalize import open_questions, recover
from studio.store.journal import Journal, new_id
from studio.util.wording import one_line

TITLE_CHARS = 80
BlockingError = Callable[[Turn], Failure | None]  # what keeps that turn from going on


class TurnRequest(Struct, frozen=True):
    agent: str
    message: str | None = None
    inputs: Mapping[str, Any] = {}
    chat_id: str | None = None
    answers: Mapping[str, Answer] = {}  # by question id
    unattended: bool = False  # for a new chat
    earlier_messages: Sequence[Message] = ()  # for a caller that keeps the history itself


class TurnLease(Struct):
    """A turn, or one of its background tasks, that this process may now drive."""

    chat: Chat
    turn: Turn
    steps: Steps = {}  # empty unless it was waiting
    answers: dict[str, Answer] = {}
    task: Task | None = None

    @property
    def root_path(self) -> StepPath:
        return root_path_of(self.task)


def root_path_of(task: Task | None) -> StepPath:
    return step_path.root_of_task(task.span_id) if task else ROOT


def claim(
    journal: Journal, order: TurnRequest, agent_id: str, origin: str, config: str | None, blocking_error: BlockingError
) -> TurnLease | Failure:
    """Raises StudioError for a wrong call. A `blocking_error` leaves a waiting turn as it is, and is returned."""
    if order.chat_id is None and order.answers:
        raise StudioError("An answer needs the chat that asked the question.")
    if order.chat_id is not None:
        journal.chat(order.chat_id)  # a mistyped id must not create a history
    if order.message is not None and not order.message.strip():
        raise StudioError("The message is empty.")
    now = time.time()
    if order.chat_id is None:
        chat = Chat(
            new_id(16), agent_id, one_line(order.message or "", TITLE_CHARS), dict(order.inputs), origin, now, now
        )
        chat.unattended = order.unattended
        with journal.transaction():
            return _new_turn(journal, chat, order, 1, config)
    recover(journal)
    with journal.transaction():
        chat = journal.chat(order.chat_id)
        if chat.agent_id != agent_id:
            raise StudioError(f"That chat is with {chat.agent_id}, not {agent_id}.")
        renewed = renewed_inputs(chat, order.inputs)
        chat.inputs, chat.updated = chat.inputs | renewed, now
        turns = journal.turns(chat.id)
        current = next((turn for turn in turns if turn.status in OPEN), None)
        if task := _task_asked(journal, chat, order):
            return _resume(journal, chat, journal.turn(task.trace_id), task, order, renewed, blocking_error)
        if current and current.status == "running":
            raise StudioError("This chat is in the middle of a turn. Wait for it to end, or stop it.", code="chat_busy")
        if current:
            return _resume(journal, chat, current, None, order, renewed, blocking_error)
        if order.answers:
            raise StudioError(f"This chat has no open question “{next(iter(order.answers))}”.")
        return _new_turn(journal, chat, order, len(turns) + 1, config)


def steps_of(journal: Journal, trace_id: str, root: StepPath) -> Steps:
    return {path: step for path, step in journal.steps(trace_id).items() if step_path.in_same_scope(path, root)}


def _new_turn(journal: Journal, chat: Chat, order: TurnRequest, number: int, config: str | None) -> TurnLease:
    if order.message is None:
        raise StudioError("Give a message: nothing in this chat is waiting.")
    turn = Turn(new_id(), chat.id, number, "running", order.message, chat.updated, config=config)
    turn.earlier_messages = list(order.earlier_messages)
    journal.put_chat(chat)
    journal.put_turn(turn)
    return TurnLease(chat, turn)


def _resume(
    journal: Journal,
    chat: Chat,
    turn: Turn,
    task: Task | None,
    order: TurnRequest,
    renewed: dict[str, Any],
    blocking_error: BlockingError,
) -> TurnLease | Failure:
    root = root_path_of(task)
    steps = steps_of(journal, turn.id, root)
    answers = _match_answers(open_questions(steps, root), order)
    if reason := blocking_error(turn):
        return reason
    journal.put_chat(chat)
    if renewed:
        _record_renewal(journal, expect(steps[root], AgentRun), renewed)
    if task:
        journal.put_task(task, working=True)
    else:
        turn.status = "running"
        journal.put_turn(turn)
    return TurnLease(chat, turn, steps, answers, task)


def _record_renewal(journal: Journal, run: AgentRun, renewed: dict[str, Any]) -> None:
    """The run's record has only the inputs that it began with. These must still be masked after the next renewal."""
    run.renewed_inputs.append(renewed)
    journal.put_steps([run])


def _task_asked(journal: Journal, chat: Chat, order: TurnRequest) -> Task | None:
    """The background task that the answers are for, if they are for one."""
    if not order.answers:
        return None
    for task in journal.tasks(chat.id):
        root_id = step_path.BACKGROUND_CHILD.under(task.span_id)
        own = [step_path.in_same_scope(question_id, root_id) for question_id in order.answers]
        if task.status != "running" or not any(own):
            continue
        if order.message is not None or not all(own):
            raise StudioError(f"Answer the background task “{task.title}” by itself, in a call of its own.")
        if journal.is_working_on(task):
            raise StudioError(f"The background task “{task.title}” is still at work. Answer when it waits.")
        return task
    return None


def _match_answers(questions: list[Question], order: TurnRequest) -> dict[str, Answer]:
    by_id = {question.id: question for question in questions}
    answers = dict(order.answers)
    for question_id, answer in answers.items():
        question = by_id.get(question_id)
        if question is None:
            raise StudioError(f"This chat has no open question “{question_id}”. Open: {', '.join(by_id) or 'none'}.")
        if isinstance(answer, str) and question.kind == "approval":
            answers[question_id] = _decision_in(answer)
        if isinstance(answer, Decision) and question.kind != "approval":
            raise StudioError(f"“{question_id}” is a question, not an approval. Answer it with text.")
        if isinstance(answer, Decision) and answer.arguments is not None and question.arguments is None:
            raise StudioError(f"“{question_id}” has no arguments to edit.")
    if order.message is not None:
        oldest = next((question.id for question in questions if question.id not in answers), None)
        if oldest is None:
            advice = (
                "Send it when the turn has ended." if questions else "It waits for a scheduled sub-task; stop it first."
            )
            raise StudioError(f"This chat has no question that the message could answer. {advice}")
        answers[oldest] = order.message
    return answers


def _decision_in(text: str) -> Decision:
    """For text that names an approval by its id. Any other words deny it, and are the reason."""
    word = text.strip().lower()
    if word.startswith("{"):
        try:
            return json.decode(text, type=Decision)
        except DecodeError as error:
            form = '{"decision": "approve", "arguments": {…}}'
            raise StudioError(f"A decision as JSON has the form {form}: {error}") from None
    if word != "approve" and means_yes(text):  # a denial is surely not meant, yet only a decision approves
        raise StudioError(f"“{text}” is not a decision. Answer an approval with “approve” or “deny”.")
    return Decision("approve") if word == "approve" else Decision("deny", None if word == "deny" else text)
