"""The queries of a journal that go over many chats: lists, searches and statistics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from studio.core.records import ANALYST_ORIGIN, EXPERIMENT_ORIGIN, Chat, Span, Turn, TurnStatus
from studio.core.step_path import BACKGROUND_CHILD
from studio.core.usage import Usage
from studio.store.journal import (
    ChatQuery,
    CountedSpans,
    TurnSummary,
    TurnTexts,
)
from studio.store.sql.queries import SqlQueries
from studio.store.sql.rows import read_chat, read_span, record_reader

_TRACES_AT_ONCE = 200

_HAS_BACKGROUND_RUN = f"""EXISTS (SELECT 1 FROM steps
    WHERE trace_id = turns.id AND depth > 1 AND key LIKE '%.{BACKGROUND_CHILD.segment}')"""
AT_WORK = "SELECT chat_id FROM turns WHERE owner IS NOT NULL UNION SELECT chat_id FROM tasks WHERE owner IS NOT NULL"

_read_usage = record_reader(Usage)
_read_texts = record_reader(TurnTexts)


class SqlLists(SqlQueries, ABC):
    """The lists and statistics of a `Journal`, which describes its methods."""

    @abstractmethod
    def abandoned_turns(self) -> list[Turn]: ...

    def chat_page(self, query: ChatQuery, after: tuple[float, str] | None, limit: int) -> list[Chat]:
        conditions = ["(updated, id) < (?, ?)"]
        values: list[object] = list(after or (math.inf, ""))
        if query.origin is None:
            conditions.append(self._sql.is_no_experiment)
        else:
            conditions.append(f"{self._sql.chat_origin} = ?")
            values.append(query.origin)
        if query.user is not None:
            conditions.append(self._sql.is_of_user)
            values += self._sql.user_values(query.user)
        if query.awaits_staff:
            conditions.append(self._awaits_staff())
        if query.rating == 0:
            conditions.append(self._is_unrated())
        elif query.rating is not None:
            rating = self._sql.turn_rating
            conditions.append(f"id IN (SELECT chat_id FROM turns WHERE {rating} != 0 AND {rating} = ?)")
            values.append(query.rating)
        if query.agent_ids is not None:
            conditions.append(self._has_agent())
            values += [self._list(query.agent_ids)] * 2
        if query.since is not None:
            conditions.append("updated >= ?")
            values.append(query.since)
        if query.before is not None:
            conditions.append("updated < ?")
            values.append(query.before)
        if query.status is not None:
            conditions.append(self._has_status())
            values += [self._list(turn.id for turn in self.abandoned_turns()), query.status]
        sql = f"SELECT record FROM chats WHERE {' AND '.join(conditions)} ORDER BY updated DESC, id DESC LIMIT ?"
        return [read_chat(record) for record in self._values(sql, *values, limit)]

    def _awaits_staff(self) -> str:
        return f"""id IN (SELECT chat_id FROM turns WHERE {self._sql.turn_awaits_staff} UNION
            SELECT chat_id FROM tasks WHERE status = 'running' AND owner IS NULL AND {self._sql.task_awaits_staff})"""

    def _is_unrated(self) -> str:
        return f"NOT EXISTS (SELECT 1 FROM turns WHERE chat_id = chats.id AND {self._sql.turn_rating} != 0)"

    def _has_agent(self) -> str:
        """Give a condition on a chat, which takes the list of agents twice."""
        return f"""(agent_id IN {self._sql.listed} OR EXISTS (SELECT 1 FROM turns JOIN steps ON trace_id = turns.id
            WHERE chat_id = chats.id AND depth > 0 AND subject IN {self._sql.listed} AND {self._sql.is_run}))"""

    def _has_status(self) -> str:
        """Give a condition on a chat, which takes the list of abandoned turns and then the status."""
        latest = f"""(SELECT CASE WHEN id IN {self._sql.listed} THEN 'failed' ELSE status END FROM turns
            WHERE chat_id = chats.id AND task_id IS NULL ORDER BY number DESC LIMIT 1)"""
        done_unless_test_failed = f"CASE WHEN {self._sql.chat_verdict} != 'passed' THEN 'failed' ELSE 'done' END"
        return f"replace({latest}, 'done', {done_unless_test_failed}) = ?"

    def agent_ids(self) -> list[str]:
        of_chats = "SELECT agent_id FROM chats WHERE agent_id IS NOT NULL"
        of_runs = f"""SELECT subject FROM steps
            WHERE depth > 0 AND subject IS NOT NULL AND {self._sql.is_run}
            AND {self._sql.trace_is_kept.format("trace_id")}"""
        return self._values(f"{of_chats} UNION {of_runs} ORDER BY 1")

    def statuses_other_than_done(self, chat_ids: list[str]) -> dict[str, TurnStatus]:
        # Few turns are in the index `turns_not_done`, so this reads no page of the chats that ended well.
        later = "SELECT 1 FROM turns WHERE chat_id = latest.chat_id AND number > latest.number AND task_id IS NULL"
        sql = f"""SELECT chat_id, id, status FROM turns AS latest
            WHERE chat_id IN {self._sql.listed} AND status != 'done' AND task_id IS NULL AND NOT EXISTS ({later})"""
        rows = self.database.rows(sql, (self._list(chat_ids),))
        is_any_running = any(status == "running" for _, _, status in rows)
        abandoned = {turn.id for turn in self.abandoned_turns()} if is_any_running else ()
        return {chat_id: "failed" if trace_id in abandoned else status for chat_id, trace_id, status in rows}

    def turn_summaries(self, chat_ids: list[str]) -> list[TurnSummary]:
        rating = self._sql.turn_rating
        rated = f"SELECT id, {rating} FROM turns WHERE chat_id IN {self._sql.listed} AND {rating} != 0"
        ratings = dict(self.database.rows(rated, (self._list(chat_ids),)))
        rows = self._turn_columns(chat_ids, f"chat_id, id, status, task_id, usage, {_HAS_BACKGROUND_RUN}")
        return [
            TurnSummary(
                chat_id,
                trace_id,
                status,
                task_id,
                _read_usage(usage),
                bool(has_background_run),
                ratings.get(trace_id, 0),
            )
            for chat_id, trace_id, status, task_id, usage, has_background_run in rows
        ]

    def turn_texts(self, chat_ids: list[str]) -> list[TurnTexts]:
        return [_read_texts(record) for (record,) in self._turn_columns(chat_ids, "record")]

    def paid_spans(self, trace_id: str) -> list[Span]:
        spans = self._values("SELECT span FROM steps WHERE trace_id = ? AND subject IS NOT NULL", trace_id)
        return [read_span(span) for span in spans]

    def counted_spans(self, since: float, before: float, origin: str | None = None) -> Iterator[CountedSpans]:
        in_period = "counted >= ? AND counted < ?"
        trace = self._sql.unindexed.format("trace_id")  # so that the index of times is used
        traces = f"SELECT DISTINCT {trace} FROM steps WHERE {in_period} AND {self._sql.trace_is_kept.format(trace)}"
        of_origin = f"SELECT id FROM turns WHERE chat_id IN (SELECT id FROM chats WHERE {self._sql.chat_origin} = ?)"
        traces += f" AND {trace} {'IN' if origin else 'NOT IN'} ({of_origin})"
        trace_ids = self._values(traces, since, before, origin or EXPERIMENT_ORIGIN)
        sql = f"SELECT span, subject, {in_period} FROM steps WHERE trace_id IN {self._sql.listed}"
        for start in range(0, len(trace_ids), _TRACES_AT_ONCE):
            some = self._list(trace_ids[start : start + _TRACES_AT_ONCE])
            batch = CountedSpans([], {}, [])
            for stored, subject, is_counted in self.database.rows(sql, (since, before, some)):
                span = read_span(stored)
                batch.spans.append(span)
                if subject:
                    batch.subjects[span.id] = subject
                if is_counted:
                    batch.counted.append(span)
            yield batch

    def old_chat_ids(self, before: float) -> list[str]:
        used_since = "SELECT 1 FROM turns WHERE chat_id = chats.id AND started >= ?1"
        sql = f"SELECT id FROM chats WHERE updated < ?1 AND NOT EXISTS ({used_since}) ORDER BY updated DESC"
        return self._values(sql, before)

    def unfinished_chat_ids(self) -> set[str]:
        sql = f"""{AT_WORK} UNION SELECT chat_id FROM turns WHERE status = 'waiting'
            UNION SELECT chat_id FROM tasks WHERE status IN ('scheduled', 'running')"""
        return set(self._values(sql))

    def untouched_chats(self, origin: str) -> list[Chat]:
        sql = f"""SELECT record FROM chats
            WHERE {self._sql.chat_origin} = ? AND {self._sql.chat_created} = updated AND {self._is_unrated()}"""
        return [read_chat(record) for record in self._values(sql, origin)]

    def analyst_chats(self) -> list[Chat]:
        # With the origin as a parameter, the index `chats_of_analyst` would not be used.
        records = self._values(f"SELECT record FROM chats WHERE {self._sql.chat_origin} = '{ANALYST_ORIGIN}'")
        return [read_chat(record) for record in records]

    def existing_chat_ids(self, chat_ids: list[str]) -> set[str]:
        return set(self._values(f"SELECT id FROM chats WHERE id IN {self._sql.listed}", self._list(chat_ids)))

    def _turn_columns(self, chat_ids: list[str], columns: str) -> list[Any]:
        sql = f"SELECT {columns} FROM turns WHERE chat_id IN {self._sql.listed} ORDER BY chat_id, number"
        return self.database.rows(sql, (self._list(chat_ids),))
