"""Renaming and deleting chats."""

from msgspec import Struct, json

from studio.errors import StudioError
from studio.journal.closing import recover
from studio.journal.database import JournalError
from studio.journal.records import Chat
from studio.journal.store import Journal

LONGEST_TITLE = 200
# Rewriting a larger file could keep a running turn from its history for longer than it will wait.
_REWRITTEN_BESIDE_WORK = 200_000_000
_AT_WORK = "SELECT chat_id FROM turns WHERE owner IS NOT NULL UNION SELECT chat_id FROM tasks WHERE owner IS NOT NULL"


class Cleared(Struct, frozen=True):
    deleted: int
    spared: int  # old enough, but at work or with a task still to finish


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


def delete_chat(journal: Journal, chat_id: str) -> None:
    """With its turns, its steps and its tasks, scheduled ones included."""
    title = journal.chat(chat_id).title
    recover(journal)
    with journal.transaction():
        if (chat_id,) in journal.database.rows(_AT_WORK):
            raise StudioError(f"A turn or a task of “{title}” is running. Stop it, then delete the chat.")
        _delete(journal, [chat_id])
    _erase_leftovers(journal)


def old_chats(journal: Journal, before: float) -> list[str]:
    """The ids of the chats in which nothing has begun since then."""
    later = "SELECT chat_id FROM turns WHERE started >= ?1"
    rows = journal.database.rows(f"SELECT id FROM chats WHERE updated < ?1 AND id NOT IN ({later})", (before,))
    return [chat_id for (chat_id,) in rows]


def clear_out(journal: Journal, before: float) -> Cleared:
    if not old_chats(journal, before):
        return Cleared(0, 0)
    recover(journal)
    with journal.transaction():
        old = set(old_chats(journal, before))
        unfinished = f"{_AT_WORK} UNION SELECT chat_id FROM tasks WHERE status IN ('scheduled', 'running')"
        doomed = old - {chat_id for (chat_id,) in journal.database.rows(unfinished)}
        _delete(journal, list(doomed))
    _erase_leftovers(journal)
    return Cleared(len(doomed), len(old) - len(doomed))


def _delete(journal: Journal, chat_ids: list[str]) -> None:
    chats = "(SELECT value FROM json_each(?))"
    for rows in (
        f"steps WHERE trace_id IN (SELECT id FROM turns WHERE chat_id IN {chats})",
        f"turns WHERE chat_id IN {chats}",
        f"tasks WHERE chat_id IN {chats}",
        f"chats WHERE id IN {chats}",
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
