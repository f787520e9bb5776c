"""Erasing chats whatever their state: those of one user, those with certain inputs, and those past their time."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from studio.core.records import Chat
from studio.errors import StudioError
from studio.store.journal import Journal
from studio.traces.chat_list import ChatFilter, every_chat
from studio.traces.experiments.retention import erase_chosen

_BATCH = 200  # old chats in one transaction, during which no turn can write


def erase_chats(journal: Journal, root: Path, chat_ids: list[str]) -> int:
    """Erase those of the chats that exist, and count them. A turn or a task at work in one can write no more."""
    return erase_chosen(journal, root, chat_ids, lambda at_work: [chat.id for chat in _existing(journal, chat_ids)])


def old_chat_batches(journal: Journal, before: float) -> Iterator[list[str]]:
    """List the chats that got no request since then, a batch at a time."""
    chats = every_chat(journal, ChatFilter(before=before))
    while batch := [chat.id for chat in islice(chats, _BATCH)]:
        yield batch


def erase_expired(journal: Journal, root: Path, chat_ids: list[str], before: float) -> int:
    """Erase those of the chats in which nothing has happened since then, and nothing is still to come."""

    def expired(at_work: set[str]) -> list[str]:
        chats = _existing(journal, [chat_id for chat_id in chat_ids if chat_id not in at_work])
        return [chat.id for chat in chats if _has_expired(journal, chat, before)]

    return erase_chosen(journal, root, chat_ids, expired)


def _has_expired(journal: Journal, chat: Chat, before: float) -> bool:
    """A question that the user left unanswered keeps no chat. A scheduled task or an approval for staff does."""
    latest = journal.turn_numbered(chat.id, journal.turn_count(chat.id))
    if chat.updated >= before or (latest and (latest.ended or latest.started) >= before):
        return False
    waiting = journal.open_turn(chat.id)
    if waiting and waiting.awaits_staff:
        return False
    for task in journal.tasks(chat.id):
        if task.status == "scheduled" or task.run_at >= before or (task.status == "running" and task.awaits_staff):
            return False
    return True


def _existing(journal: Journal, chat_ids: list[str]) -> Iterator[Chat]:
    for chat_id in chat_ids:
        try:
            yield journal.chat(chat_id)
        except StudioError as error:
            if error.code != "chat_not_found":  # another process may have erased it meanwhile
                raise
