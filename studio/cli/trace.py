"""`studio trace`: the tree of one turn."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from studio.cli import FINE
from studio.cli.options import add_project, open_journal, print_json
from studio.errors import StudioError
from studio.journal.outline import trace_json, trace_lines


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("trace", metavar="TRACE_ID", nargs="?", help="the latest turn by default")
    parser.add_argument("--json", action="store_true", help="print it as one JSON object, with inputs and outputs")


def run(options: Namespace) -> int:
    with closing(open_journal(options.project)) as journal:
        turn = journal.turn(options.trace) if options.trace else journal.latest_turn()
        spans = journal.spans(turn.id) if turn else []
        if not (turn and spans):
            raise StudioError("That turn has no steps." if turn else "Nothing has run in this project yet.")
        if options.json:
            print_json(trace_json(journal, turn))
        else:
            print(*trace_lines(spans), sep="\n")
    return FINE
