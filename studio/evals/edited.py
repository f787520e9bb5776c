"""What becomes of the author's edits when a chat is saved as a test.

A test can state what the agents are given: a message, an answer, or a tool's result. It cannot state what they do.
So a recording in which the author acted for a model or a hook shows what should happen, and never passes.
"""

from collections.abc import Iterator

from studio.core.step_path import StepPath
from studio.core.steps import Step
from studio.core.trace_format import MOCKED
from studio.evals.recording import RecordedStep, RecordedTurn
from studio.project.definitions import BUILT_IN_TOOLS

_OUTPUTS = {
    "tool": "the result of {name} in {agent}",
    "agent": "the answer of {name}",
    "model": "a model's reply in {agent}",
    "hook": "the result of the hook {name} in {agent}",
}


def has_effects(call: Step) -> bool:
    """Whether the call is of a flow, an MCP tool or an API."""
    return (call.source_file or "").endswith(".py") or call.span.name.startswith(("MCP__", "API__"))


def becomes_a_mock(step: Step) -> bool:
    """Whether the author wrote the result of a call that only reaches the world outside the team."""
    if step.span.kind != "tool" or "output" not in step.replaced:
        return False
    return has_effects(step) or step.span.name in BUILT_IN_TOOLS


def is_mocked(step: RecordedStep) -> bool:
    return MOCKED in (step.detail.facts or {})


def is_users_answer(step: RecordedStep) -> bool:
    """Whether the step holds the user's answer to a question or an approval."""
    # An answer that was written at a breakpoint came before its question.
    is_written = step.name == "ask_user" and "output" in (step.detail.replaced or ())
    return bool(step.detail.question or is_written) and step.detail.addressee is None and step.status == "done"


def acted_parts(turns: list[RecordedTurn]) -> list[str]:
    """Name each edit that a live run of the test would not repeat."""
    edits: list[str] = []
    for turn in turns:
        for path in turn.steps:
            edits += _edits_of(turn, path)
    return list(dict.fromkeys(edits))


def _edits_of(turn: RecordedTurn, path: StepPath) -> Iterator[str]:
    step = turn.steps[path]
    edited = step.detail.replaced or ()
    names = {"name": step.detail.flow or step.name, "agent": turn.steps[path.parent].name}
    if "input" in edited:
        wording = "the goal of {name}" if step.kind == "agent" else "the arguments of {name} in {agent}"
        yield wording.format_map(names)
    is_mock = is_mocked(step) and step.detail.decision != "refused"  # no mock answers a call that may not run
    if "output" in edited and not (is_users_answer(step) or is_mock):
        yield _OUTPUTS[step.kind].format_map(names)
