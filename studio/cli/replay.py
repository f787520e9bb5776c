"""`studio replay`: would today's project send the same requests?"""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import closing

from msgspec import convert, to_builtins

from studio.cli import FAILED, FINE
from studio.cli.options import add_config, add_project, open_journal, print_json, tell
from studio.journal.debugging import Divergence, Replayed
from studio.journal.events import Done
from studio.journal.outline import printable
from studio.journal.results import result_json
from studio.journal.sharing.secret_inputs import chat_secrets, input_masker
from studio.runtime.engine import Runtime
from studio.runtime.replay import replay


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("trace", metavar="TRACE_ID")
    add_config(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(options: Namespace) -> int:
    with closing(open_journal(options.project)) as journal:
        runtime = Runtime(options.project, origin="cli", config_file=options.config, journal=journal)
        done, divergence = asyncio.run(replay(runtime, options.trace, lambda event: None))
        turn = journal.turn(options.trace)
        is_same = Replayed.of(turn, done, divergence).same
        if masker := input_masker(chat_secrets(journal, journal.chat(turn.chat_id))):
            done = convert(masker.data(to_builtins(done)), Done)
            divergence = divergence and convert(masker.data(to_builtins(divergence)), Divergence)
    if options.json:
        print_json(result_json(done) | {"divergence": divergence})
    elif is_same:
        print(done)
        tell("Today's project sends the same requests.")
    else:
        tell(printable("\n".join([done.error or "", *(divergence.lines() if divergence else ())])))
    return FINE if is_same else FAILED
