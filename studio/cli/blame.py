"""`studio blame`: find the step that makes a test fail."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.opening import open_store
from studio.cli.options import add_config, eprint, typed_text
from studio.protocol.blame import DEFAULT_REPEAT, BlameResult
from studio.traces.outline import printable
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", nargs="?", type=Path, default=Path(), help="default: this folder")
    parser.add_argument("--case", metavar="NAME", required=True, type=typed_text, help="the test that fails")
    parser.add_argument("--row", metavar="ID", type=typed_text, help="the row of its data set")
    parser.add_argument(
        "--repeat",
        metavar="N",
        type=int,
        default=DEFAULT_REPEAT,
        help=f"reruns with the swap, and as many without, for the proof; default: {DEFAULT_REPEAT}",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_config(parser)


def run(options: Namespace) -> int:
    from studio.evals.blame.finder import find_cause
    from studio.project.loading.loader import ProjectLoader

    root = options.project.resolve()
    open_store(root)  # for the progress of an upgrade
    project = ProjectLoader(root, options.config).load()
    result = asyncio.run(find_cause(project, options.case, options.row, repeat=options.repeat, on_progress=_Progress()))
    print(json.dumps(result.as_json(), indent=2) if options.json else printable(_text(result)))
    return EXIT_OK if result.cause else EXIT_FAILED


class _Progress:
    """Prints each stage to standard error. A terminal also gets the count of runs, which the next line overwrites."""

    def __init__(self) -> None:
        self._stage = ""

    def __call__(self, stage: str, runs: int) -> None:
        if stage != self._stage:
            self._stage = stage
            eprint(printable(f"{stage}…"))
        elif sys.stderr.isatty():
            print(counted(runs, "run"), end="\r", file=sys.stderr, flush=True)


def _text(result: BlameResult) -> str:
    lines = [result.reason]
    if result.changes:
        lines += ["", "Changed lines that reach it:"]
        lines += [f"  {change.path}:{change.line}: {change.text}" for change in result.changes]
    if result.cause and result.in_history:
        lines += ["", f"Step: {result.cause.span_id}", f"In the passing run: {result.passing_span_id}"]
    return "\n".join(lines)
