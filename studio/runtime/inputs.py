"""A run's inputs, and who may change them."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.project.definitions import AgentDef, Team
from studio.project.problems import nearest
from studio.project.roles import declared_inputs
from studio.runtime.signals import RunEnded, StepFailed

CALLER = "caller"


class Inputs(Struct, frozen=True):
    values: dict[str, Any]
    sources: dict[str, str]
    declared: frozenset[str] = frozenset()  # by this agent or one above it; no model sets such a parameter

    @classmethod
    def from_caller(cls, values: Mapping[str, Any]) -> "Inputs":
        return cls(dict(values), dict.fromkeys(values, CALLER))

    def entering(self, agent: AgentDef, team: Team) -> "Inputs":
        names = declared_inputs(agent, team)  # its folder parents count even when it runs alone
        return self if names <= self.declared else replace(self, declared=self.declared | names)

    def with_args(self, args: Mapping[str, Any] | None, caller: AgentDef) -> "Inputs":
        if not args:
            return self
        values, sources = dict(self.values), dict(self.sources)
        overridable = caller.settings.overridable_inputs
        for name, value in args.items():
            if value is None or (name in values and same_value(values[name], value)):
                continue
            if sources.get(name) == CALLER and overridable != "all" and name not in overridable:
                raise StepFailed(
                    "failed",
                    f"The input “{name}” was set by the caller and is not in {caller.name}'s `overridable_inputs`,"
                    " so `args` cannot change it. Leave it out; it is passed on for you.",
                )
            values[name], sources[name] = value, f"args from {caller.name}"
        return replace(self, values=values, sources=sources)

    def require(self, agent: AgentDef) -> None:
        missing = [need.name for need in agent.inputs if need.required and self.values.get(need.name) is None]
        if missing:
            noun = "input" if len(missing) == 1 else "inputs"
            names = ", ".join(f"“{name}”" for name in missing)
            close = nearest(missing[0], self.values.keys() - self.declared)
            hint = f" Was “{close[0]}” meant for it?" if close else ""
            raise RunEnded("failed", f"{agent.name} needs the {noun} {names}, which nobody gave.{hint}")


def same_value(one: object, other: object) -> bool:
    """1001 and "1001" are the same; "007" and "7" are not."""
    if isinstance(one, bool) or isinstance(other, bool):
        return str(one).lower() == str(other).lower()
    if isinstance(one, str) != isinstance(other, str):
        with suppress(InvalidOperation):
            return Decimal(str(one)) == Decimal(str(other))
    return one == other
