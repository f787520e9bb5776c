"""Reads a model call's request for a view, without holding up the window."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject

from studio.core.records import Span
from studio.errors import StudioError
from studio.traces.query_worker import QueryWorker
from studio.traces.requests import Conversation, read_conversation
from studio.ui.client.turns import TurnState

_QUICK_STEPS = 300  # a request that is made of more steps than this takes over 10 ms to put together
_QUICK_TURNS = 10


class RequestReader(QObject):
    """Reads a short request at once, and a long one in another process. It stops when its parent is deleted."""

    def __init__(self, parent: QObject, root: Path, state: TurnState, span: Span) -> None:
        super().__init__(parent)
        self._root = root
        self._state = state
        self._span = span

    def read(self, latest: int, show: Callable[[Conversation], object], fail: Callable[[str], object]) -> None:
        """Give `show` the request with its latest messages, or `fail` the reason why it cannot be read."""
        if self._is_long():
            task = asyncio.ensure_future(self._read_elsewhere(latest, show, fail))
            self.destroyed.connect(lambda: task.cancel())
            return
        try:
            conversation = read_conversation(self._state.journal, self._span.id, latest)
        except StudioError as error:
            fail(str(error))
        else:
            show(conversation)

    def _is_long(self) -> bool:
        tree = self._state.tree
        run = tree.spans.get(self._span.parent_id or "")
        if run is None:
            return False
        has_long_past = run.parent_id is None and self._state.turn.number > _QUICK_TURNS
        return has_long_past or len(tree.children(run)) > _QUICK_STEPS

    async def _read_elsewhere(
        self, latest: int, show: Callable[[Conversation], object], fail: Callable[[str], object]
    ) -> None:
        query_worker = QueryWorker(self._root)
        try:
            show(await query_worker.ask(read_conversation, self._span.id, latest))
        except StudioError as error:
            fail(str(error))
        finally:
            await query_worker.close()
