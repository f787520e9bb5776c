"""The flows that a test calls itself: `before`, `check` and `after`."""

from typing import Any

from studio.core.steps import AgentRun, ToolCall
from studio.core.trace_format import input_json, output_json
from studio.errors import StudioError
from studio.evals.harness import CaseRun, EvalHarness
from studio.project.data_sets import column_key
from studio.project.eval_cases import Case
from studio.project.loading.resolver import Resolver
from studio.project.schema.types import SpannedStr
from studio.protocol.eval_results import Finding, KeyPath
from studio.runtime.flows.standalone import FlowError, call_standalone
from studio.util.wording import one_line

_REASON_CHARS = 1000


async def run_before(harness: EvalHarness, case: Case) -> None:
    """Call the `before` flows. Raises StudioError if one fails."""
    for name in case.before:
        try:
            await _call(harness, case, name, _about_row(case))
        except FlowError as error:
            raise StudioError(f"The `before` flow {name.text} failed. {error}") from None


async def run_checks(harness: EvalHarness, case: Case, played: CaseRun) -> list[Finding]:
    """Call the `check` flows, and list those that object. Raises StudioError if one cannot judge."""
    findings = []
    for expectation in case.expectations:
        for index, name in enumerate(expectation.values.get("check", ())):
            turns = played.turns if expectation.turn is None else [played.turns[expectation.turn]]
            part = CaseRun(played.chat_id, turns)
            findings += await _judge(harness, case, part, name, (*expectation.at, "check", index))
    return findings


async def run_after(harness: EvalHarness, case: Case, played: CaseRun | None) -> list[Finding]:
    """Call the `after` flows, and list those that object. All are called, since any may clean up."""
    findings = []
    errors = []
    for index, name in enumerate(case.after):
        try:
            findings += await _judge(harness, case, played or CaseRun(""), name, ("after", index))
        except StudioError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return findings


async def _judge(harness: EvalHarness, case: Case, played: CaseRun, name: SpannedStr, at: KeyPath) -> list[Finding]:
    """Call a flow that judges. `True` and `None` pass; `False`, a reason as text and a failed `assert` do not."""
    last = played.turns[-1] if played.turns else None
    arguments = _about_row(case) | {
        "message": last.message if last else "",
        "answer": last.done.answer if last else "",
        "output": last.done.output if last else None,
        "trace": _trace_json(played),
    }
    try:
        verdict = await _call(harness, case, name, arguments)
    except FlowError as error:
        if error.failure.data.get("exception") != "AssertionError":
            raise StudioError(f"The flow {name.text} could not judge. {error}") from None
        verdict = str(error)
    if verdict is None or verdict is True:
        return []
    if verdict is False or verdict == "":
        reason = "It gave no reason."
    elif isinstance(verdict, str):
        reason = one_line(verdict, _REASON_CHARS)
    else:
        given = one_line(repr(verdict))
        raise StudioError(f"The flow {name.text} returned {given}. Return True, False, or the reason for a failure.")
    text = f"The flow {name.text} does not accept this. {reason}"
    return [Finding(text, case.source.line_of(at), last.done.trace_id if last else None, at=at)]


async def _call(harness: EvalHarness, case: Case, name: SpannedStr, arguments: dict[str, Any]) -> Any:
    project = harness.project
    owner = project.team.agents.get(case.owner_id) or harness.start(case).agent
    flow = Resolver(project.symbols, case.path, owner.product).flow(name)
    if flow is None:
        raise StudioError(f"There is no flow `{name.text}`.")
    return await call_standalone(harness.runtime.services, flow, arguments, owner.settings.tool_timeout)


def _about_row(case: Case) -> dict[str, Any]:
    """Give `inputs` and `row`. A column is spelled as in the test's templates, or else as in the header."""
    row = {}
    if case.row and (data := case.data_set):
        names = [*data.columns, *(template.name.strip() for template in case.source.templates)]
        spellings = {column_key(name): name for name in names if name}
        row = {name: case.row.cells.get(key, "") for key, name in spellings.items()}
    return {"inputs": case.inputs, "row": row}


def _trace_json(played: CaseRun) -> list[dict[str, Any]]:
    """List the runs and tool calls, in the order of the trace."""
    steps = []
    for turn in played.turns:
        for path, step in turn.steps.items():
            if isinstance(step, AgentRun | ToolCall):
                caller = path.parent.parent if isinstance(step, AgentRun) else path.parent
                steps.append(
                    {
                        "kind": step.span.kind,
                        "name": step.span.name,
                        "by": None if path.is_root else turn.steps[caller].span.name,
                        "status": step.span.status,
                        "input": input_json(step),
                        "output": output_json(step),
                        "error": step.error,
                    }
                )
    return steps
