"""The chats that wait at an agent or a tool which a change takes away. What waits there would fail."""

import sys
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase

from studio.edits.refactoring import Refactoring, first_few
from studio.errors import StudioError
from studio.journal import places
from studio.journal.reading.chats import ChatFilter, find_chats
from studio.journal.records import OPEN, Chat, Span
from studio.journal.store import Journal
from studio.journal.summaries import one_line


def note_waiting_chats(work: Refactoring) -> None:
    """It reads the history. The note comes first, since Undo cannot bring back a call that has failed."""
    if not (work.lost_agents or work.lost_tools):
        return
    try:
        with closing(Journal.of(work.project.root)) as journal:
            chats = {chat.id: f"“{one_line(chat.title, 40)}”" for chat in _stranded(work, journal)}
    except StudioError as error:
        work.notes.insert(0, f"Whether a chat is waiting here is not known. {error}")
        return
    if chats:
        work.notes.insert(
            0,
            f"A call or task that waits here will fail, in {'these chats' if len(chats) > 1 else 'the chat'}"
            f" {first_few(list(chats.values()))}. Let it finish first.",
        )


def _stranded(work: Refactoring, journal: Journal) -> Iterator[Chat]:
    for listed in find_chats(journal, ChatFilter(status="waiting"), limit=sys.maxsize - 1).chats:
        if _waits_at_loss(work, journal, listed.trace_ids[-1]):
            yield listed.chat
    for task in journal.tasks():
        if task.status in ("scheduled", "running") and (
            task.assignment.get("agent_id") in work.lost_agents or _waits_at_loss(work, journal, task.trace_id)
        ):
            yield journal.chat(task.chat_id)


def _waits_at_loss(work: Refactoring, journal: Journal, trace_id: str) -> bool:
    spans = {span.id: span for span in journal.spans(trace_id)}
    for run in (span for span in spans.values() if span.kind == "agent" and span.status in OPEN):
        agent_id = step.detail.agent_id if (step := journal.step(run.id)) else None
        lost = [pattern for holder, pattern in work.lost_tools if holder == agent_id]
        calls = _unsettled_calls(journal, spans, run) if lost else ()
        if agent_id in work.lost_agents or any(fnmatchcase(name, pattern) for name in calls for pattern in lost):
            return True
    return False


def _unsettled_calls(journal: Journal, spans: dict[str, Span], run: Span) -> Iterator[str]:
    """Read from the run's latest reply: a call has no step while it waits for an approval, or for its turn."""
    ranks = (span.rank for span in spans.values() if span.parent_id == run.id and span.kind == "model")
    iteration = places.iteration_of(max(ranks, default=0))
    reply = journal.step(places.model(iteration).under(run.id))
    for number, call in enumerate(((reply and reply.output) or {}).get("tool_calls") or (), 1):
        span = spans.get(places.call(iteration, number).under(run.id))
        if span is None or span.status in OPEN:
            yield call["function"]["name"]
