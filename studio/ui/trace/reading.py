"""Reads a model call's request for a view, without holding up the window."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QObject

from studio.core.records import Span
from studio.errors import StudioError
from studio.store.history import turns_before
from studio.store.journal import Journal
from studio.traces.query_worker import QueryWorker
from studio.traces.requests import Conversation, read_conversation, read_whole_request
from studio.ui.client.turns import TurnState

T = TypeVar("T")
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
        self._ask(partial(read_conversation, span_id=self._span.id, latest=latest), show, fail)

    def read_json(self, show: Callable[[str], object], fail: Callable[[str], object]) -> None:
        """Give `show` the whole request as JSON text."""
        self._ask(partial(read_whole_request, span_id=self._span.id), show, fail)

    def _ask(self, work: Callable[[Journal], T], show: Callable[[T], object], fail: Callable[[str], object]) -> None:
        try:
            if self._is_long():
                task = asyncio.ensure_future(self._ask_elsewhere(work, show, fail))
                self.destroyed.connect(lambda: task.cancel())
                return
            result = work(self._state.journal)
        except StudioError as error:
            fail(str(error))
        else:
            show(result)

    def _is_long(self) -> bool:
        tree = self._state.tree
        run = tree.spans.get(self._span.parent_id or "")
        if run is None:
            return self._state.is_loading
        turn = self._state.turn
        has_past = run.parent_id is None
        if (has_past and turn.number > _QUICK_TURNS) or len(tree.children(run)) > _QUICK_STEPS:
            return True
        # A request is put together from whole results, however little of them the model was sent.
        journal = self._state.journal
        turns = [turn, *turns_before(journal, turn)] if has_past else [turn]
        return not all(journal.is_light(one.id) for one in turns)

    async def _ask_elsewhere(
        self, work: Callable[[Journal], T], show: Callable[[T], object], fail: Callable[[str], object]
    ) -> None:
        query_worker = QueryWorker(self._root)
        try:
            show(await query_worker.ask(work))
        except StudioError as error:
            fail(str(error))
        finally:
            await query_worker.close()
