"""`studio trace`: the tree of one turn."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from studio.cli import FAILED, FINE
from studio.cli.options import add_project, open_journal, print_json, tell
from studio.errors import StudioError
from studio.journal.outline import trace_json, trace_lines
from studio.journal.store import Journal
from studio.journal.summaries import counted


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("trace", metavar="TRACE_ID", nargs="?", help="the latest turn by default")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print it as one JSON object, with inputs and outputs")
    form.add_argument(
        "--otlp", action="store_true", help="print it as OTLP JSON, with keys and `redact:` fields masked"
    )
    parser.add_argument("--collector", metavar="URL", help="send the OTLP there instead, as to http://localhost:4318")
    parser.add_argument("--header", metavar="NAME=VALUE", action="append", default=[], help="for the collector")


def run(options: Namespace) -> int:
    if options.json and options.collector is not None:
        raise StudioError("--collector sends OTLP. Leave out --json.")
    if options.header and options.collector is None:
        raise StudioError("--header needs --collector.")
    with closing(open_journal(options.project)) as journal:
        turn = journal.turn(options.trace) if options.trace else journal.latest_turn()
        spans = journal.spans(turn.id) if turn else []
        if not (turn and spans):
            raise StudioError("That turn has no steps." if turn else "Nothing has run in this project yet.")
        if options.otlp or options.collector is not None:
            return _export(journal, turn.id, options)
        if options.json:
            print_json(trace_json(journal, turn))
        else:
            print(*trace_lines(spans), sep="\n")
    return FINE


def _export(journal: Journal, trace_id: str, options: Namespace) -> int:
    from studio.journal.sharing.bundle import Redaction
    from studio.journal.sharing.collector import CollectorError, send_spans
    from studio.journal.sharing.otlp import otlp_request, otlp_spans
    from studio.project.loader import ProjectLoader
    from studio.project.private import private_parts

    headers = [header.partition("=") for header in options.header]
    if not all(name.strip() and sign for name, sign, _ in headers):
        raise StudioError("Write each --header as NAME=VALUE.")
    spans = otlp_spans(journal, trace_id, Redaction(*private_parts(ProjectLoader(options.project).load())))
    if options.collector is None:
        print_json(otlp_request(spans))
        return FINE
    try:
        send_spans(spans, options.collector, {name.strip(): value.strip() for name, _, value in headers})
    except CollectorError as error:
        tell(f"studio: {error}")
        return FAILED
    tell(f"Sent {counted(len(spans), 'span')} as trace {spans[0]['traceId']}.")
    return FINE
