"""The limits over a whole turn. Its background tasks share them, whichever event loop they run on."""

import threading
from collections import deque
from collections.abc import Iterable

from msgspec import Struct, field

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.records import Span
from studio.core.step_path import StepPath
from studio.core.usage import NO_USAGE, Usage
from studio.runtime.flows.threads import Job
from studio.runtime.steps.signals import RunEnded


class Budget(Struct, frozen=True):
    """The most that one run and all below it may spend."""

    run_path: str = field(name="key")
    agent: str
    tokens: int | None
    cost: float | None


class _Semaphore:
    """A semaphore that several event loops can share, which asyncio's cannot."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Job[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            waiter = Job[None]()
            self._waiting.append(waiter)
        try:
            await waiter
        except BaseException:
            with self._lock:
                was_given = not waiter.running
                waiter.running = False  # so that no slot is given to it later
            if was_given:
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with self._lock:
            while self._waiting:
                waiter = self._waiting.popleft()
                if waiter.running:
                    waiter.finish(None)
                    return
            self._free += 1


class UsageTracker:
    """Counts a turn's tokens, cost and sub-agents against its limits."""

    def __init__(self, max_concurrency: int, max_sub_agents: int, recorded: Iterable[Span]) -> None:
        self.max_concurrency = max_concurrency
        self.max_sub_agents = max_sub_agents
        # A slot is held only during a model call, never while a child runs, so nesting cannot deadlock.
        self.model_slots = _Semaphore(max_concurrency)
        self.sub_agents = 0
        self._spent: dict[StepPath, Usage] = {}  # by run
        self._streaming: dict[StepPath, Usage] = {}  # by model call: what the unfinished ones have used so far
        self._lock = threading.RLock()
        for span in recorded:
            is_child = step_path.CHILD.ends(span.id)
            is_background_task = span.name == "delegate_task" and span.status == "done"
            if is_child or is_background_task:
                self.sub_agents += 1
            if span.usage:
                self.spend(span.path.parent, span.usage)

    def spent(self, run_path: StepPath) -> Usage:
        """Give what the run and all below it have used in finished model calls."""
        return self._spent.get(run_path, NO_USAGE)

    def spend(self, run_path: StepPath, usage: Usage) -> None:
        """Charge the run, and every run above it."""
        with self._lock:
            self._spent[run_path] = self.spent(run_path) + usage
            while not run_path.is_root:
                run_path = run_path.parent.parent  # past the call, to the run that made it
                self._spent[run_path] = self.spent(run_path) + usage

    def set_streaming(self, call_path: StepPath, usage: Usage) -> None:
        """Count what an unfinished model call has used so far against the budgets above it."""
        with self._lock:
            self._streaming[call_path] = usage

    def end_call(self, run_path: StepPath, call_path: StepPath, usage: Usage | None) -> None:
        """Put a model call's final usage in the place of what it had used while streaming."""
        with self._lock:
            self._streaming.pop(call_path, None)
            if usage:
                self.spend(run_path, usage)

    def check(self, budget: Budget) -> None:
        """Raise RunEnded if no more work may start under the budget."""
        if failure := self.exhausted(budget):
            raise RunEnded("limited", failure)
        if budget.cost is not None and self.spent(StepPath(budget.run_path)).cost is None:
            advice = "Give the model a `price` in studio.yaml."
            message = f"{budget.agent} has a `max_cost`, but a model's price is unknown. {advice}"
            raise RunEnded("limited", Failure("limit_reached", message, data={"limit": "max_cost"}))

    def exhausted(self, budget: Budget) -> Failure | None:
        """Say which limit of the budget is reached. Replies that are still streaming count."""
        with self._lock:
            parts = [usage for path, usage in self._streaming.items() if step_path.is_within(path, budget.run_path)]
            parts.append(self.spent(StepPath(budget.run_path)))
        if budget.tokens is not None and sum(part.tokens for part in parts) >= budget.tokens:
            message = f"{budget.agent} has used its budget of {budget.tokens:,} tokens (`max_tokens_total`)."
            return Failure("limit_reached", message, data={"limit": "max_tokens_total"})
        if budget.cost is not None and sum(part.cost or 0 for part in parts) >= budget.cost:
            message = f"{budget.agent} has used its budget of ${budget.cost:g} (`max_cost`)."
            return Failure("limit_reached", message, data={"limit": "max_cost"})
        return None
