"""`studio analyze`: have a model find what went wrong in a turn, and prove its fix."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from studio.analysis.disclosure import disclosure
from studio.analysis.edits.changes import apply_change
from studio.analysis.edits.proposals import difference_of, fix_of, still_current
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history
from studio.cli.opening import recovered_store
from studio.cli.options import add_config, add_project, eprint, typed_text
from studio.cli.shared_history import own_id
from studio.core.records import means_yes
from studio.project.loading.loader import ProjectLoader
from studio.protocol.proposals import Analysis, AnalyzeChat
from studio.traces.outline import printable
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("trace_id", metavar="TRACE_ID", help="the turn that went wrong, or a failed run of a test")
    parser.add_argument(
        "--note", metavar="TEXT", type=typed_text, default="", help="what is wrong; default: the note of its rating"
    )
    parser.add_argument("--apply", action="store_true", help="if it is resolved, make the edits and save the test")
    add_config(parser)
    add_history(parser, "copy the chat from the history in this PostgreSQL database")


def run(options: Namespace) -> int:
    from studio.evals.analyst.analyzing import analyze

    options.trace_id = own_id(options, options.trace_id)
    recovered_store(options.project).journal.named_step(options.trace_id)  # a wrong id is reported first
    project = ProjectLoader(options.project, options.config).load()
    request = AnalyzeChat(options.trace_id, options.note)
    eprint(printable(disclosure(project, request)))
    analysis = asyncio.run(analyze(project, request, config_file=options.config, on_stage=_Progress()))
    print(printable("\n\n".join(filter(None, _paragraphs(analysis)))), flush=True)
    if analysis.outcome != "resolved":
        eprint("No file was changed.")
        return EXIT_FAILED
    if not options.apply:
        eprint("No file was changed. With --apply, a fix that is resolved is made.")
        return EXIT_OK
    return _apply(project.root, analysis)


def _apply(root: Path, analysis: Analysis) -> int:
    if analysis.cautions and not _is_confirmed():
        eprint("No file was changed. An edit with a caution needs your yes, in a terminal or in the window.")
        return EXIT_FAILED
    apply_change(root, still_current(fix_of(analysis), ProjectLoader(root).load()))
    saved = f", and saved the test {analysis.case}" if analysis.new_test else ""
    eprint(f"Edited {counted(len(analysis.edits), 'file')}{saved}.")
    return EXIT_OK


def _is_confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    eprint("Apply the edits in spite of the cautions? [y/N]")
    return means_yes(sys.stdin.readline())


class _Progress:
    """Prints each stage once, to standard error."""

    def __init__(self) -> None:
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            self._stage = stage
            eprint(f"{stage}…")


def _paragraphs(analysis: Analysis) -> list[str]:
    opinion = [analysis.summary, f"Cause: {analysis.cause}"] if analysis.cause else []
    opinion += [f"  {step.span_id}  {step.title}" for step in analysis.steps]
    opinion += [f"  {line.path}:{line.line}  {line.text}" for line in analysis.lines]
    edits = difference_of(analysis.edits).splitlines()
    edits += [f"Caution: {caution}" for caution in analysis.cautions]
    result = [f"Result: {analysis.outcome}, after {counted(analysis.attempts, 'attempt')}."]
    if analysis.proof:
        result.append(f"The case, {analysis.case}, expects: {analysis.expected or 'an answer'}")
    result += [*analysis.proof_lines(), *analysis.notes]
    records = [f"The analyst's own trace: {', '.join(analysis.trace_ids)}"] if analysis.trace_ids else []
    if analysis.proof:
        records.append(f"Experiments: {', '.join(analysis.proof.experiment_ids)}")
    return ["\n".join(lines) for lines in (opinion, edits, result, records)]
