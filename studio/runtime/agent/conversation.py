"""One run's messages, and how much of them the journal has seen."""

from collections.abc import Callable
from typing import Any

from studio.core.messages import Message, StepRef, ToolSchema, with_system
from studio.core.step_path import StepPath
from studio.core.steps import Request, Step
from studio.store.history import Entry, message_of


class Conversation:
    def __init__(self, entries: list[Entry], first: Request) -> None:
        """`entries` are those that `first`, the outline of the next request, already stands for."""
        self._start(entries, first)
        self._prompt: list[Message] = []

    def _start(self, entries: list[Entry], first: Request) -> None:
        self.entries = entries
        self.messages = [entry.message for entry in entries]
        self._next = first
        self._system: str | None = None
        self._tools: list[ToolSchema] | None = None

    def add(self, message: Message) -> None:
        self._append(Entry(message, message))

    def add_step(self, step: Step) -> None:
        self._append(Entry(message_of(step), StepRef(str(step.path))))

    def with_system(self, system: str) -> list[Message]:
        """Give the messages of the next request. The prompt stays one object, so that it is encoded once."""
        if not (self._prompt and self._prompt[0].text == system):
            self._prompt = with_system(system, [])
        return self._prompt + self.messages

    def replace(self, entries: list[Entry]) -> None:
        self._start([], Request(compacted=True))
        for entry in entries:
            self._append(entry)

    def request(
        self, path: StepPath, system: str, tools: list[ToolSchema], setup: Callable[[], dict[str, Any]]
    ) -> Request:
        """The record of the request that the model call `key` sends."""
        request, self._next = self._next, Request(follows=str(path))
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
        self._next.add.append(entry.item)
