"""Renaming and deleting chats."""

from collections.abc import Collection

from msgspec import Struct, json

from studio.core.records import Chat
from studio.errors import StudioError
from studio.store.finalize import chat_questions, recover
from studio.store.journal import Journal
from studio.store.sqlite.database import JournalError

LONGEST_TITLE = 200
# Rewriting a larger file could keep a running turn from its history for longer than it will wait.
_REWRITTEN_BESIDE_WORK = 200_000_000
_GIVEN = "(SELECT value FROM json_each(?))"
_AT_WORK = "SELECT chat_id FROM turns WHERE owner IS NOT NULL UNION SELECT chat_id FROM tasks WHERE owner IS NOT NULL"


class Cleared(Struct, frozen=True):
    deleted: int
    spared: int  # old enough, but with a turn or a task still to finish
    waiting: int = 0  # those of the spared that wait for an approval or an answer


class Clearing(Struct, frozen=True):
    """What clearing out would delete."""

    chat_ids: list[str]
    turns: int
    spared: int
    newest: list[Chat]  # a few of them
    waiting: int = 0  # as in `Cleared`


def rename_chat(journal: Journal, chat_id: str, title: str) -> Chat:
    title = " ".join(title.split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise StudioError(f"A title needs 1 to {LONGEST_TITLE} characters.")
    journal.chat(chat_id)  # a mistyped id must not create a history
    with journal.transaction():
        chat = journal.chat(chat_id)
        chat.title = title
        journal.put_chat(chat)
    return chat


def delete_chat(journal: Journal, *chat_ids: str) -> None:
    """With their turns, steps and tasks, scheduled ones included. If one is at work, none is deleted."""
    titles = {chat_id: journal.chat(chat_id).title for chat_id in chat_ids}
    recover(journal)
    with journal.transaction():
        for (chat_id,) in journal.database.rows(_AT_WORK):
            if chat_id in titles:
                raise StudioError(f"A turn or a task of “{titles[chat_id]}” is running. Stop it, then delete the chat.")
        delete_rows(journal, list(titles))
    _erase_leftovers(journal)


def old_chats(journal: Journal, before: float) -> list[str]:
    """The ids of the chats in which nothing has begun since then."""
    later = "SELECT chat_id FROM turns WHERE started >= ?1"
    rows = journal.database.rows(f"SELECT id FROM chats WHERE updated < ?1 AND id NOT IN ({later})", (before,))
    return [chat_id for (chat_id,) in rows]


def plan_clearing(journal: Journal, before: float) -> Clearing:
    recover(journal)
    old = set(old_chats(journal, before))
    spared = old & _unfinished(journal)
    doomed, waiting = list(old - spared), _count_waiting(journal, spared)
    if not doomed:
        return Clearing([], 0, len(spared), [], waiting)
    rows, given = journal.database.rows, (json.encode(doomed).decode(),)
    ((turns,),) = rows(f"SELECT count(*) FROM turns WHERE chat_id IN {_GIVEN} AND task_id IS NULL", given)
    newest = rows(f"SELECT id FROM chats WHERE id IN {_GIVEN} ORDER BY updated DESC LIMIT 3", given)
    return Clearing(doomed, turns, len(spared), [journal.chat(chat_id) for (chat_id,) in newest], waiting)


def clear_out(journal: Journal, before: float, only: Collection[str] | None = None) -> Cleared:
    """With `only`, no chat goes that the user was not told of."""
    if not old_chats(journal, before):
        return Cleared(0, 0)
    recover(journal)
    with journal.transaction():
        old = set(old_chats(journal, before))
        doomed = (old if only is None else old.intersection(only)) - _unfinished(journal)
        delete_rows(journal, list(doomed))
    _erase_leftovers(journal)
    return Cleared(len(doomed), len(old) - len(doomed), _count_waiting(journal, old - doomed))


def _unfinished(journal: Journal) -> set[str]:
    sql = f"""{_AT_WORK} UNION SELECT chat_id FROM turns WHERE status = 'waiting'
        UNION SELECT chat_id FROM tasks WHERE status IN ('scheduled', 'running')"""
    return {chat_id for (chat_id,) in journal.database.rows(sql)}


def _count_waiting(journal: Journal, chat_ids: set[str]) -> int:
    return sum(bool(chat_questions(journal, chat_id)) for chat_id in chat_ids)


def delete_rows(journal: Journal, chat_ids: list[str]) -> None:
    """Within the caller's transaction, with no check, and with no erasing of what SQLite leaves behind."""
    for rows in (
        f"steps WHERE trace_id IN (SELECT id FROM turns WHERE chat_id IN {_GIVEN})",
        f"turns WHERE chat_id IN {_GIVEN}",
        f"tasks WHERE chat_id IN {_GIVEN}",
        f"chats WHERE id IN {_GIVEN}",
    ):
        journal.database.rows(f"DELETE FROM {rows}", (json.encode(chat_ids).decode(),))


def _erase_leftovers(journal: Journal) -> None:
    """SQLite zeroes a deleted row, but copies of it stay in the log, and in pages that it was once moved out of."""
    database = journal.database
    ((size,),) = database.rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    if size <= _REWRITTEN_BESIDE_WORK or not database.rows(_AT_WORK):
        database.rows("VACUUM")
    if database.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise JournalError(
            f"Deleted, but another program is reading {database.path}. The text stays on the disk until it closes."
        )
