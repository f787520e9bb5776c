"""Whether today's budgets and limits would have let a recorded turn go as it did. A replay itself enforces none."""

from collections.abc import Iterator
from math import isclose

from studio.core import step_path
from studio.core.records import Step
from studio.core.usage import NO_USAGE, Usage
from studio.evals.matching import agent_id_of
from studio.evals.recording import Limits
from studio.project.definitions import Settings, Team
from studio.protocol.eval_results import Finding
from studio.store.history import last_model_call

_BUDGETS = ("max_tokens_total", "max_cost")


def limits_met(team: Team, steps: dict[str, Step]) -> dict[str, Limits]:
    """Find the settings that ended a step, with today's values. A budget or `timeout` stands with its own run."""
    met: dict[str, Limits] = {}
    for key, step in steps.items():
        if step.span.status in ("limited", "timed_out"):
            for owner, name in _causes(team, steps, key):
                if (value := _value(team, steps, owner, name)) is not None:
                    met.setdefault(owner, {})[name] = value
    return met


def breaches(team: Team, steps: dict[str, Step], met: dict[str, Limits]) -> Iterator[Finding]:
    """`met` are the limits that the recording met. Cost is as recorded, so that a new price alone changes nothing."""
    most = _value(team, steps, "", "max_sub_agents")
    started = sum(map(_starts_a_sub_agent, steps.values()))
    if most is not None and started > most:
        text = f"The recording starts {started:,} sub-agents, and today's `max_sub_agents` is {most:,}."
        yield Finding(text, span_id=steps[""].span.id)
    for key, step in steps.items():
        for name in _BUDGETS if step.span.kind == "agent" else ():
            budget = _value(team, steps, key, name)
            if budget is None or name in met.get(key, ()):
                continue
            if _is_used_up(name, budget, _spent_when_last_checked(steps, key)):
                text = f"Today's `{name}` of {step.span.name}, {_shown(budget)}, would have ended the recorded run."
                yield Finding(text, span_id=step.span.id)
    for key in met.keys() & steps.keys():
        for name, then in met[key].items():
            now = _value(team, steps, key, name)
            if _settings(team, steps, key, name) and (now is None or not _is_same(name, then, now)):
                text = f"The recording met a limit that has since changed: `{name}` was {_shown(then, 'set')}"
                yield Finding(f"{text}, and is {_shown(now, 'not set')}.", span_id=steps[key].span.id)


def _causes(team: Team, steps: dict[str, Step], key: str) -> list[tuple[str, str]]:
    """Give the key and the name of each setting that may have ended the step."""
    span = steps[key].span
    if span.kind == "agent":
        return [(key, "timeout")] if span.status == "timed_out" else _budgets_that_ended(team, steps, key)
    if span.kind == "model" or step_path.CHILD.under(key) in steps or span.name in ("ask_user", "answer_subagent"):
        return []  # a run tells why, or no setting does
    return [(key, "tool_timeout" if span.status == "timed_out" else "max_sub_agents")]


def _budgets_that_ended(team: Team, steps: dict[str, Step], key: str) -> list[tuple[str, str]]:
    last = last_model_call(steps, key)
    if last and last.span.status == "done" and (last.detail.facts or {}).get("must_answer"):
        return []  # `max_iterations` did
    runs = [above for above, step in steps.items() if step.span.kind == "agent" and step_path.runs_with(key, above)]
    budgets, used_up = [], []
    for above, name in ((above, name) for above in runs for name in _BUDGETS):
        if (budget := _value(team, steps, above, name)) is not None:
            budgets.append((above, name))
            if _is_used_up(name, budget, _usage(_model_calls(steps, above))):
                used_up.append((above, name))
    return used_up or budgets


def _settings(team: Team, steps: dict[str, Step], key: str, name: str) -> Settings | None:
    """A helper has no budget or `timeout` of its own: its caller's ends it first."""
    step = steps["" if name == "max_sub_agents" else key]
    if step.span.kind == "agent":
        agent = team.agents.get(agent_id_of(step))
    else:
        agent = team.agents.get(steps[key.rpartition(".")[0]].detail.agent_id or "")
    return agent.settings if agent else None


def _value(team: Team, steps: dict[str, Step], key: str, name: str) -> float | None:
    value: float | None = getattr(_settings(team, steps, key, name), name, None)
    return value


def _is_same(name: str, then: float | None, now: float) -> bool:
    """Format 1 holds six digits of a time or a cost, and no `max_cost` at all where a price was unknown."""
    if then is None:
        return True
    return then == now if name in ("max_tokens_total", "max_sub_agents") else isclose(then, now, rel_tol=1e-5)


def _shown(value: float | None, otherwise: str = "") -> str:
    return otherwise if value is None else f"{value:,.12g}"


def _starts_a_sub_agent(step: Step) -> bool:
    span = step.span
    return span.id.endswith(step_path.CHILD.under("")) or (span.name, span.status) == ("delegate_task", "done")


def _is_used_up(name: str, budget: float, spent: Usage) -> bool:
    """A `max_cost` ends a run whose cost is unknown."""
    if name == "max_tokens_total":
        return spent.tokens >= budget
    return spent.cost is None or spent.cost >= budget


def _spent_when_last_checked(steps: dict[str, Step], key: str) -> Usage:
    """A budget is checked before a model call and before tools, so the call that answers may overrun it."""
    calls = _model_calls(steps, key)
    if calls and (steps[key].span.status == "limited" or not (calls[-1].output or {}).get("tool_calls")):
        calls.pop()
    return _usage(calls)


def _model_calls(steps: dict[str, Step], run_key: str) -> list[Step]:
    return [step for key, step in steps.items() if step.span.kind == "model" and step_path.runs_with(key, run_key)]


def _usage(calls: list[Step]) -> Usage:
    return sum((call.span.usage or NO_USAGE for call in calls), NO_USAGE)
