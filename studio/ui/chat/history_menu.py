"""The latest chats as a menu, with the older ones a level further in."""

from collections.abc import Callable

from PySide6.QtWidgets import QMenu

from studio.core.records import OPEN, Chat
from studio.ui.client.runs import Runs
from studio.ui.client.turns import agent_name
from studio.ui.widgets import plain_title
from studio.ui.widgets.styles import joined, moment
from studio.util.wording import one_line

LISTED_CHATS = 20


def list_chats(
    menu: QMenu, runs: Runs, open_id: str | None, on_choice: Callable[[str], object], skipped: int = 0
) -> None:
    for older in menu.findChildren(QMenu):
        older.deleteLater()
    menu.clear()
    chats = runs.journal.chats(skipped + LISTED_CHATS + 1)[skipped:]
    for chat in chats[:LISTED_CHATS]:
        item = menu.addAction(_describe(runs, chat))
        item.setCheckable(chat.id == open_id)
        item.setChecked(True)
        item.triggered.connect(lambda _=False, id=chat.id: on_choice(id))
    if len(chats) > LISTED_CHATS:
        older = menu.addMenu("Older")
        older.aboutToShow.connect(lambda: list_chats(older, runs, open_id, on_choice, skipped + LISTED_CHATS))
    if not chats:
        menu.addAction("No chats yet").setEnabled(False)


def _describe(runs: Runs, chat: Chat) -> str:
    turns = map(runs.as_known, runs.journal.turns(chat.id))
    status = next((turn.status for turn in turns if turn.status in OPEN), "")
    return plain_title(f"{one_line(chat.title, 48)}\t{joined(status, agent_name(chat.agent_id), moment(chat.updated))}")
