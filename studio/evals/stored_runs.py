"""The chats that tests leave in a project's history: those of each case's latest run, and no more."""

from contextlib import suppress
from pathlib import Path

from studio.protocol.eval_results import TEST_ORIGIN
from studio.store.journal import Journal
from studio.store.retention import delete_rows
from studio.store.sqlite.database import JournalError

# A chat in which somebody has gone on since is theirs now.
_UNTOUCHED = (
    "SELECT id, json_extract(record, '$.title') FROM chats"
    " WHERE json_extract(record, '$.origin') = ? AND json_extract(record, '$.created') = updated"
)


class CaseRuns:
    """Tests still run where the history cannot be written, as in a read-only checkout."""

    def __init__(self, root: Path, case_names: set[str]) -> None:
        self._journal = Journal.of(root)
        self._lasting = set(case_names)  # the cases whose earlier chats stay
        self._kept: set[str] = set()
        self._is_usable = True

    def keep(self, scratch: Journal, chat_id: str) -> bool:
        """Copy a chat, whose title is its case's name. False when that cannot be done."""
        chat = scratch.chat(chat_id)
        chat.created = chat.updated
        try:
            if self._is_usable:
                with self._journal.transaction():
                    self._journal.put_chat(chat)
                    for turn in scratch.turns(chat_id):
                        self._journal.put_turn(turn)
                        self._journal.put_steps(scratch.steps(turn.id).values())
                self._lasting.discard(chat.title)
                self._kept.add(chat_id)
        except JournalError:
            self._is_usable = False
        return self._is_usable

    def close(self) -> None:
        with suppress(JournalError):
            if self._kept:
                with self._journal.transaction():
                    rows = self._journal.database.rows(_UNTOUCHED, (TEST_ORIGIN,))
                    old = [id_ for id_, title in rows if id_ not in self._kept and title not in self._lasting]
                    delete_rows(self._journal, old)
        self._journal.close()
