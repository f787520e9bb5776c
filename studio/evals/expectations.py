"""Judging what a run did against what its case expects."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from studio.core.json_values import as_text
from studio.core.steps import AgentRun, Step, ToolCall, expect
from studio.core.usage import NO_USAGE
from studio.evals.harness import CaseRun, PlayedTurn
from studio.evals.matching import agent_id_of, holds, is_call, is_run_of, lookup_keys, was_refused
from studio.project.eval_cases import Case, Expectation
from studio.project.schema.types import SpannedStr
from studio.protocol.eval_results import Finding
from studio.util.wording import counted, one_line

_QUOTED = 300
_LISTED = 5


class _Miss(NamedTuple):
    """An expectation that does not hold."""

    at: tuple[str | int, ...]  # its key path within `expect`
    text: str
    step: Step | None = None  # the one that shows it


class AgentCall(NamedTuple):
    """A tool call, with the run that made it."""

    call: ToolCall
    run: AgentRun


class Visit(Struct, frozen=True):
    """One hand-off to a sub-agent."""

    name: str
    route: str
    step: Step  # the run; for a background task, which no test starts, the call that asks for it
    caller: AgentRun


class Covered(NamedTuple):
    """What one run of a case has exercised."""

    agents: list[str]  # the ids of those that ran
    tools: list[tuple[str, str]]  # agent id and tool, for the calls that were not refused
    tools_run: list[tuple[str, str]]  # those that no recording or mock answered


def findings_of(case: Case, played: CaseRun) -> list[Finding]:
    """List why the run does not pass, but for the judge.

    A wrong route comes first, since the rest often follows from it.
    """
    if played.status in ("stale", "error"):
        return played.findings
    routes = list(_wrong_routes(case, played))
    return routes + [finding for finding in played.findings or unmet(case, played) if finding not in routes]


def _wrong_routes(case: Case, played: CaseRun) -> Iterator[Finding]:
    """Find the hand-offs that are missing or forbidden.

    A run that broke off may only have been on its way, so a missing one counts only if it went elsewhere.
    """
    wanted = []
    for expectation in case.expectations:
        wanted += expectation.values.get("went_to", ())
    for expectation in case.expectations:
        last = len(case.turns) - 1 if expectation.turn is None else expectation.turn
        turns = played.turns if expectation.turn is None else played.turns[last : last + 1]
        visits = list(visits_in(turns))
        went_elsewhere = any(not any(_is_visit(visit, entry) for entry in wanted) for visit in visits)
        is_complete = len(played.turns) > last and turns[-1].done.status == "done"
        for miss in _of_visits(expectation.values, visits):
            if is_complete or went_elsewhere or "never_went_to" in miss.at:
                yield _finding(case, expectation, miss, turns)


def unmet(case: Case, played: CaseRun) -> list[Finding]:
    """List the expectations that do not hold, but for the judge's."""
    findings = list(_wrong_endings(case, played))
    if findings:
        return findings  # all else would only repeat it
    for expectation in case.expectations:
        turns = played.turns if expectation.turn is None else [played.turns[expectation.turn]]
        findings += [_finding(case, expectation, miss, turns) for miss in _misses(expectation.values, turns)]
    return findings


def _wrong_endings(case: Case, played: CaseRun) -> Iterator[Finding]:
    """Find the turns that did not end with their `status`, or as `done` where they have none."""
    expectations = [expectation for expectation in case.expectations if "status" in expectation.values]
    case_turns = case.turns
    for number, (turn, written) in enumerate(zip(played.turns, case_turns, strict=False)):
        is_last = number == len(case_turns) - 1
        stated = [
            (expectation.values["status"], (*expectation.at, "status"))
            for expectation in expectations
            if expectation.turn == number or (expectation.turn is None and is_last)
        ]
        for status, at in stated or [("done", (*written.at, "message"))]:
            if turn.done.status != status or (status == "waiting" and not is_last):
                about = at if stated else ()
                yield Finding(_ending(turn, status), case.source.line_of(at), turn.done.trace_id, at=about)


def _finding(case: Case, expectation: Expectation, miss: _Miss, turns: list[PlayedTurn]) -> Finding:
    span_id = miss.step.span.id if miss.step else turns[-1].done.trace_id
    at = (*expectation.at, *miss.at)
    return Finding(miss.text, case.source.line_of(at), span_id, at=at)


def calls_in(turns: list[PlayedTurn]) -> Iterator[AgentCall]:
    for turn in turns:
        for path, step in turn.steps.items():
            if isinstance(step, ToolCall):
                yield AgentCall(step, expect(turn.steps[path.parent], AgentRun))


def visits_in(turns: list[PlayedTurn]) -> Iterator[Visit]:
    for turn in turns:
        for path, step in turn.steps.items():
            if isinstance(step, AgentRun) and not path.is_root:
                caller = expect(turn.steps[path.parent.parent], AgentRun)
                yield Visit(step.span.name, step.route or "", step, caller)
            elif isinstance(step, ToolCall) and step.route == "delegate_task" and step.span.status == "done":
                caller = expect(turn.steps[path.parent], AgentRun)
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
            text = _wrong_count(key, entry, len(found), "run")
            if text and found:
                yield _Miss((key, index), text, found[0])
            elif text:
                others = [f"{visit.name} by {visit.route} from {visit.caller.span.name}" for visit in visits]
                yield _Miss((key, index), text + _instead("It went to", others))


def _of_calls(expected: dict[str, Any], calls: list[AgentCall]) -> Iterator[_Miss]:
    # A saved chat has an entry for each of its calls, so comparing every pair would take quadratic time.
    by_argument: dict[object, list[AgentCall]] = {}
    for made in calls:
        for argument in lookup_keys(made.call.input):
            by_argument.setdefault(argument, []).append(made)
    for key in ("called", "never_called"):
        for index, entry in enumerate(expected.get(key, ())):
            groups = [by_argument.get(argument, []) for argument in lookup_keys(entry.get("with"))]
            candidates = min(groups, key=len, default=calls)
            found = [call for call, run in candidates if is_call(call, run, entry) and _has_status(call, entry)]
            text = _wrong_count(key, entry, len(found), "call")
            if text and found:
                yield _Miss((key, index), text, found[0])
            elif text:
                same_tool = [made for made in calls if is_call(made.call, made.run, {"name": entry["name"]})]
                others = [_call_text(call, run) for call, run in same_tool] or [call.span.name for call, _ in calls]
                step = same_tool[0].call if same_tool else None
                yield _Miss((key, index), text + _instead("It called", others), step)


def _of_answer(expected: dict[str, Any], turn: PlayedTurn) -> Iterator[_Miss]:
    answer = turn.done.answer
    actual = f"It is {_quoted(answer)}."
    for index, text in enumerate(expected.get("contains", ())):
        if _plain(text) not in _plain(answer):
            yield _Miss(("contains", index), f"The answer should contain {_quoted(text)}. {actual}")
    for index, text in enumerate(expected.get("not_contains", ())):
        if _plain(text) in _plain(answer):
            yield _Miss(("not_contains", index), f"The answer should not contain {_quoted(text)}. {actual}")
    for index, pattern in enumerate(expected.get("matches", ())):
        if not re.search(pattern, answer):
            yield _Miss(("matches", index), f"The answer should match {_quoted(pattern)}. {actual}")
    if "equals" in expected and expected["equals"].strip() != answer.strip():
        yield _Miss(("equals",), f"The answer should be {_quoted(expected['equals'])}. {actual}")
    if "output" in expected and not holds(turn.done.output, expected["output"]):
        found = "The agent has no `output_schema`." if turn.done.output is None else actual
        yield _Miss(("output",), f"The output should have {one_line(as_text(expected['output']), _QUOTED)}. {found}")
    if "error" in expected and _plain(expected["error"]) not in _plain(turn.done.error or ""):
        found = f"It is {_quoted(turn.done.error)}." if turn.done.error else "There is none."
        yield _Miss(("error",), f"The error should contain {_quoted(expected['error'])}. {found}")


def _of_usage(expected: dict[str, Any], turns: list[PlayedTurn]) -> Iterator[_Miss]:
    usage = sum((turn.done.usage for turn in turns), NO_USAGE)
    if "max_tokens" in expected and usage.tokens > expected["max_tokens"]:
        yield _Miss(("max_tokens",), f"It used {usage.tokens:,} tokens, more than {expected['max_tokens']:,}.")
    seconds = sum(turn.seconds for turn in turns)
    if "max_seconds" in expected and seconds > expected["max_seconds"]:
        yield _Miss(("max_seconds",), f"It took {seconds:.3g} seconds, more than {expected['max_seconds']:g}.")
    if "max_cost" not in expected:
        return
    if usage.cost is None:
        yield _Miss(("max_cost",), "Its cost is unknown. Give the model a `price` in studio.yaml, and record again.")
    elif round(usage.cost, 9) > expected["max_cost"]:
        yield _Miss(("max_cost",), f"It cost ${usage.cost:.6g}, more than ${expected['max_cost']:g}.")


def _is_visit(visit: Visit, entry: dict[str, Any]) -> bool:
    if isinstance(visit.step, AgentRun):
        has_name = is_run_of(visit.step, entry["name"])
    else:
        has_name = entry["name"].text.rpartition("/")[2] == visit.name
    return has_name and entry.get("route", visit.route) == visit.route and is_run_of(visit.caller, entry.get("from"))


def _has_status(call: ToolCall, entry: dict[str, Any]) -> bool:
    """Whether the call ended with the entry's `status`. Without one, any call that ran counts."""
    status = entry.get("status")
    return call.span.status == status if status else not was_refused(call)


def _wrong_count(key: str, entry: dict[str, Any], found: int, noun: str) -> str | None:
    """Say how the number of matches differs from what the entry asks for, if it does."""
    times = 0 if key.startswith("never") else entry.get("times")
    if found == times or (found and times is None):
        return None
    words = {"with": "with", "by": "by", "route": "by", "from": "from", "status": "that is"}
    details = [f"{word} {_text(entry[field])}" for field, word in words.items() if field in entry]
    if times is None:
        wanted = f"a {noun}"
    elif times == 0:
        wanted = f"no {noun}"
    else:
        wanted = counted(times, noun)
    return f"Expected {wanted} of {' '.join([entry['name'].text, *details])}, and found {found or 'none'}."


def _instead(opening: str, others: list[str]) -> str:
    distinct = list(dict.fromkeys(others))
    more = "; …" if len(distinct) > _LISTED else "."
    return f" {opening}: {'; '.join(distinct[:_LISTED])}{more}" if distinct else ""


def _call_text(call: ToolCall, run: Step) -> str:
    ending = "" if call.span.status == "done" else f", {call.span.status.replace('_', ' ')}"
    return f"{call.span.name} with {_text(call.input)} by {run.span.name}{ending}"


def covered(played: CaseRun) -> Covered:
    agents: set[str] = set()
    ran: set[str] = set()  # span ids
    for turn in played.turns:
        agents.update(agent_id_of(step) for step in turn.steps.values() if isinstance(step, AgentRun))
        ran |= turn.ran
    agents.discard("")  # a helper's
    calls = [made for made in calls_in(played.turns) if not was_refused(made.call)]
    return Covered(
        agents=sorted(agents),
        tools=sorted({(run.agent_id, call.span.name) for call, run in calls}),
        tools_run=sorted({(run.agent_id, call.span.name) for call, run in calls if call.span.id in ran}),
    )


def _text(value: Any) -> str:
    return value.text if isinstance(value, SpannedStr) else one_line(as_text(value), _QUOTED)


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def _quoted(text: str) -> str:
    return f"“{one_line(text, _QUOTED)}”"
