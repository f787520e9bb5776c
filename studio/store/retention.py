"""Naming and deleting chats."""

from collections.abc import Collection

from msgspec import Struct

from studio.core.records import Chat
from studio.errors import StudioError
from studio.store.finalize import chat_questions
from studio.store.journal import Journal
from studio.util.wording import one_line

LONGEST_TITLE = 200
_DEFAULT_TITLE_CHARS = 80
_EXAMPLES = 3


class Cleared(Struct, frozen=True):
    """What clearing out did."""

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


def title_for(first_message: str) -> str:
    """Give the title that a chat has until it is renamed."""
    return one_line(first_message, _DEFAULT_TITLE_CHARS)


def rename_chat(journal: Journal, chat_id: str, title: str) -> Chat:
    title = " ".join(title.split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise StudioError(f"A title needs 1 to {LONGEST_TITLE} characters.")
    journal.chat(chat_id)  # a mistyped id must not create a history
    return journal.set_title(chat_id, title)


def delete_chat(journal: Journal, *chat_ids: str) -> None:
    """Delete the chats with their turns, steps and tasks. If one of them is at work, none is deleted."""
    titles = {chat_id: journal.chat(chat_id).title for chat_id in chat_ids}

    def all_or_none(at_work: set[str]) -> Collection[str]:
        for chat_id, title in titles.items():
            if chat_id in at_work:
                raise StudioError(f"A turn or a task of “{title}” is running. Stop it, then delete the chat.")
        return titles.keys()

    journal.recover()
    journal.delete_chats(all_or_none)


def clean_up(journal: Journal) -> None:
    """Finish what dead processes left: close their turns and tasks, and erase the chats that they were deleting."""
    journal.recover()
    journal.finish_deletions()


def plan_clearing(journal: Journal, before: float) -> Clearing:
    """Tell what `clear_out` would delete, and what it would spare."""
    journal.recover()
    old = journal.old_chat_ids(before)
    unfinished = journal.unfinished_chat_ids()
    spared = unfinished.intersection(old)
    to_delete = [chat_id for chat_id in old if chat_id not in spared]
    return Clearing(
        chat_ids=to_delete,
        turns=sum(turn.task_id is None for turn in journal.turn_summaries(to_delete)),
        spared=len(spared),
        newest=[journal.chat(chat_id) for chat_id in to_delete[:_EXAMPLES]],
        waiting=_count_waiting(journal, spared),
    )


def clear_out(journal: Journal, before: float, only: Collection[str] | None = None) -> Cleared:
    """Delete the finished chats that were last used before then. With `only`, none that it does not name."""
    if not journal.old_chat_ids(before):
        return Cleared(0, 0)
    spared: set[str] = set()

    def old_and_finished(at_work: set[str]) -> set[str]:
        old = set(journal.old_chat_ids(before))
        allowed = old if only is None else old.intersection(only)
        chosen = allowed - journal.unfinished_chat_ids()
        spared.update(old - chosen)
        return chosen

    journal.recover()
    deleted = journal.delete_chats(old_and_finished)
    return Cleared(deleted, len(spared), _count_waiting(journal, spared))


def _count_waiting(journal: Journal, chat_ids: set[str]) -> int:
    return sum(bool(chat_questions(journal, chat_id)) for chat_id in chat_ids)
