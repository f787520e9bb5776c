"""The list of chats, and searching it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct, json

from studio.core.failures import Failure
from studio.core.records import Chat, Span, Turn, TurnStatus
from studio.core.step_path import BACKGROUND_CHILD
from studio.core.usage import NO_USAGE, Usage
from studio.store.journal import Journal
from studio.store.sqlite.database import record_reader
from studio.traces.search import folded
from studio.util.wording import one_line

PAGE_SIZE = 100
_BATCH = 500  # the connection is free for other threads between batches
_LEAD_IN = 30
_HAS_STATUS = """(SELECT iif(id IN (SELECT value FROM json_each(?)), 'failed', status) FROM turns
    WHERE chat_id = chats.id AND task_id IS NULL ORDER BY number DESC LIMIT 1) = ?"""
_IS_RUN = "json_extract(CAST(span AS TEXT), '$.kind') = 'agent'"
_HAS_AGENT = f"""EXISTS (SELECT 1 FROM json_each(?) WHERE value = chats.agent_id OR EXISTS (
    SELECT 1 FROM turns JOIN steps ON trace_id = turns.id
    WHERE chat_id = chats.id AND depth > 0 AND subject = value AND {_IS_RUN}))"""
_HAS_BACKGROUND = f"""EXISTS (SELECT 1 FROM steps
    WHERE trace_id = turns.id AND depth > 1 AND key GLOB '*.{BACKGROUND_CHILD.segment}')"""

Cursor = tuple[float, str]


class ChatFilter(Struct, frozen=True):
    """A chat must meet every part that is set."""

    text: str = ""  # words, each of which is somewhere in its title, messages, answers or errors; or its id
    agent: str | None = None  # the id, or the end of the id, of the chat's agent or of a sub-agent that ran in it
    status: TurnStatus | None = None  # of its latest turn
    since: float | None = None  # when it was last used
    before: float | None = None


class ListedChat(Struct):
    chat: Chat
    status: TurnStatus = "done"
    trace_ids: list[str] = []  # one for each turn; a background task's post is not a turn
    usage: Usage = NO_USAGE  # of a fork, without the steps that it kept
    excerpt: str = ""  # where the first word of the search stands, unless that is the title


class ChatPage(Struct):
    chats: list[ListedChat]
    next: Cursor | None  # pass it as `after`; unset on the last page


class _Said(Struct, gc=False):
    message: str
    answer: str = ""
    failure: Failure | None = None
    error: str | None = None  # in a record of format 1


_chat = record_reader(Chat)
_said = record_reader(_Said)
_span = record_reader(Span)
_usage = record_reader(Usage)
_EVERY_CHAT = ChatFilter()


def find_chats(
    journal: Journal, wanted: ChatFilter = _EVERY_CHAT, *, after: Cursor | None = None, limit: int = PAGE_SIZE
) -> ChatPage:
    """The most recently used first. Chats that arrive between two pages shift nothing."""
    words = folded(wanted.text).split()
    batches = _batches(journal, wanted, after, _BATCH if words else min(limit + 1, _BATCH))
    matches = (listed for batch in batches for listed in _matching(journal, batch, words))
    found = list(islice(matches, limit + 1))
    page = {listed.chat.id: listed for listed in found[:limit]}
    turns = _turns(journal, list(page), f"id, status, task_id, usage, {_HAS_BACKGROUND}")
    # A turn's record has its usage once it ends or waits, and a background task's comes only with its post.
    by_steps = {chat_id for chat_id, _, status, _, _, has_background in turns if has_background or status == "running"}
    cut_off = _cut_off(journal)
    for chat_id, trace_id, status, task_id, usage, _ in turns:
        listed = page[chat_id]
        is_by_steps = listed.chat.forked_from or chat_id in by_steps
        listed.usage += _spent_anew(journal, trace_id) if is_by_steps else _usage(usage)
        if task_id is None:
            listed.status = "failed" if trace_id in cut_off else status
            listed.trace_ids.append(trace_id)
    last = found[limit - 1].chat if len(found) > limit else None
    return ChatPage(found[:limit], (last.updated, last.id) if last else None)


def chat_agents(journal: Journal) -> list[str]:
    """The ids of the agents that have chats, and of the sub-agents that ran in them."""
    below = f"SELECT subject FROM steps WHERE depth > 0 AND subject IS NOT NULL AND {_IS_RUN}"
    return [agent for (agent,) in journal.database.rows(f"SELECT agent_id FROM chats UNION {below} ORDER BY 1")]


def revision(journal: Journal) -> object:
    """Differs from the last one, from the same journal, if anyone has written to the history since."""
    return journal.database.rows("SELECT data_version, total_changes() FROM pragma_data_version"), _cut_off(journal)


def _cut_off(journal: Journal) -> list[str]:
    """The turns that are stored as running, though nobody runs them. On a full disk they stay so."""
    return [turn.id for turn in journal.abandoned_turns()]


def _spent_anew(journal: Journal, trace_id: str) -> Usage:
    rows = journal.database.rows("SELECT span FROM steps WHERE trace_id = ? AND subject IS NOT NULL", (trace_id,))
    spans = (_span(span) for (span,) in rows)
    return sum((span.usage for span in spans if span.usage and not span.reused), NO_USAGE)


def _batches(journal: Journal, wanted: ChatFilter, after: Cursor | None, size: int) -> Iterator[list[Chat]]:
    agents = None
    if wanted.agent:
        name = folded(wanted.agent)
        named = [id_ for id_ in chat_agents(journal) if f"/{folded(id_)}".endswith((f"/{name}", f":{name}"))]
        agents = json.encode([wanted.agent] if wanted.agent in named else named).decode()
    conditions = {
        _HAS_AGENT: agents,
        "updated >= ?": wanted.since,
        "updated < ?": wanted.before,
    }
    given = {condition: [value] for condition, value in conditions.items() if value is not None}
    if wanted.status:
        given[_HAS_STATUS] = [json.encode(_cut_off(journal)).decode(), wanted.status]
    values = [value for own in given.values() for value in own]
    where = " AND ".join(["(updated, id) < (?, ?)", *given])
    sql = f"SELECT record FROM chats WHERE {where} ORDER BY updated DESC, id DESC LIMIT ?"
    after = after or (float("inf"), "")
    while batch := [_chat(record) for (record,) in journal.database.rows(sql, (*after, *values, size))]:
        yield batch
        after = (batch[-1].updated, batch[-1].id)


def _matching(journal: Journal, chats: list[Chat], words: list[str]) -> Iterator[ListedChat]:
    if not words:
        yield from map(ListedChat, chats)
        return
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for chat_id, record in _turns(journal, [chat.id for chat in chats], "record"):
        said = _said(record)
        texts[chat_id] += (said.message, said.answer, said.failure.full_text if said.failure else said.error or "")
    for chat in chats:
        text = folded("\n".join([chat.title, *texts[chat.id]]))
        if all(word in text or word == chat.id for word in words):
            yield ListedChat(chat, excerpt="" if words[0] in folded(chat.title) else _excerpt(texts[chat.id], words[0]))


def excerpt_of(turns: list[Turn], search: str) -> str:
    """Where the first word of the search stands in the turns. Empty if it is in none."""
    texts = [text for turn in turns for text in (turn.message, turn.answer, turn.error or "")]
    return _excerpt(texts, folded(search).split()[0])


def _excerpt(texts: list[str], word: str) -> str:
    text = next((text for text in texts if word in folded(text)), "")
    # Folding changes lengths, as of ß and …, so a place in the folded text is not one in the text.
    at = bisect_left(range(len(text)), folded(text).find(word), key=lambda end: len(folded(text[:end])))
    return one_line(text if at <= _LEAD_IN else f"…{text[at - _LEAD_IN :]}")


def _turns(journal: Journal, chat_ids: list[str], columns: str) -> list[Any]:
    sql = f"SELECT chat_id, {columns} FROM turns WHERE chat_id IN (SELECT value FROM json_each(?))"
    return journal.database.rows(f"{sql} ORDER BY chat_id, number", (json.encode(chat_ids).decode(),))
