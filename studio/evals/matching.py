"""Whether a step is the one that a case describes."""

from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import Any

from studio.core.steps import AgentRun, ToolCall
from studio.project.eval_cases import is_named
from studio.project.schema.types import SpannedStr
from studio.runtime.agent.inputs import same_value


def holds(actual: Any, wanted: Any) -> bool:
    """Whether the actual value has all that is wanted.

    A mapping may have more keys than those wanted, at any depth. 8000 and "8000" are the same.
    """
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(holds(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(holds, actual, wanted))
    return not isinstance(actual, dict | list) and same_value(actual, wanted)


def lookup_keys(arguments: Any) -> frozenset[tuple[str, float | str]]:
    """Give the keys by which a call is looked up: the name and value of each plain argument.

    `{"amount": "8000", "items": [1]}` gives `("amount", 8000.0)`. Where `holds(actual, wanted)`, the keys of `wanted`
    are among those of `actual`.
    """
    pairs = arguments.items() if isinstance(arguments, dict) else ()
    return frozenset((name, _normalized(value)) for name, value in pairs if not isinstance(value, dict | list | None))


def _normalized(value: object) -> float | str:
    text = str(value)
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text.lower()
    return text.lower() if number.is_nan() else float(number)


def is_run_of(run: AgentRun, word: SpannedStr | None) -> bool:
    """Whether the run is of the agent that a case names. Any run is, if it names none."""
    return word is None or is_named(word.text, run.span.name, agent_id_of(run))


def agent_id_of(run: AgentRun) -> str:
    """Give the id of a run's agent. It is empty for a worker, a planner or a spawned agent, which has no file."""
    agent_id = run.agent_id
    return agent_id if agent_id.rpartition("/")[2] == run.span.name else ""


def is_call(call: ToolCall, run: AgentRun, entry: dict[str, Any]) -> bool:
    """Whether the call matches a mock, or an entry of `called`."""
    return (
        fnmatchcase(call.span.name, entry["name"].text)
        and is_run_of(run, entry.get("by"))
        and holds(call.input, entry.get("with", {}))
    )


def was_refused(call: ToolCall) -> bool:
    return call.refused or call.span.status == "skipped"
