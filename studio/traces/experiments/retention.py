"""Deleting chats together with their copies: those that experiments and the analyst made, and those in a moved file."""

import logging
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from studio.errors import StudioError
from studio.store import retention
from studio.store.journal import Journal
from studio.store.opening import journal_of, moved_files, moved_journal
from studio.traces.experiments.analyses import erase_stranded_analyses
from studio.traces.experiments.files import (
    ExperimentFiles,
    delete_chats_of,
    delete_experiment,
    experiments_folder,
    list_experiments,
)
from studio.traces.experiments.records import Cell, Experiment
from studio.traces.experiments.reply_store import ReplyStore

log = logging.getLogger(__name__)

DELETED = "(deleted chat)"  # stands for the message of such a row


def delete_chat(journal: Journal, root: Path, *chat_ids: str) -> None:
    """Delete the chats from the history, with their analyses and their text in the project's experiments."""
    refuse_if_in_use(root, chat_ids)
    retention.delete_chat(journal, *chat_ids)
    _erase_copies(journal, root, chat_ids)


def clear_out(journal: Journal, root: Path, before: float, only: Collection[str] | None = None) -> retention.Cleared:
    """Delete old chats from the history, with their analyses and their text in the project's experiments."""
    chat_ids = journal.old_chat_ids(before) if only is None else only
    refuse_if_in_use(root, chat_ids)
    cleared = retention.clear_out(journal, before, only)
    if cleared.deleted:
        _erase_copies(journal, root, chat_ids)
    return cleared


def erase_chosen(
    journal: Journal, root: Path, chat_ids: Collection[str], choose: Callable[[set[str]], Collection[str]]
) -> int:
    """Delete the chats that `choose` picks, as `Journal.delete_chats` does, and their text from experiments."""
    refuse_if_in_use(root, chat_ids)
    deleted = journal.delete_chats(choose) if chat_ids else 0  # with none to delete, no history must be created
    journal.finish_deletions()  # so a repeated request finishes what a crash cut short
    _erase_copies(journal, root, chat_ids)
    return deleted


def _quoted_chats(root: Path, experiment: Experiment) -> set[str]:
    """Give the ids of the chats that an experiment runs again, as its rows or as an analysis's test."""
    if experiment.plan.chats:
        return {row.id for row in ExperimentFiles(root, experiment.id).rows()}
    return {draft.chat_id for draft in experiment.plan.drafts if draft.chat_id}


def refuse_if_in_use(root: Path, chat_ids: Collection[str]) -> None:
    """Raise StudioError if an experiment runs on one of the chats, since it would go on writing its copies."""
    for experiment in list_experiments(root):
        if experiment.status == "running" and _quoted_chats(root, experiment).intersection(chat_ids):
            message = f"The experiment {experiment.id} is running on one of these chats. Stop it first."
            raise StudioError(message, code="experiment_running")


def _erase_copies(journal: Journal, root: Path, chat_ids: Collection[str]) -> None:
    """Erase the project's copies of those of the chats that `journal` no longer has."""
    with closing(journal_of(root)) as own:
        # Experiments are on the project's own history, whose chats may have moved to the shared one since.
        _erase_in_experiments(own, root, [own, journal] if journal.url else [own])
        if journal.url:
            erase_stranded_analyses(own)
    erase_stranded_analyses(journal)
    if journal.url and (files := moved_files(root)):
        gone = [chat_id for chat_id in chat_ids if _is_gone(journal, chat_id)]
        for file in files:
            _erase_in_moved_file(file, gone)


def _erase_in_moved_file(file: Path, chat_ids: list[str]) -> None:
    try:
        with closing(moved_journal(file)) as moved:
            if kept := [chat_id for chat_id in chat_ids if not _is_gone(moved, chat_id)]:
                moved.delete_chats(lambda at_work: kept)
                erase_stranded_analyses(moved)
    except StudioError as error:  # they are deleted where it counts, so a repeat could not find them
        log.warning("Deleted chats may still be in %s. Delete that file. %s", file, error)


def _erase_in_experiments(journal: Journal, root: Path, histories: list[Journal]) -> None:
    """Erase the copies of each chat that all `histories` lack. So this also finishes what a cancelled deletion left."""
    for experiment in list_experiments(root):
        if experiment.status == "running":
            continue
        quoted = _quoted_chats(root, experiment)
        gone = {chat_id for chat_id in quoted if all(_is_gone(history, chat_id) for history in histories)}
        if gone and experiment.plan.chats:
            _erase_rows(journal, root, experiment, gone)
        elif gone:  # its plan holds the chat as a test, and it ran nothing else
            delete_experiment(root, experiment.id)


def _erase_rows(journal: Journal, root: Path, experiment: Experiment, chat_ids: set[str]) -> None:
    files = ExperimentFiles(root, experiment.id)
    rows = files.rows()
    gone = {index for index, row in enumerate(rows) if row.message != DELETED and row.id in chat_ids}
    if not gone:
        return
    with files.locked():
        cells = [_without_text(cell) if cell.row in gone else cell for cell in files.cells()]
        delete_chats_of(journal, experiment.id, keep={cell.chat_id for cell in cells if cell.chat_id})
        with closing(ReplyStore(experiments_folder(root))) as replies:
            replies.delete_all_of(experiment.id)  # a reply does not say which row it belongs to
        rows = [replace(row, message=DELETED) if index in gone else row for index, row in enumerate(rows)]
        files.rewrite(rows, cells)


def _is_gone(journal: Journal, chat_id: str) -> bool:
    try:
        journal.chat(chat_id)
    except StudioError as error:
        if error.code == "chat_not_found":
            return True
        raise
    return False


def _without_text(cell: Cell) -> Cell:
    """Keep only a run's outcome and figures."""
    return replace(cell, reason="", answer="", span_id=None, chat_id=None, trace_ids=())
