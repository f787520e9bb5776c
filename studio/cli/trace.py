"""`studio trace`: the tree of one turn."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from typing import Any

from msgspec import json

from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history
from studio.cli.options import add_project, eprint, print_json
from studio.cli.pieces import Pieces, print_pieces, with_list
from studio.cli.shared_history import journal_with
from studio.core.json_values import as_text
from studio.core.records import Turn
from studio.core.step_path import trace_id_of
from studio.errors import StudioError
from studio.store.history import History
from studio.store.journal import Journal, JournalReader
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.outline import printable, step_json, trace_json, trace_lines
from studio.traces.tree import SpanTree
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "trace", metavar="TRACE_ID", nargs="?", help="the latest turn by default; a step's id prints that step whole"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print it as one JSON object, with inputs and outputs")
    form.add_argument(
        "--otlp", action="store_true", help="print it as OTLP JSON, with keys and `redact:` fields masked"
    )
    parser.add_argument("--collector", metavar="URL", help="send the OTLP there instead, as to http://localhost:4318")
    parser.add_argument("--header", metavar="NAME=VALUE", action="append", default=[], help="for the collector")
    add_history(parser)


def run(options: Namespace) -> int:
    if options.json and options.collector is not None:
        raise StudioError("--collector sends OTLP. Leave out --json.")
    if options.header and options.collector is None:
        raise StudioError("--header needs --collector.")
    history, ids = journal_with(options, *filter(None, [options.trace]))
    options.trace = ids[0] if ids else None
    with closing(history):
        journal = MaskedJournal(history)
        trace_id = trace_id_of(options.trace or "")
        names_a_step = trace_id != (options.trace or "")
        turn = journal.turn(trace_id) if options.trace else journal.latest_turn()
        if turn is None:
            raise StudioError("Nothing has run in this project yet.")
        if not journal.step(turn.id):
            raise StudioError("That turn has no steps.")
        if options.otlp or options.collector is not None:
            if names_a_step:
                raise StudioError(f"OTLP holds a whole trace. Give {trace_id}.")
            return _export(history, turn, options)
        if names_a_step:
            _print_step(journal, turn, options.trace, options.json)
        elif options.json:
            print_pieces(_pieces(trace_json(journal, turn)))
        else:
            print("\n".join(trace_lines(journal.spans(turn.id))))
    return EXIT_OK


def _print_step(journal: JournalReader, turn: Turn, span_id: str, as_json: bool) -> None:
    step = journal.named_step(span_id)
    usage = SpanTree(journal.spans(turn.id)).usage(step.span)
    fields = step_json(step, History(journal, turn.chat_id), usage)
    if as_json:
        print_json(fields)
        return
    print(printable(f"{step.span.name} ({step.span.kind}, {step.span.status.replace('_', ' ')})"))
    parts = {name: fields[name] for name in ("input", "output", "error")}
    parts |= {name: fields["detail"].get(name) for name in ("printed", "traceback")}
    for name, value in parts.items():
        if value is not None:
            text = value if isinstance(value, str) else json.format(as_text(value))
            print(printable(f"\n{name.upper()}\n{text.rstrip()}"))


def _pieces(step: dict[str, Any]) -> Pieces:
    children = step["children"]
    return with_list(step, "children", map(_pieces, children)) if children else [json.encode(step)]


def _export(journal: Journal, turn: Turn, options: Namespace) -> int:
    """Print the turn as OTLP, or send it to the collector."""
    from studio.project.loading.loader import ProjectLoader
    from studio.project.redaction import redaction_settings
    from studio.traces.export.bundle import Redaction
    from studio.traces.export.collector import CollectorError, headers_in, send_spans
    from studio.traces.export.otlp import OtlpSpans, otlp_request, otlp_trace_id

    headers = headers_in(options.header)
    redaction = Redaction(*redaction_settings(ProjectLoader(options.project).load()))
    spans = OtlpSpans(journal, turn.chat_id, turn.id, redaction)
    if options.collector is None:
        print_pieces(otlp_request(spans))
        return EXIT_OK
    try:
        send_spans(spans, options.collector, headers)
    except CollectorError as error:
        eprint(f"studio: {error}")
        return EXIT_FAILED
    eprint(f"Sent {counted(len(spans), 'span')} as trace {otlp_trace_id(turn.id)}.")
    return EXIT_OK
