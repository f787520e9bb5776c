"""Words the ways in which a flow can give no result."""

from collections.abc import Callable

from studio.core.failures import Failure
from studio.core.large_values import with_cut_mark
from studio.flows.executor import NoResultError
from studio.project.definitions import FlowDef
from studio.runtime.steps.signals import StepFailed

_LONGEST_KEY = 10_000


def error_text(text: str, cut: int, clean: Callable[[str], str]) -> str:
    """Mask the summary or the traceback of an error, which lacks `cut` characters at its end."""
    text = clean(text)
    if not cut:
        return text
    kept = text[:-_LONGEST_KEY]  # the start of a key that was cut in two is not masked
    return with_cut_mark(kept, cut + len(text) - len(kept))


def failure_of(error: NoResultError, flow: FlowDef, clean: Callable[[str], str]) -> StepFailed:
    """Make the failure of a step. `clean` masks the text that came from the author's code."""
    ending = error.ending
    failed = StepFailed("failed", Failure("flow_not_started", f"It did not start. {ending.get('reason')}"))
    place = ""
    match ending["outcome"]:
        case "raised":
            report = ending["error"]
            place = report["place"]
            whole = error_text(report["summary"], report["summary_cut"], clean)
            message, cause = (whole, None) if report["is_own"] else (report["type"], whole)
            failed = StepFailed("failed", Failure("flow_failed", message, cause, {"exception": report["type"]}))
        case "unsendable":
            message = f"The flow ran, but its result cannot be sent: {ending['reason']}"
            failed = StepFailed("failed", Failure("invalid_result", message))
        case "timed_out":
            seconds = ending["seconds"]
            message = f"No result came in {seconds:g} s. It may still be running."
            data = {"limit": "tool_timeout", "seconds": seconds}
            failed = StepFailed("timed_out", Failure("timed_out", message, data=data))
        case "crashed":
            message = f"The process that ran it {ending['reason']}."
            if not error.is_import:
                message += " It may have done part of its work."
            cause = f"{message}\n{clean(ending['last_words'])}" if ending["last_words"] else None
            failed = StepFailed("failed", Failure("flow_crashed", message, cause))
    if not error.is_import:
        return failed
    opening = f"{flow.path} cannot be imported. {place}"
    return StepFailed(failed.status, failed.failure.prefixed(opening, "flow_unavailable"))
