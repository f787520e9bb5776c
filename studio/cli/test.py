"""`studio test`: run the tests of agents, or save a chat as one."""

import asyncio
import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from studio.build.outputs import begins_with, check_output
from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history
from studio.cli.opening import open_store
from studio.cli.options import add_config, eprint, typed_text
from studio.cli.shared_history import own_id
from studio.core.step_path import trace_id_of
from studio.core.usage import NO_USAGE, format_cost, format_duration, format_tokens
from studio.errors import StudioError
from studio.protocol.eval_results import CaseResult, Coverage, RowResult
from studio.traces.outline import printable
from studio.util.wording import counted, one_line

if TYPE_CHECKING:
    from studio.project.eval_cases import Case

_LISTED = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", nargs="?", type=Path, default=Path(), help="default: this folder")
    parser.add_argument(
        "--case", metavar="NAME", action="append", default=[], type=typed_text, help="only this test; `*` is allowed"
    )
    parser.add_argument(
        "--tag", metavar="TAG", action="append", default=[], type=typed_text, help="only tests with this tag"
    )
    parser.add_argument(
        "--row", metavar="ID", action="append", default=[], type=typed_text, help="only this row of a data set"
    )
    parser.add_argument("--live", action="store_true", help="call real models and run hooks")
    parser.add_argument("--record", action="store_true", help="run live, and record each test that passes")
    parser.add_argument("--stale", action="store_true", help="with --record: only the tests and rows that need it")
    parser.add_argument("--parallel", metavar="N", type=int, default=4, help="live rows at once; default: 4")
    parser.add_argument("--json", action="store_true", help="print the results as JSON, with every row")
    parser.add_argument("--repeat", metavar="N", type=int, default=1, help="run each test N times, for a pass rate")
    parser.add_argument("--junit", metavar="FILE", type=Path, help="write the results as JUnit XML")
    add_config(parser)
    add_history(parser, "with --save, copy the chat from the history in this PostgreSQL database")
    saving = parser.add_argument_group("saving a chat as a test")
    saving.add_argument("--save", metavar="TRACE_ID", help="the chat's last turn to take")
    saving.add_argument("--name", metavar="NAME", help="the new test's name")
    saving.add_argument("--dry-run", action="store_true", help="show what would go into git, and write nothing")


def run(options: Namespace) -> int:
    root = options.project = options.project.resolve()
    open_store(root)  # for the progress of an upgrade, which the tests would otherwise wait for in silence
    if options.save is None:
        if options.name or options.dry_run:
            raise StudioError("--name and --dry-run go with --save. To run one test, give --case NAME.")
        if options.history:
            raise StudioError("--history goes with --save. Tests run in the project's own history.")
        if options.stale and not options.record:
            raise StudioError("--stale goes with --record.")
        return _test(root, options)
    if not options.name:
        raise StudioError("--save needs --name NAME.")
    selects = options.case or options.tag or options.row or options.stale
    if selects or options.live or options.record or options.junit or options.json or options.repeat != 1:
        raise StudioError("--save runs no tests, so it takes only --name, --dry-run, --config and --history.")
    return _save(root, options)


def _test(root: Path, options: Namespace) -> int:
    from studio.evals.runner import run_tests
    from studio.project.loading.loader import ProjectLoader

    junit = options.junit.resolve() if options.junit else None  # flows run in the project's folder
    if junit:
        check_output(junit, "a JUnit report", begins_with(r"\s*(<\?xml[^>]*>\s*)?<testsuite"))
    coverages: list[Coverage] = []
    results = asyncio.run(
        run_tests(
            ProjectLoader(root, options.config).load(),
            on_result=None if options.json else _show,
            on_row=_RowCounter() if sys.stderr.isatty() else None,
            on_coverage=coverages.append,
            names=options.case,
            live=options.live,
            record=options.record,
            repeat=options.repeat,
            tags=options.tag,
            row_ids=options.row,
            only_stale=options.stale,
            parallel=options.parallel,
        )
    )
    if junit:
        from studio.evals.junit import junit_xml

        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(junit_xml(root.name, results))
    exit_code = EXIT_OK if all(result.is_ok for result in results) else EXIT_FAILED
    if options.json:
        from studio.evals.json_report import json_report

        print(json.dumps(json_report(results), indent=2))
        return exit_code
    if not results:
        eprint("This project has no tests. Write one in an agent's Evals/ folder, or save a chat with --save.")
        return EXIT_OK
    print(f"\n{_summary(results)}")
    if not (options.case or options.tag or options.row):
        print(printable("\n".join(_coverage_lines(coverages[0], results))))
    if options.repeat > 1 and not any(result.live for result in results):
        eprint("A replay is the same every time. Add --live for a pass rate that says something.")
    return exit_code


class _RowCounter:
    """Shows on a terminal how many rows of a test are done. The test's own line then overwrites it."""

    def __init__(self) -> None:
        self._done: Counter[str] = Counter()

    def __call__(self, case: "Case", row: RowResult) -> None:
        self._done[case.path] += 1
        print(f"{self._done[case.path]:,} done", end="\r", file=sys.stderr, flush=True)


def _show(result: CaseResult) -> None:
    details = [format_duration(result.seconds)]
    if result.tally:
        details.append(result.tally)
    if result.runs and (result.live or result.scripted):
        details.append(result.manner)
    lines = [f"{result.status:7} {result.name}  ({', '.join(details)})"]
    lines += [indent(f"{result.path}:{finding.line}: {finding}", " " * 8) for finding in result.findings]
    lines += [f"        {sentence}" for sentence in (*result.advice, result.note) if sentence]
    if result.status == "passed" and result.data_path:
        lines += _allowed_failures(result)
    if result.findings and result.trace_ids:
        span_id = result.findings[0].span_id or result.trace_ids[-1]
        lines.append(f"        Trace: {trace_id_of(span_id)}")
    print(printable("\n".join(lines)), flush=True)


def _allowed_failures(result: CaseResult) -> list[str]:
    """List the rows that failed in a test that met its `pass_rate`."""
    failed = [row for row in result.rows if row.status != "passed"]
    lines = [f"{result.data_path}:{row.line}: {one_line(row.findings[0].text, 300)}" for row in failed[:_LISTED]]
    if len(failed) > _LISTED:
        lines.append(f"And {len(failed) - _LISTED:,} more, which --json lists.")
    return [f"        {line}" for line in lines]


def _summary(results: list[CaseResult]) -> str:
    counts = Counter(result.status for result in results)
    parts = [f"{counts[status]:,} {status}" for status in ("passed", "failed", "stale", "skipped") if counts[status]]
    if counts["error"]:
        parts.append(counted(counts["error"], "error"))
    text = f"{', '.join(parts)} in {format_duration(sum(result.seconds for result in results))}."
    spent = sum((result.usage for result in results if result.live), NO_USAGE)
    if spent.tokens:
        text += f" Live runs took {format_tokens(spent)} tokens ({format_cost(spent.cost)})."
    return text


def _coverage_lines(coverage: Coverage, results: list[CaseResult]) -> list[str]:
    lines = [f"Covered: {coverage.summary}."]
    not_covered = []
    never_called = []
    only_recorded = []
    for agent in coverage.agents:
        if agent.ran:
            never_called += [f"{tool} by {agent.address}" for tool, called in agent.tools.items() if not called]
        else:
            not_covered.append(agent.address)
        only_recorded += [f"{tool} by {agent.address}" for tool in agent.only_recorded]
    gaps = {"Not covered": not_covered, "Never called": never_called, "Only recorded or mocked": only_recorded}
    for title, names in gaps.items():
        if names:
            more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
            lines.append(f"{title}: {', '.join(names[:_LISTED])}{more}.")
    if coverage.may_lack_a_task(results):
        lines.append("A test hands a `delegate_task` over and never starts it. Give its agent a test of its own.")
    return lines


def _save(root: Path, options: Namespace) -> int:
    from studio.evals.saving import preview_case, save_case

    trace_id = own_id(options, options.save)
    preview = asyncio.run(preview_case(root, trace_id, options.name, config_file=options.config))
    lines = ["This data goes into git:", ""]
    for label, text in preview.data:
        text = text.rstrip()
        if "\n" in text:
            lines += [f"  {label}:", indent(text, " " * 6)]
        else:
            lines.append(f"  {label}: {text}")
    outlook, *notes = preview.notes
    print(printable("\n".join([*lines, "", *notes, "", outlook, ""])), flush=True)
    if not options.dry_run:
        save_case(root, preview)
    for path in (*preview.files, *preview.attachments):
        print(printable(f"{'Would write' if options.dry_run else 'Wrote'} {path}"))
    return EXIT_OK
