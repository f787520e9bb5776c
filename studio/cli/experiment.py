"""`studio experiment`: run tests on variants of a project, and look at the experiments that are stored."""

import math
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from studio.build.outputs import begins_with, check_output
from studio.cli import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OK, EXIT_WAITING
from studio.cli.experiment_report import changed_rows, detail_lines, list_lines, progress_line, summary_lines
from studio.cli.opening import open_store
from studio.cli.options import absolute_path, add_config, eprint, pair, print_json, typed_text
from studio.errors import StudioError
from studio.traces.experiments.export import cells_as_table, summary_json
from studio.traces.experiments.files import delete_experiment, list_experiments
from studio.traces.experiments.records import Experiment, Plan, Progress
from studio.traces.experiments.results import Results, compare_experiments, read_results
from studio.traces.outline import printable
from studio.util.atomic import write_atomically
from studio.util.event_loop import run_on_fast_loop
from studio.util.wording import counted, one_line

_SECONDS_BETWEEN_LOG_LINES = 10.0
_SHOWN_ERRORS = 3


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("project", metavar="PROJECT", nargs="?", type=absolute_path, default=".", help="default: this folder")
    add("--case", metavar="NAME", action="append", default=[], type=typed_text, help="only this test; `*` is allowed")
    add(
        "--variant",
        metavar="NAME=SOURCE",
        action="append",
        default=[],
        type=pair,
        help="a config file, another folder or a git revision, to compare with the project as it is",
    )
    add("--chats", metavar="N", type=int, help="run the last N chats in place of tests, and list those that change")
    add("--repeat", metavar="N", type=int, default=1, help="run each row N times")
    add("--fresh", action="store_true", help="reuse no reply")
    add("--max-cost", metavar="DOLLARS", type=float, help="stop before it has spent more")
    add("--parallel", metavar="N", type=int, default=4, help="rows at once; default: 4")
    add_config(parser)
    add("--json", action="store_true", help="print the result as JSON")
    add("--details", action="store_true", help="also print every row, the routes and the figures by agent")
    add("--export", metavar="FILE", type=absolute_path, help="write every run to a .csv or .tsv file")
    stored = parser.add_argument_group("stored experiments").add_mutually_exclusive_group()
    stored.add_argument("--list", action="store_true", help="list them")
    stored.add_argument("--show", metavar="ID", help="print one")
    stored.add_argument("--compare", metavar="ID", nargs=2, help="print two side by side; the first has the baseline")
    stored.add_argument("--resume", metavar="ID", help="run the rows that one lacks, and those that had an error")
    stored.add_argument("--delete", metavar="ID", help="delete one, with its chats")


def run(options: Namespace) -> int:
    root = options.project
    _check(options)
    if options.list:
        return _list(root, options.json)
    open_store(root)
    if options.delete is not None:
        delete_experiment(root, options.delete)
        eprint(f"Deleted the experiment {options.delete}.")
        return EXIT_OK
    if options.compare:
        results = compare_experiments(*(read_results(root, one) for one in options.compare))
        return _report(root, results.experiment, results, options)
    if options.show is not None:
        results = read_results(root, options.show)
        results.experiment.scores = results.scores()  # it may be running, or have crashed
        return _report(root, results.experiment, results, options)
    progress = _ProgressPrinter()
    try:
        experiment = _run(root, options, progress)
    except KeyboardInterrupt:
        if progress.experiment_id:
            eprint(f"\nStopped. Go on with --resume {progress.experiment_id}.")
        return EXIT_INTERRUPTED
    progress.clear()
    return _report(root, experiment, None, options)


def _check(options: Namespace) -> None:
    if not options.project.is_dir():
        raise StudioError(f"There is no folder {options.project}.")
    uses_stored = options.list or any(
        value is not None for value in (options.show, options.compare, options.resume, options.delete)
    )
    plans = options.case or options.variant or options.fresh or options.config or options.chats is not None
    if uses_stored and (plans or options.repeat != 1):
        raise StudioError("--case, --variant, --chats, --repeat, --fresh and --config are for a new experiment.")
    if options.chats is not None and options.chats < 1:
        raise StudioError("--chats takes a number from 1.")
    if options.export:
        if options.list or options.delete:
            raise StudioError("--export needs one experiment. Give --show ID.")
        if options.export.suffix.lower() not in (".csv", ".tsv"):
            raise StudioError("--export writes a .csv or a .tsv file. For JSON, give --json.")
        check_output(options.export, "an exported experiment", begins_with(r"\W?test[,\t]row[,\t]message[,\t]"))


def _run(root: Path, options: Namespace, on_progress: "_ProgressPrinter") -> Experiment:
    from studio.evals.experiments.runner import resume_experiment, run_experiment
    from studio.evals.experiments.variants import variant_from

    limits = {"max_cost": options.max_cost, "parallel": options.parallel}
    if options.resume is not None:
        return run_on_fast_loop(resume_experiment(root, options.resume, on_progress=on_progress, **limits))
    plan = Plan(
        variants=tuple(variant_from(name, source, root) for name, source in options.variant),
        tests=tuple(options.case),
        chats=options.chats or 0,
        repeat=options.repeat,
        fresh=options.fresh,
        config_file=str(options.config) if options.config else None,
    )
    return run_on_fast_loop(run_experiment(root, plan, on_progress=on_progress, **limits))


class _ProgressPrinter:
    """Keeps one line up to date on a terminal. Elsewhere, it adds a line now and then."""

    def __init__(self) -> None:
        self.experiment_id = ""
        self._width = 0
        self._last_line = -math.inf

    def __call__(self, progress: Progress) -> None:
        line = progress_line(progress)
        if not self.experiment_id:
            self.experiment_id = progress.experiment_id
            self._last_line = time.monotonic()
            eprint(f"Experiment {progress.experiment_id}{' goes on' if progress.done else ''}: {line}")
        elif sys.stderr.isatty():
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._width = len(line)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            eprint(line)

    def clear(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)


def _list(root: Path, as_json: bool) -> int:
    experiments = list_experiments(root)
    if as_json:
        print_json([summary_json(experiment) for experiment in experiments])
    elif experiments:
        _print(list_lines(experiments))
    else:
        eprint("This project has no experiments.")
    return EXIT_OK


def _report(root: Path, experiment: Experiment, results: Results | None, options: Namespace) -> int:
    """Print and export the experiment. Its cells are read only if they are needed, since they may be many."""
    has_changes = any(score.fixed or score.regressed for score in experiment.scores)
    if results is None and (options.export or (not options.json and (options.details or has_changes))):
        results = read_results(root, experiment.id)
    if options.json:
        print_json(summary_json(experiment))
    else:
        _print(summary_lines(experiment))
        if results:
            results.experiment = experiment
            _print(changed_rows(results, everything=options.details))
            _print(detail_lines(results) if options.details else ())
    if results and options.export:
        text = cells_as_table(results, "\t" if options.export.suffix.lower() == ".tsv" else ",")
        options.export.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(options.export, text.encode("utf-8-sig"))  # without the mark, Excel guesses an encoding
    if not experiment.is_complete:
        _explain_gaps(root, experiment, results, can_resume=not options.compare)
    if any(score.verdict == "worse" for score in experiment.scores):
        return EXIT_FAILED
    return EXIT_OK if experiment.is_complete else EXIT_WAITING


def _explain_gaps(root: Path, experiment: Experiment, results: Results | None, can_resume: bool) -> None:
    """Say on standard error why some runs are not in the scores."""
    if experiment.status == "running":
        eprint("The experiment is still running.")
        return
    if errors := sum(score.errors for score in experiment.scores):
        cells = (results or read_results(root, experiment.id)).all_cells()
        reasons = Counter(one_line(cell.reason, 300) for cell in cells if cell.status == "error")
        eprint(f"{counted(errors, 'run')} had an error, and so neither passed nor failed:")
        for reason, count in reasons.most_common(_SHOWN_ERRORS):
            eprint(printable(f"  {count:,} × {reason}"))
    if experiment.status == "stopped":
        eprint(printable(f"The experiment stopped early. {one_line(experiment.note, 500)}"))
    if can_resume:
        eprint(f"Go on with --resume {experiment.id}.")


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))
