"""Finds in the history the chats that wait at an agent or a tool."""

import sys
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from studio.analysis.edits.removed import Removed
from studio.core import step_path
from studio.core.records import OPEN, Chat, Span
from studio.core.steps import AgentRun, ModelCall, expect
from studio.store.journal import Journal
from studio.store.opening import journal_of
from studio.traces.chat_list import ChatFilter, find_chats


def chats_waiting_at(root: Path, lost: Removed) -> list[Chat]:
    """List the chats in which a call or a task waits at anything that is lost. One may come more than once."""
    with closing(journal_of(root)) as journal:
        return list(_stranded(lost, journal))


def _stranded(lost: Removed, journal: Journal) -> Iterator[Chat]:
    for listed in find_chats(journal, ChatFilter(status="waiting"), limit=sys.maxsize - 1).chats:
        if _waits_at_loss(lost, journal, listed.trace_ids[-1]):
            yield listed.chat
    for task in journal.tasks():
        if task.status in ("scheduled", "running") and (
            task.assignment.get("agent_id") in lost.agents or _waits_at_loss(lost, journal, task.trace_id)
        ):
            yield journal.chat(task.chat_id)


def _waits_at_loss(lost: Removed, journal: Journal, trace_id: str) -> bool:
    spans = {span.id: span for span in journal.spans(trace_id)}
    for run in (span for span in spans.values() if span.kind == "agent" and span.status in OPEN):
        agent_id = expect(journal.step(run.id), AgentRun).agent_id
        patterns = [pattern for holder, pattern in lost.tools if holder == agent_id]
        calls = _unsettled_calls(journal, spans, run) if patterns else ()
        if agent_id in lost.agents or any(fnmatchcase(name, pattern) for name in calls for pattern in patterns):
            return True
    return False


def _unsettled_calls(journal: Journal, spans: dict[str, Span], run: Span) -> Iterator[str]:
    """Read from the run's latest reply: a call has no step while it waits for an approval, or for its turn."""
    sort_keys = (span.sort_key for span in spans.values() if span.parent_id == run.id and span.kind == "model")
    iteration = step_path.iteration_of(max(sort_keys, default=0))
    last = journal.step(step_path.model(iteration).under(run.id))
    calls = last.reply.tool_calls if isinstance(last, ModelCall) else ()
    for number, call in enumerate(calls, 1):
        span = spans.get(step_path.call(iteration, number).under(run.id))
        if span is None or span.status in OPEN:
            yield call.name
