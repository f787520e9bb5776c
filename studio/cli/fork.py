"""`studio fork`: rerun a turn from one of its steps, in a new chat."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from functools import partial

from studio.cli import EXIT_OK
from studio.cli.history_option import add_history
from studio.cli.opening import recovered_store
from studio.cli.options import add_config, add_project, eprint, typed_text
from studio.cli.session import Session
from studio.cli.shared_history import own_id
from studio.runtime.debug.fork import run_fork
from studio.runtime.turn.engine import Runtime
from studio.traces.debugging import Edit
from studio.traces.outline import printable
from studio.traces.rerun_plan import Fork


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("span", metavar="SPAN_ID", help="the step, as `studio trace` shows it")
    edit = parser.add_mutually_exclusive_group()
    edit.add_argument("--output", metavar="TEXT", type=typed_text, help="take this as the step's output")
    edit.add_argument(
        "--with", dest="given", metavar="TEXT", type=typed_text, help="redo it with this goal, or JSON arguments"
    )
    parser.add_argument(
        "--live-tools", action="store_true", help="run every flow and MCP call, even one that the original made"
    )
    parser.add_argument("--dry-run", action="store_true", help="only list the calls that may run again")
    add_config(parser)
    add_history(parser, "copy the chat from the history in this PostgreSQL database")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(options: Namespace) -> int:
    options.span = own_id(options, options.span)
    store = recovered_store(options.project)
    with closing(store.journal) as journal:
        fork = Fork(journal, options.span, Edit(options.given, options.output), options.live_tools)
        eprint(_warning(fork))
        if options.dry_run:
            return EXIT_OK
        runtime = Runtime(options.project, origin="cli", config_file=options.config, store=store)
        session = Session(runtime, options.json)
        return session.run(session.once(partial(run_fork, runtime, fork)))


def _warning(fork: Fork) -> str:
    """Say which calls the rerun may make a second time."""
    calls = [f"  {name} {about}" for name, about in map(fork.describe, fork.may_run_again())]
    if calls:
        lines = ["These calls had run, and may run again:", *calls]
    else:
        lines = ["No flow, hook or MCP tool that had run will run again."]
    if not fork.live_tools:
        lines.append("Other calls that the original made get their recorded results.")
        lines.append("A new call waits for approval unless it is read-only. --live-tools runs them all.")
    return printable("\n".join(lines))
