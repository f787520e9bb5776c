"""`studio tool`: run one tool alone."""

from argparse import ArgumentParser, Namespace
from typing import Any

from msgspec import DecodeError, json

from studio.cli import EXIT_FAILED, EXIT_OK, EXIT_USAGE, EXIT_WAITING
from studio.cli.opening import open_store
from studio.cli.options import add_config, add_inputs, add_project, eprint, print_json, results, typed_text, unique
from studio.cli.session import Session
from studio.core.json_values import JsonObject
from studio.core.step_path import trace_id_of
from studio.errors import StudioError
from studio.protocol.tool_trials import TrialResult
from studio.runtime.debug.trial import try_tool
from studio.runtime.turn.engine import Runtime
from studio.traces.outline import printable


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("agent", metavar="AGENT", help="such as banking, or banking/credit-card")
    parser.add_argument("tool", metavar="TOOL", type=typed_text, help="such as query, or MCP__files__read_file")
    parser.add_argument(
        "--with", dest="arguments", metavar="JSON", type=typed_text, default="{}", help="the arguments, as an object"
    )
    add_inputs(parser)
    parser.add_argument("--approve", action="store_true", help="approve the call, if it needs that")
    add_config(parser)
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")


def run(options: Namespace) -> int:
    arguments = _parse_arguments(options.arguments)
    inputs = unique(options.input, "input")
    runtime = Runtime(options.project, origin="cli", config_file=options.config, store=open_store(options.project))
    session = Session(runtime)

    async def work() -> int:
        trial = await try_tool(runtime, options.agent, options.tool, arguments, inputs, approve=options.approve)
        if options.json:
            print_json(_trial_json(trial))
        else:
            _print_trial(trial)
        return _exit_status(trial)

    return session.run(work())


def _parse_arguments(text: str) -> JsonObject:
    try:
        arguments: JsonObject = json.decode(text, type=dict[str, Any])
    except DecodeError as error:
        raise StudioError(f"""--with needs a JSON object, such as '{{"city": "Oslo"}}'. {error}""") from None
    return arguments


def _exit_status(trial: TrialResult) -> int:
    if trial.needs_approval:
        return EXIT_WAITING
    if trial.failure and trial.failure.code == "unknown_tool":
        return EXIT_USAGE
    return EXIT_OK if trial.status == "done" else EXIT_FAILED


def _trial_json(trial: TrialResult) -> dict[str, Any]:
    failure = trial.failure
    return {
        "tool": trial.tool,
        "status": trial.status,
        "result": trial.result,
        "model_text": trial.model_text,
        "error": failure.full_text if failure else None,
        "code": failure.code if failure else None,
        "needs_approval": trial.needs_approval,
        "guards": [{"flow": guard.flow, "decision": guard.decision, "reason": guard.reason} for guard in trial.guards],
        "printed": trial.printed,
        "traceback": trial.traceback,
        "seconds": trial.seconds,
        "trace_id": trace_id_of(trial.span_id) if trial.span_id else None,
    }


def _print_trial(trial: TrialResult) -> None:
    """Print the result to standard output, and all else to standard error."""
    notes = [trial.printed.rstrip("\n"), (trial.traceback or "").rstrip("\n")]
    if trial.needs_approval:
        notes += [guard.reason for guard in trial.guards if guard.decision == "asked"]
        notes.append(f"{trial.tool} needs approval, so it did not run. Add --approve to run it.")
    elif trial.failure:
        notes.append(trial.failure.full_text)
    for note in filter(None, notes):
        eprint(printable(note))
    if trial.result is not None or trial.status == "done":
        text = trial.result if isinstance(trial.result, str) else json.format(json.encode(trial.result)).decode()
        print(printable(text) if results().isatty() else text, file=results(), flush=True)
    if trial.span_id:
        eprint(f"{trial.status} · trace {trace_id_of(trial.span_id)}")
