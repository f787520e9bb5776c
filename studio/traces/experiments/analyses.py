"""The analyst's chats. Each quotes the chat that it read, and so is deleted with it."""

from collections.abc import Collection

from studio.core.records import ANALYZED_CHAT
from studio.store.journal import Journal


def analyses_of(journal: Journal, chat_ids: Collection[str]) -> list[str]:
    """List the analyst's chats about these chats."""
    wanted = set(chat_ids)
    return [analysis_id for analysis_id, subject_id in _subjects(journal).items() if subject_id in wanted]


def erase_stranded_analyses(journal: Journal) -> None:
    """Erase each analysis whose chat is gone, even one at work or one that a cancelled deletion left."""
    while _stranded(journal):  # an analysis may have been analyzed in turn
        journal.delete_chats(lambda at_work: _stranded(journal))


def _stranded(journal: Journal) -> list[str]:
    subjects = _subjects(journal)
    existing = journal.existing_chat_ids(list(subjects.values())) if subjects else set()
    return [analysis_id for analysis_id, subject_id in subjects.items() if subject_id not in existing]


def _subjects(journal: Journal) -> dict[str, str]:
    """Give the id of the chat that each analysis read, by the analysis's own."""
    chats = journal.analyst_chats()
    return {chat.id: str(chat.inputs[ANALYZED_CHAT]) for chat in chats if ANALYZED_CHAT in chat.inputs}
