"""One run's messages, and how much of them the journal has seen."""

from collections.abc import Callable
from typing import Any

from studio.core.records import Message, Step
from studio.core.step_path import key_of
from studio.store.history import Entry, Request, message_of


class Conversation:
    def __init__(self, entries: list[Entry], first: Request) -> None:
        """`entries` are those that `first`, the outline of the next request, already stands for."""
        self._start(entries, first)

    def _start(self, entries: list[Entry], first: Request) -> None:
        self.entries = entries
        self.messages = [entry.message for entry in entries]
        self._next = first
        self._system: str | None = None
        self._tools: list[dict[str, Any]] | None = None

    def add(self, message: Message) -> None:
        self._append(Entry(message, message))

    def add_step(self, step: Step) -> None:
        self._append(Entry(message_of(step), key_of(step.span.id)))

    def replace(self, entries: list[Entry]) -> None:
        self._start([], Request(compacted=True))
        for entry in entries:
            self._append(entry)

    def request(
        self, key: str, system: str, tools: list[dict[str, Any]], setup: Callable[[], dict[str, Any]]
    ) -> Request:
        """The record of the request that the model call `key` sends."""
        request, self._next = self._next, Request(follows=key)
        if self._system is None:
            request.setup = setup()
        if system != self._system:
            request.system = self._system = system
        if tools is not self._tools and tools != self._tools:
            request.tools = self._tools = tools
        return request

    def _append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.messages.append(entry.message)
        self._next.add.append(entry.part)
