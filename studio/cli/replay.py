"""`studio replay`: would today's project send the same requests?"""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import closing

from msgspec import convert, to_builtins

from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history
from studio.cli.opening import recovered_store
from studio.cli.options import add_config, add_project, eprint, print_json
from studio.cli.shared_history import own_id
from studio.core.events import Done
from studio.core.trace_format import without_failure
from studio.runtime.debug.replay import replay
from studio.runtime.turn.engine import Runtime
from studio.traces.debugging import Divergence, Replayed
from studio.traces.export.secret_inputs import chat_secrets, input_masker
from studio.traces.narration import result_json
from studio.traces.outline import printable


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("trace", metavar="TRACE_ID")
    add_config(parser)
    add_history(parser, "copy the chat from the history in this PostgreSQL database")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(options: Namespace) -> int:
    options.trace = own_id(options, options.trace)
    store = recovered_store(options.project)
    with closing(store.journal) as journal:
        runtime = Runtime(options.project, origin="cli", config_file=options.config, store=store)
        done, divergence = asyncio.run(replay(runtime, options.trace, lambda event: None))
        turn = journal.turn(options.trace)
        is_same = Replayed.of(turn, done, divergence).same
        if masker := input_masker(chat_secrets(journal, journal.chat(turn.chat_id))):
            done = convert(masker.data(without_failure(done)), Done)
            if divergence:
                divergence = convert(masker.data(to_builtins(divergence)), Divergence)
    if options.json:
        print_json(result_json(done) | {"divergence": divergence})
    elif is_same:
        print(done)
        eprint("Today's project sends the same requests.")
    else:
        lines = [done.error or ""]
        if divergence:
            lines += divergence.lines()
        eprint(printable("\n".join(lines)))
    return EXIT_OK if is_same else EXIT_FAILED
