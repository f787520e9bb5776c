"""The limits over a whole turn. Its background tasks share them, whichever event loop they run on."""

import threading
from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from studio.core import step_path
from studio.core.records import Span
from studio.core.usage import NO_USAGE, Usage
from studio.runtime.flows.threads import Job
from studio.runtime.steps.signals import RunEnded


class Budget(Struct, frozen=True):
    """Of one run and all below it."""

    key: str
    agent: str
    tokens: int | None
    cost: float | None


class Slots:
    """Held only during a model call, never while a child runs, so nesting cannot deadlock."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Job[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn := Job[None]())
        try:
            await turn
        except BaseException:
            with self._lock:
                was_given, turn.running = not turn.running, False
            if was_given:
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            while self._waiting:
                if (turn := self._waiting.popleft()).running:
                    turn.finish(None)
                    return
            self._free += 1


class UsageTracker:
    def __init__(self, max_concurrency: int, max_sub_agents: int, recorded: Iterable[Span]) -> None:
        self.max_concurrency = max_concurrency
        self.max_sub_agents = max_sub_agents
        self.model_slots = Slots(max_concurrency)
        self.sub_agents = 0
        self._spent: dict[str, Usage] = {}  # by run
        self._streaming: dict[str, Usage] = {}  # by model call: what the unfinished ones have used so far
        self._lock = threading.RLock()
        for span in recorded:
            is_child = span.id.endswith(f".{step_path.CHILD.segment}")
            self.sub_agents += is_child or (span.name, span.status) == ("delegate_task", "done")
            if span.usage:
                self.spend(step_path.key_of(span.parent_id or ""), span.usage)

    def spent(self, run_key: str) -> Usage:
        return self._spent.get(run_key, NO_USAGE)

    def spend(self, run_key: str, usage: Usage) -> None:
        with self._lock:
            self._spent[run_key] = self.spent(run_key) + usage
            while run_key:
                run_key = run_key.rsplit(".", 2)[0]  # past the call, to the run that made it
                self._spent[run_key] = self.spent(run_key) + usage

    def set_streaming(self, call_key: str, usage: Usage) -> None:
        """Count what an unfinished model call has used so far against the budgets above it."""
        with self._lock:
            self._streaming[call_key] = usage

    def end_call(self, run_key: str, call_key: str, usage: Usage | None) -> None:
        """Put a model call's final usage in the place of what it had used while streaming."""
        with self._lock:
            self._streaming.pop(call_key, None)
            if usage:
                self.spend(run_key, usage)

    def check(self, budget: Budget) -> None:
        """Raise RunEnded if no more work may start under the budget."""
        if reason := self.exhausted(budget):
            raise RunEnded("limited", reason)
        if budget.cost is not None and self.spent(budget.key).cost is None:
            advice = "Give the model a `price` in studio.yaml."
            raise RunEnded("limited", f"{budget.agent} has a `max_cost`, but a model's price is unknown. {advice}")

    def exhausted(self, budget: Budget) -> str | None:
        """Which limit of the budget is reached, as a sentence. Replies that are still streaming count."""
        with self._lock:
            parts = [usage for key, usage in self._streaming.items() if key.startswith(f"{budget.key}.")]
            parts.append(self.spent(budget.key))
        if budget.tokens is not None and sum(part.tokens for part in parts) >= budget.tokens:
            return f"{budget.agent} has used its budget of {budget.tokens:,} tokens (`max_tokens_total`)."
        if budget.cost is not None and sum(part.cost or 0 for part in parts) >= budget.cost:
            return f"{budget.agent} has used its budget of ${budget.cost:g} (`max_cost`)."
        return None
