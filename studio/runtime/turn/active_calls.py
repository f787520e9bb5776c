"""The flows and MCP calls that are at work, so that a server can let them finish before it exits."""

import time

from msgspec import Struct

from studio.core.steps import FlowStep


class ActiveCall(Struct, eq=False, gc=False):
    """A flow or MCP call that has started, and whose code has not ended."""

    chat_id: str
    step: FlowStep
    deadline: float  # when its `tool_timeout` ends, by `time.monotonic`
    is_abandoned: bool = False  # it timed out or was stopped, and its code still runs

    @property
    def name(self) -> str:
        return self.step.flow or self.step.span.name


class ActiveCalls:
    """The active calls of one runtime. Safe to share between threads."""

    def __init__(self) -> None:
        self.is_closed = False  # once set, no further call starts
        self._calls: set[ActiveCall] = set()
        self._abandoned: set[ActiveCall] = set()

    def add(self, chat_id: str, step: FlowStep, seconds: float) -> ActiveCall:
        call = ActiveCall(chat_id, step, time.monotonic() + seconds)
        self._calls.add(call)
        return call

    def remove(self, call: ActiveCall) -> None:
        self._calls.discard(call)
        self._abandoned.discard(call)

    def abandon(self, call: ActiveCall) -> None:
        """Note that the call's turn no longer waits for it."""
        call.is_abandoned = True
        self._abandoned.add(call)

    def all(self) -> list[ActiveCall]:
        return list(self._calls)

    def abandoned(self) -> list[ActiveCall]:
        return list(self._abandoned)
