"""Whether today's budgets and limits would have let a recorded turn go as it did. A replay itself enforces none."""

from collections.abc import Iterator
from math import isclose

from studio.core import step_path
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import AgentRun, ModelCall, Step, Steps, expect
from studio.core.usage import NO_USAGE, Usage
from studio.evals.matching import agent_id_of
from studio.evals.recording import Limits
from studio.project.definitions import Settings, Team
from studio.protocol.eval_results import Finding
from studio.store.history import last_model_call

_BUDGETS = ("max_tokens_total", "max_cost")


def limits_met(team: Team, steps: Steps) -> dict[StepPath, Limits]:
    """Find the settings that ended a step, with today's values. A budget or `timeout` stands with its own run."""
    met: dict[StepPath, Limits] = {}
    for path, step in steps.items():
        if step.span.status in ("limited", "timed_out"):
            for owner, name in _causes(team, steps, path):
                value = _value(team, steps, owner, name)
                if value is not None:
                    met.setdefault(owner, {})[name] = value
    return met


def breaches(team: Team, steps: Steps, met: dict[StepPath, Limits]) -> Iterator[Finding]:
    """Find where today's limits would have changed a replayed turn. `met` are those that the recording met."""
    yield from _too_many_sub_agents(team, steps)
    yield from _exceeded_budgets(team, steps, met)
    yield from _changed_limits(team, steps, met)


def _too_many_sub_agents(team: Team, steps: Steps) -> Iterator[Finding]:
    most = _value(team, steps, ROOT, "max_sub_agents")
    started = sum(map(_starts_a_sub_agent, steps.values()))
    if most is not None and started > most:
        text = f"The recording starts {started:,} sub-agents, and today's `max_sub_agents` is {most:,}."
        yield Finding(text, span_id=steps[ROOT].span.id)


def _exceeded_budgets(team: Team, steps: Steps, met: dict[StepPath, Limits]) -> Iterator[Finding]:
    """Find the budgets that would have ended a run. Cost is as recorded, so that a new price alone changes nothing."""
    for path, step in steps.items():
        if step.span.kind != "agent":
            continue
        for name in _BUDGETS:
            budget = _value(team, steps, path, name)
            if budget is None or name in met.get(path, ()):
                continue
            if _is_used_up(name, budget, _spent_when_last_checked(steps, path)):
                text = f"Today's `{name}` of {step.span.name}, {_shown(budget)}, would have ended the recorded run."
                yield Finding(text, span_id=step.span.id)


def _changed_limits(team: Team, steps: Steps, met: dict[StepPath, Limits]) -> Iterator[Finding]:
    for path in met.keys() & steps.keys():
        for name, then in met[path].items():
            now = _value(team, steps, path, name)
            if _settings(team, steps, path, name) and (now is None or not _is_same(name, then, now)):
                text = f"The recording met a limit that has since changed: `{name}` was {_shown(then, 'set')}"
                yield Finding(f"{text}, and is {_shown(now, 'not set')}.", span_id=steps[path].span.id)


def _causes(team: Team, steps: Steps, path: StepPath) -> list[tuple[StepPath, str]]:
    """Give the path and the name of each setting that may have ended the step."""
    span = steps[path].span
    if span.kind == "agent":
        return [(path, "timeout")] if span.status == "timed_out" else _budgets_that_ended(team, steps, path)
    if span.kind == "model" or path.child(step_path.CHILD) in steps or span.name in ("ask_user", "answer_subagent"):
        return []  # a run tells why, or no setting does
    return [(path, "tool_timeout" if span.status == "timed_out" else "max_sub_agents")]


def _budgets_that_ended(team: Team, steps: Steps, path: StepPath) -> list[tuple[StepPath, str]]:
    """Give the budgets of the run and of those above it that are used up, or all of them if none is."""
    last = last_model_call(steps, path)
    if last and last.span.status == "done" and last.must_answer:
        return []  # `max_iterations` did
    budgets = []
    used_up = []
    for above, step in steps.items():
        if step.span.kind != "agent" or not step_path.in_same_scope(path, above):
            continue
        for name in _BUDGETS:
            budget = _value(team, steps, above, name)
            if budget is not None:
                budgets.append((above, name))
                if _is_used_up(name, budget, _usage(_model_calls(steps, above)) + _spent_by_tools(steps, above)):
                    used_up.append((above, name))
    return used_up or budgets


def _settings(team: Team, steps: Steps, path: StepPath, name: str) -> Settings | None:
    """Give the settings from which a step takes that limit.

    A helper has none: its caller's budget or `timeout` ends it first.
    """
    step = steps[ROOT if name == "max_sub_agents" else path]
    if isinstance(step, AgentRun):
        agent = team.agents.get(agent_id_of(step))
    else:
        agent = team.agents.get(expect(steps[path.parent], AgentRun).agent_id)
    return agent.settings if agent else None


def _value(team: Team, steps: Steps, path: StepPath, name: str) -> float | None:
    value: float | None = getattr(_settings(team, steps, path, name), name, None)
    return value


def _is_same(name: str, then: float | None, now: float) -> bool:
    """Whether a limit is unchanged.

    Format 1 holds six digits of a time or a cost, and no `max_cost` at all where a price was unknown.
    """
    if then is None:
        return True
    return then == now if name in ("max_tokens_total", "max_sub_agents") else isclose(then, now, rel_tol=1e-5)


def _shown(value: float | None, otherwise: str = "") -> str:
    return otherwise if value is None else f"{value:,.12g}"


def _starts_a_sub_agent(step: Step) -> bool:
    span = step.span
    return step_path.CHILD.ends(span.id) or (span.name == "delegate_task" and span.status == "done")


def _is_used_up(name: str, budget: float, spent: Usage) -> bool:
    """Whether the budget ends a run that has spent this much. A `max_cost` ends one whose cost is unknown."""
    if name == "max_tokens_total":
        return spent.tokens >= budget
    return spent.cost is None or spent.cost >= budget


def _spent_when_last_checked(steps: Steps, path: StepPath) -> Usage:
    """Give what the run had spent at its last check.

    A budget is checked before a model call and before tools, so the call that answers may overrun it.
    """
    calls = _model_calls(steps, path)
    if calls and (steps[path].span.status == "limited" or not calls[-1].reply.tool_calls):
        calls.pop()
    return _usage(calls) + _spent_by_tools(steps, path)


def _spent_by_tools(steps: Steps, run_path: StepPath) -> Usage:
    """Give what the searches of a run, and of those below it, have paid for embeddings."""
    spans = (step.span for path, step in steps.items() if step_path.in_same_scope(path, run_path))
    return sum((span.usage for span in spans if span.kind == "tool" and span.usage), NO_USAGE)


def _model_calls(steps: Steps, run_path: StepPath) -> list[ModelCall]:
    return [
        step for path, step in steps.items() if isinstance(step, ModelCall) and step_path.in_same_scope(path, run_path)
    ]


def _usage(calls: list[ModelCall]) -> Usage:
    return sum((call.span.usage or NO_USAGE for call in calls), NO_USAGE)
