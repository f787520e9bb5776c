"""The chats that wait at an agent or a tool which a change takes away. What waits there would fail."""

import os
from pathlib import Path

from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.removed import Removed
from studio.errors import StudioError
from studio.store.journal import HISTORY_FOLDER
from studio.util.wording import first_few, one_line


def note_waiting_chats(work: Refactoring) -> None:
    """The note comes first, since Undo cannot bring back a call that has failed."""
    if warning := waiting_warning(work.project.root, work.lost):
        work.notes.insert(0, warning)
    if names := _lost_with_history(work):
        work.notes.append(
            f"In chats that have begun, {first_few(names)} will lose the kept history, and the next message will go to"
            " the parent."
        )


def _lost_with_history(work: Refactoring) -> list[str]:
    entries = (entry for agent in work.project.team.agents.values() for entry in agent.sub_agents)
    return sorted(
        {f"`{entry.name}`" for entry in entries if entry.keeps_history and entry.agent_id in work.lost.agents}
    )


def waiting_warning(root: Path, lost: Removed) -> str:
    """It reads the history. Empty if nothing waits."""
    if not (lost.agents or lost.tools) or not os.path.lexists(root / HISTORY_FOLDER):
        return ""
    from studio.analysis.edits.waiting_chats import chats_waiting_at  # the store is slow to import

    try:
        chats = {chat.id: f"“{one_line(chat.title, 40)}”" for chat in chats_waiting_at(root, lost)}
    except StudioError as error:
        return f"Whether a chat is waiting here is not known. {error}"
    if not chats:
        return ""
    return (
        f"A call or task that waits here will fail, in {'these chats' if len(chats) > 1 else 'the chat'}"
        f" {first_few(list(chats.values()))}. Let it finish first."
    )
