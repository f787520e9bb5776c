"""One agent at work: what it was given, and all that changes while it runs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from studio.journal.records import Detail, Message, SpanKind, Step
from studio.project.definitions import AgentDef
from studio.project.roles import Role
from studio.runtime.execution import Execution
from studio.runtime.inputs import Inputs
from studio.runtime.signals import RunEnded
from studio.runtime.tally import Budget
from studio.runtime.tools.sql import Database


class Brief(Struct, frozen=True):
    agent: AgentDef
    goal: str
    role: Role
    inputs: Inputs
    route: str | None = None  # the tool that started it
    speaks: bool = False  # its text streams to the user as the answer
    asks: str | None = None  # the key of the run that its questions go to; None for the user
    helper: bool = False  # a copy, worker, spawned agent or planner, which starts with its caller's state
    budgets: tuple[Budget, ...] = ()  # for a background task: those of the runs that it left
    caps: tuple[tuple[str, ...], ...] = ()  # a listed or MCP tool must match a pattern in each


@dataclass(eq=False, slots=True)
class Run:
    execution: Execution
    parent: "Run | None"
    key: str
    brief: Brief
    step: Step
    database: Database | None = None
    opening: Message | None = None  # its first message, after `step_start`
    additional_context: str = ""
    skills_read: frozenset[str] = frozenset()
    budgets: tuple[Budget, ...] = ()  # its own, and those of the runs above it
    halt: RunEnded | None = None
    scope: asyncio.Timeout | None = None  # set while it works; ending it cancels the run and all below
    deadline: asyncio.Timeout | None = None  # its `timeout`
    agent: AgentDef = field(init=False)
    _locks: dict[str, asyncio.Lock] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.agent = self.brief.agent

    @property
    def facts(self) -> dict[str, Any]:
        if self.step.detail.facts is None:
            self.step.detail.facts = {}
        return self.step.detail.facts

    def lineage(self) -> Iterator["Run"]:
        """This run, then those above it."""
        run: Run | None = self
        while run:
            yield run
            run = run.parent

    def begin(self, key: str, rank: int, kind: SpanKind, name: str, given: Any, detail: Detail, summary: str) -> Step:
        """Start a step of this run. Nothing starts after a stop, even before the cancellation arrives."""
        for run in self.lineage():
            if run.halt:
                raise RunEnded(run.halt.status, run.halt.reason)
        return self.execution.gate.begin(key, rank, kind, name, given, detail, summary)

    def stop(self, reason: str) -> None:
        self.halt = RunEnded("stopped", reason)
        if self.scope and not self.scope.expired():
            self.scope.reschedule(0)

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def note_skill(self, step: Step) -> None:
        if step.span.name == "read_skill" and step.span.status == "done":
            self.skills_read |= {str(step.input.get("name"))}

    def check_budgets(self) -> None:
        for budget in self.budgets if self.execution.gate.director.live else ():
            self.execution.tally.check(budget)

    async def fact(self, name: str, look: Callable[[], Awaitable[Any]], absent: Any = None) -> Any:
        """Something outside that shapes a request. It is recorded, so that a replay need not look."""
        given = self.execution.gate.director.facts(self.key)
        value = self.facts[name] = await look() if given is None else given.get(name, absent)
        self.execution.gate.store(self.step)
        return value

    def has_database(self, iteration: int) -> bool:
        given = self.execution.gate.director.facts(self.key)
        present = self.database is not None if given is None else iteration >= given.get("database_from", 1 << 30)
        if present:
            self.facts.setdefault("database_from", iteration)
        return present
