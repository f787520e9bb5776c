"""Judging what a run did against what its case expects."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from studio.core.json_values import as_text
from studio.core.steps import AgentRun, Step, ToolCall, expect
from studio.core.usage import NO_USAGE
from studio.evals.harness import CaseRun, PlayedTurn
from studio.evals.matching import agent_id_of, holds, is_call, is_run_of, marks_of, was_refused
from studio.project.eval_cases import Case
from studio.project.schema.types import SpannedStr
from studio.protocol.eval_results import Finding
from studio.util.wording import counted, one_line

_QUOTED = 300
_LISTED = 5
# The key path within `expect`, what is wrong, and the step that shows it.
_Miss = tuple[tuple[str | int, ...], str, Step | None]


class Visit(Struct, frozen=True):
    name: str
    route: str
    step: Step  # the run; for a background task, which no test starts, the call that asks for it
    caller: AgentRun


class Covered(NamedTuple):
    agents: list[str]  # the ids of those that ran
    tools: list[tuple[str, str]]  # agent id and tool, for the calls that were not refused
    tools_run: list[tuple[str, str]]  # those that no recording or mock answered


def findings_of(case: Case, played: CaseRun) -> list[Finding]:
    """Why the run does not pass, but for the judge. A wrong route comes first, since the rest often follows from it."""
    if played.status in ("stale", "error"):
        return played.findings
    routes = list(_wrong_routes(case, played))
    return routes + [finding for finding in played.findings or unmet(case, played) if finding not in routes]


def _wrong_routes(case: Case, played: CaseRun) -> Iterator[Finding]:
    """A run that broke off may only have been on its way, so a missing hand-off counts if it went elsewhere."""
    for expectation in case.expectations:
        last = len(case.turns) - 1 if expectation.turn is None else expectation.turn
        turns = played.turns if expectation.turn is None else played.turns[last : last + 1]
        visits = list(visits_in(turns))
        wanted = [entry for one in case.expectations for entry in one.values.get("went_to", ())]
        went_elsewhere = any(not any(_is_visit(visit, entry) for entry in wanted) for visit in visits)
        is_complete = len(played.turns) > last and turns[-1].done.status == "done"
        for at, text, step in _of_visits(expectation.values, visits):
            if is_complete or went_elsewhere or at[0] == "never_went_to":
                span_id = step.span.id if step else turns[-1].done.trace_id
                yield Finding(text, case.source.line_of([*expectation.at, *at]), span_id)


def unmet(case: Case, played: CaseRun) -> list[Finding]:
    """All but the judge's part."""
    findings = []
    expectations, count = case.expectations, len(case.turns)
    for number, (turn, written) in enumerate(zip(played.turns, case.turns, strict=False)):
        is_last = number == count - 1
        stated = [
            (expectation.values["status"], (*expectation.at, "status"))
            for expectation in expectations
            if "status" in expectation.values and (expectation.turn == number or (expectation.turn is None and is_last))
        ]
        for status, at in stated or [("done", (*written.at, "message"))]:
            if turn.done.status != status or (status == "waiting" and not is_last):
                findings.append(Finding(_ending(turn, status), case.source.line_of(at), turn.done.trace_id))
    if findings:
        return findings  # all else would only repeat it
    for expectation in expectations:
        turns = played.turns if expectation.turn is None else [played.turns[expectation.turn]]
        for at, text, step in _misses(expectation.values, turns):
            span_id = step.span.id if step else turns[-1].done.trace_id
            findings.append(Finding(text, case.source.line_of([*expectation.at, *at]), span_id))
    return findings


def calls_in(turns: list[PlayedTurn]) -> Iterator[tuple[ToolCall, AgentRun]]:
    """Each tool call, with its run."""
    for turn in turns:
        for key, step in turn.steps.items():
            if isinstance(step, ToolCall):
                yield step, expect(turn.steps[key.parent], AgentRun)


def visits_in(turns: list[PlayedTurn]) -> Iterator[Visit]:
    for turn in turns:
        for key, step in turn.steps.items():
            if isinstance(step, AgentRun) and not key.is_root:
                yield Visit(step.span.name, step.route or "", step, expect(turn.steps[key.parent.parent], AgentRun))
            elif isinstance(step, ToolCall) and step.route == "delegate_task" and step.span.status == "done":
                caller = expect(turn.steps[key.parent], AgentRun)
                yield Visit(str(step.input["target_agent"]), "delegate_task", step, caller)


def _ending(turn: PlayedTurn, wanted: str) -> str:
    done = turn.done
    if done.status == "waiting":
        asked = f"{done.questions[0].agent} asks: {one_line(done.questions[0].question)}" if done.questions else ""
        return f"The turn waits, and `answers` has nothing for it. {asked}".strip()
    if done.status == "done":
        return f"The turn should end as {wanted}, but it answered {_quoted(done.answer)}."
    return f"The turn {done.status}: {done.error}"


def _misses(expected: dict[str, Any], turns: list[PlayedTurn]) -> Iterator[_Miss]:
    yield from _of_answer(expected, turns[-1])
    yield from _of_usage(expected, turns)
    yield from _of_visits(expected, list(visits_in(turns)))
    yield from _of_calls(expected, list(calls_in(turns)))


def _of_visits(expected: dict[str, Any], visits: list[Visit]) -> Iterator[_Miss]:
    for key in ("went_to", "never_went_to"):
        for index, entry in enumerate(expected.get(key, ())):
            found = [visit.step for visit in visits if _is_visit(visit, entry)]
            if text := _miscount(key, entry, len(found), "run"):
                others = [f"{visit.name} by {visit.route} from {visit.caller.span.name}" for visit in visits]
                yield (key, index), text if found else text + _instead("It went to", others), next(iter(found), None)


def _of_calls(expected: dict[str, Any], calls: list[tuple[ToolCall, AgentRun]]) -> Iterator[_Miss]:
    marked: dict[object, list[tuple[ToolCall, AgentRun]]] = {}  # a saved chat has an entry for each of its calls
    for call, run in calls:
        for mark in marks_of(call.input):
            marked.setdefault(mark, []).append((call, run))
    for key in ("called", "never_called"):
        for index, entry in enumerate(expected.get(key, ())):
            few = min((marked.get(mark, []) for mark in marks_of(entry.get("with"))), key=len, default=calls)
            found = [call for call, run in few if is_call(call, run, entry) and _ended_so(call, entry.get("status"))]
            if text := _miscount(key, entry, len(found), "call"):
                near = [(call, run) for call, run in calls if is_call(call, run, {"name": entry["name"]})]
                others = [_call_text(call, run) for call, run in near] or [call.span.name for call, _ in calls]
                step = next(iter([*found, *(call for call, _ in near)]), None)
                yield (key, index), text if found else text + _instead("It called", others), step


def _of_answer(expected: dict[str, Any], turn: PlayedTurn) -> Iterator[_Miss]:
    answer, shown = turn.done.answer, _quoted(turn.done.answer)
    tests: dict[str, tuple[Callable[[str], object], str]] = {
        "contains": (lambda text: _plain(text) in _plain(answer), "should contain"),
        "not_contains": (lambda text: _plain(text) not in _plain(answer), "should not contain"),
        "matches": (lambda pattern: re.search(pattern, answer), "should match"),
    }
    for key, (passes, verb) in tests.items():
        for index, text in enumerate(expected.get(key, ())):
            if not passes(text):
                yield (key, index), f"The answer {verb} {_quoted(text)}. It is {shown}.", None
    if "equals" in expected and expected["equals"].strip() != answer.strip():
        yield ("equals",), f"The answer should be {_quoted(expected['equals'])}. It is {shown}.", None
    if "output" in expected and not holds(turn.done.output, expected["output"]):
        found = "The agent has no `output_schema`." if turn.done.output is None else f"It is {shown}."
        yield ("output",), f"The output should have {one_line(as_text(expected['output']), _QUOTED)}. {found}", None
    if "error" in expected and _plain(expected["error"]) not in _plain(turn.done.error or ""):
        found = f"It is {_quoted(turn.done.error)}." if turn.done.error else "There is none."
        yield ("error",), f"The error should contain {_quoted(expected['error'])}. {found}", None


def _of_usage(expected: dict[str, Any], turns: list[PlayedTurn]) -> Iterator[_Miss]:
    usage = sum((turn.done.usage for turn in turns), NO_USAGE)
    if usage.tokens > expected.get("max_tokens", usage.tokens):
        yield ("max_tokens",), f"It used {usage.tokens:,} tokens, more than {expected['max_tokens']:,}.", None
    if "max_cost" in expected and usage.cost is None:
        yield ("max_cost",), "Its cost is unknown. Give the model a `price` in studio.yaml, and record again.", None
    elif usage.cost and round(usage.cost, 9) > expected.get("max_cost", float("inf")):
        yield ("max_cost",), f"It cost ${usage.cost:.6g}, more than ${expected['max_cost']:g}.", None


def _is_visit(visit: Visit, entry: dict[str, Any]) -> bool:
    if isinstance(visit.step, AgentRun):
        is_it = is_run_of(visit.step, entry["name"])
    else:
        is_it = entry["name"].text.rpartition("/")[2] == visit.name
    return is_it and entry.get("route", visit.route) == visit.route and is_run_of(visit.caller, entry.get("from"))


def _ended_so(call: ToolCall, status: str | None) -> bool:
    return call.span.status == status if status else not was_refused(call)


def _miscount(key: str, entry: dict[str, Any], found: int, noun: str) -> str | None:
    times = 0 if key.startswith("never") else entry.get("times")
    if found == times or (found and times is None):
        return None
    words = {"with": "with", "by": "by", "route": "by", "from": "from", "status": "that is"}
    details = [f"{word} {_text(entry[field])}" for field, word in words.items() if field in entry]
    wanted = f"a {noun}" if times is None else counted(times, noun) if times else f"no {noun}"
    return f"Expected {wanted} of {' '.join([entry['name'].text, *details])}, and found {found or 'none'}."


def _instead(opening: str, others: list[str]) -> str:
    distinct = list(dict.fromkeys(others))
    more = "; …" if len(distinct) > _LISTED else "."
    return f" {opening}: {'; '.join(distinct[:_LISTED])}{more}" if distinct else ""


def _call_text(call: ToolCall, run: Step) -> str:
    ending = "" if call.span.status == "done" else f", {call.span.status.replace('_', ' ')}"
    return f"{call.span.name} with {_text(call.input)} by {run.span.name}{ending}"


def covered(played: CaseRun) -> Covered:
    runs = (step for turn in played.turns for step in turn.steps.values() if isinstance(step, AgentRun))
    ran = {span_id for turn in played.turns for span_id in turn.ran}
    calls = {
        call.span.id: (run.agent_id, call.span.name) for call, run in calls_in(played.turns) if not was_refused(call)
    }
    return Covered(
        sorted({agent_id for run in runs if (agent_id := agent_id_of(run))}),
        sorted(set(calls.values())),
        sorted({tool for span_id, tool in calls.items() if span_id in ran}),
    )


def _text(value: Any) -> str:
    return value.text if isinstance(value, SpannedStr) else one_line(as_text(value), _QUOTED)


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def _quoted(text: str) -> str:
    return f"“{one_line(text, _QUOTED)}”"
