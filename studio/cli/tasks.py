"""`studio tasks`: background tasks."""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import closing

from studio.cli import EXIT_OK
from studio.cli.history_option import add_history, history_url
from studio.cli.opening import open_journal
from studio.cli.options import add_config, add_project, eprint, print_json, reserve_standard_output, results
from studio.cli.terminal import Terminal
from studio.core.records import Task
from studio.core.usage import iso_instant
from studio.errors import StudioError
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.outline import printable
from studio.util.wording import one_line


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--run-due", action="store_true", help="first run the tasks whose time has come")
    parser.add_argument("--cancel", metavar="ID", help="first cancel this task")
    add_config(parser)
    add_history(parser)


def run(options: Namespace) -> int:
    url = history_url(options)
    if url and (options.cancel or options.run_due):
        raise StudioError(
            "Only its servers run and cancel the tasks of a shared history. Give --history '' for the project's own."
        )
    with closing(open_journal(options.project, url)) as journal:
        if options.cancel or options.run_due:
            reserve_standard_output()
            asyncio.run(_cancel_and_run(options))
        tasks = MaskedJournal(journal).tasks()
    if options.json:
        print_json({"tasks": [_as_json(task) for task in tasks]})
    elif not tasks:
        eprint("This project has no background tasks.")
    else:
        for task in tasks:
            print(printable(_as_line(task)), file=results())
    return EXIT_OK


async def _cancel_and_run(options: Namespace) -> None:
    from studio.runtime.turn.engine import Runtime

    runtime = Runtime(options.project, origin="cli", config_file=options.config)
    runtime.tasks.emit = Terminal().narrate
    try:
        if options.cancel:
            await runtime.tasks.cancel(options.cancel)
        if options.run_due:
            await runtime.tasks.start_due()
        await runtime.tasks.idle()
    finally:
        await runtime.aclose()


def _as_line(task: Task) -> str:
    line = f"{task.id}  {task.status:9}  {iso_instant(task.run_at)}  {task.agent}: {task.title}"
    return f"{line}  → {one_line(task.result, 80)}" if task.result else line


def _as_json(task: Task) -> dict[str, object]:
    return {
        "id": task.id,
        "title": task.title,
        "agent": task.agent,
        "status": task.status,
        "result": task.result,
        "chat_id": task.chat_id,
        "trace_id": task.trace_id,
        "run_at": iso_instant(task.run_at),
    }
