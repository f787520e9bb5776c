"""Whether today's budgets and limits would have let a recorded turn go as it did. A replay itself enforces none."""

from collections.abc import Iterator

from studio.evals.matching import agent_id_of
from studio.journal.records import Step
from studio.journal.usage import NO_USAGE, Usage
from studio.project.definitions import AgentDef, Team
from studio.runtime.signals import RunEnded
from studio.runtime.tally import Budget, Tally

_Breach = tuple[str, Step]


def breaches(team: Team, top: AgentDef, steps: dict[str, Step]) -> Iterator[_Breach]:
    """Cost is as recorded, so that a new price alone changes nothing."""
    most = top.settings.max_sub_agents
    started = Tally(1, most, (step.span for step in steps.values())).sub_agents
    if started > most:
        yield f"The recording starts {started:,} sub-agents, and today's `max_sub_agents` is {most:,}.", steps[""]
    possible: set[str | None] = set()  # the words in which today's budgets end a run
    for key, step in steps.items():
        if step.span.kind == "agent" and (agent := team.agents.get(agent_id_of(step))):
            for budget in _budgets(agent):
                endings = _endings(budget)
                possible |= endings
                below = [other for place, other in steps.items() if f"{place}.".startswith(f"{key}.")]
                was_ended = any(other.detail.error in endings for other in below)
                if not was_ended and (reason := _ending(budget, _spent_when_last_checked(step, below))):
                    yield f"Today's budget would have ended the recorded run: {reason}", step
    for key, step in steps.items():
        run = step if step.span.kind == "agent" else steps[key.rpartition(".")[0]]
        if _has_moved(step, team.agents.get(run.detail.agent_id or ""), most, possible):
            yield f"The recording met a limit that has since changed: {step.detail.error}", step


def _has_moved(step: Step, agent: AgentDef | None, most: int, possible: set[str | None]) -> bool:
    """A recording keeps a limit only in the error that it caused."""
    error, is_run = step.detail.error or "", step.span.kind == "agent"
    if step.span.status == "limited":
        if error.startswith("This turn has started its "):
            return f" {most:,} sub-agents" not in error
        is_budget = any(f"`{name}`" in error for name in ("max_cost", "max_tokens_total"))
        return is_run and is_budget and not any(ending and ending in error for ending in possible)
    if step.span.status == "timed_out" and agent:
        if is_run and agent_id_of(step) and error.startswith(f"{agent.name} ran out of its "):
            return f" {agent.settings.timeout or 0:g} seconds" not in error
        if not is_run and error.startswith("No result came in "):
            return f" {agent.settings.tool_timeout:g} s." not in error
    return False


def _budgets(agent: AgentDef) -> Iterator[Budget]:
    if (tokens := agent.settings.max_tokens_total) is not None:
        yield Budget("", agent.name, tokens, None)
    if (cost := agent.settings.max_cost) is not None:
        yield Budget("", agent.name, None, cost)


def _spent_when_last_checked(run: Step, below: list[Step]) -> Usage:
    """A budget is checked before a model call and before tools, so the call that answers may overrun it."""
    calls = [step for step in below if step.span.kind == "model"]
    if calls and (run.span.status == "limited" or not (calls[-1].output or {}).get("tool_calls")):
        calls.pop()
    return sum((call.span.usage or NO_USAGE for call in calls), NO_USAGE)


def _endings(budget: Budget) -> set[str | None]:
    return {_ending(budget, Usage(budget.tokens or 0, 0, cost)) for cost in (budget.cost, None)} - {None}


def _ending(budget: Budget, spent: Usage) -> str | None:
    tally = Tally(1, 0, ())
    tally.spend(budget.key, spent)
    try:
        tally.check(budget)
    except RunEnded as ended:
        return ended.reason
    return None
