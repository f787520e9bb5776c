"""Finding the turns that a command names, when `--history` gives it a shared history beside the project's own."""

from argparse import Namespace
from contextlib import closing

from studio.cli.history_option import history_url
from studio.cli.opening import open_journal
from studio.cli.options import eprint
from studio.core.step_path import trace_id_of
from studio.store.address import shown
from studio.store.journal import Journal


def journal_with(options: Namespace, *span_ids: str) -> tuple[Journal, list[str]]:
    """Give a history that has these traces or steps, for reading, and their ids in it.

    That is the shared one, unless one of them is only in the project's own, as a rerun is.
    """
    if url := history_url(options):
        shared = open_journal(options.project, url)
        if all(shared.chat_id_of(trace_id_of(span_id)) for span_id in span_ids):
            return shared, list(span_ids)
        shared.close()
    own_ids = [own_id(options, span_id) for span_id in span_ids]
    return open_journal(options.project), own_ids


def own_id(options: Namespace, span_id: str) -> str:
    """Give the id of a trace or a step in the project's history, after copying its chat from the shared one."""
    url = history_url(options)
    if url is None:
        return span_id
    from studio.traces.shared_chats import copy_chat

    trace_id = trace_id_of(span_id)
    with closing(open_journal(options.project, url)) as shared, closing(open_journal(options.project)) as own:
        chat_id = shared.chat_id_of(trace_id)
        if chat_id is None:
            if not own.chat_id_of(trace_id):
                shared.turn(trace_id)  # raises, with advice if it is the id of a chat
            return span_id
        copy = copy_chat(shared, options.project, chat_id)
    eprint(f"Working on a copy in this project's history. Nothing is written to {shown(url)}.")
    return copy.trace_ids[trace_id] + span_id.removeprefix(trace_id)
