"""`studio move`: move a project's history into PostgreSQL."""

from argparse import ArgumentParser, Namespace

from studio.cli import EXIT_FAILED, EXIT_OK
from studio.cli.history_option import add_history, history_url
from studio.cli.opening import open_store, progress_printer
from studio.cli.options import add_project, eprint
from studio.errors import StudioError
from studio.store.address import HISTORY_VARIABLE, shown
from studio.store.opening import require_postgres
from studio.util.wording import counted


def configure(parser: ArgumentParser) -> None:
    add_project(parser)
    add_history(parser, "the PostgreSQL database to move it into")


def run(options: Namespace) -> int:
    url = history_url(options)
    if url is None:
        raise StudioError(f"Say where to move the history, with --history URL or {HISTORY_VARIABLE}.")
    if options.project.is_file():
        raise StudioError("Give the project's folder. That of an archive is the folder that `studio serve` names.")
    require_postgres()
    from studio.store.moving import move_history

    open_store(options.project).journal.close()  # for the progress of an upgrade
    moved = move_history(options.project, url, progress_printer("Moving the history"))
    present = f", where {moved.present:,} more had arrived earlier" if moved.present else ""
    eprint(f"Moved {counted(moved.copied, 'chat')} to {shown(url)}{present}.")
    if moved.conflicts:
        eprint("These chats have gone on in both histories. Delete each from one of them, and move again:")
        print("\n".join(moved.conflicts))
        return EXIT_FAILED
    eprint(f"The file is now {moved.backup}. It still holds every chat, so delete it once you need no backup.")
    return EXIT_OK
