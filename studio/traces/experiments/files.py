"""The files of a project's experiments, below `.studio/experiments/`.

ID/experiment.json    the plan, the variants and the last scores; replaced whole
ID/rows.json          written once, and again when more is masked or a past chat is deleted
ID/masked.jsonl       rows in which a run showed more to mask, until rows.json has them
ID/cells.jsonl        a line for each run, added as it ends
ID/lock               held by the process that runs it
replies.db            see `reply_store.py`
"""

import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, json

from studio.core.records import EXPERIMENT_ORIGIN
from studio.errors import StudioError
from studio.store.journal import HISTORY_FOLDER, Journal
from studio.store.opening import journal_of
from studio.traces.experiments.analyses import erase_stranded_analyses
from studio.traces.experiments.records import FORMAT, Cell, Experiment, RowRecord
from studio.traces.experiments.reply_store import ReplyStore
from studio.util.atomic import write_atomically
from studio.util.private_folder import ensure_private_folder

T = TypeVar("T")
log = logging.getLogger(__name__)

_HEADER = "experiment.json"
_MASKED = "masked.jsonl"
_CELL = json.Decoder(Cell)
_BATCH_BYTES = 500_000  # about 1,000 cells, and a few milliseconds
_LOCK_SECONDS = 0.5  # a reader takes the lock for a moment, to see whether it is free


class _Format(Struct):
    format: int


class _MaskedRow(Struct):
    index: int
    record: RowRecord


def experiments_folder(root: Path) -> Path:
    return root / HISTORY_FOLDER / "experiments"


def chat_title(experiment_id: str, detail: str = "") -> str:
    """Give the title of a cell's chat. By its start, a deletion also finds a chat whose cell a crash has lost."""
    return f"Experiment {experiment_id}: {detail}"


class ExperimentFiles:
    """Reads and writes one experiment. A file that cannot be used raises StudioError."""

    def __init__(self, root: Path, experiment_id: str) -> None:
        if not (experiment_id.isascii() and experiment_id.isalnum()):
            raise StudioError(f"There is no experiment `{experiment_id}`.", code="no_experiment")
        self.id = experiment_id
        self.folder = experiments_folder(root) / experiment_id
        self.cells_path = self.folder / "cells.jsonl"
        self._root = root

    def experiment(self) -> Experiment:
        """Read the experiment. One whose process has died counts as stopped."""
        if not (self.folder / _HEADER).is_file():
            raise StudioError(f"There is no experiment `{self.id}`.", code="no_experiment")
        if self._read(_HEADER, _Format).format > FORMAT:
            raise StudioError(f"The experiment {self.id} was stored by a newer version of Studio. Upgrade to open it.")
        experiment = self._read(_HEADER, Experiment)
        if experiment.status == "running" and not self._is_locked():
            experiment = self._read(_HEADER, Experiment)  # it may have ended a moment ago
            if experiment.status == "running":
                experiment.status = "stopped"
                experiment.note = "Its process ended before it did."
        return experiment

    def rows(self) -> list[RowRecord]:
        try:
            lines = (self.folder / _MASKED).read_bytes().splitlines()  # first, since `save_rows` removes it last
        except FileNotFoundError:
            lines = []
        rows = self._read("rows.json", list[RowRecord])
        for line in lines:
            with suppress(DecodeError, UnicodeError):  # a crash cut it short, before its cell was stored
                masked = json.decode(line, type=_MaskedRow)
                rows[masked.index] = masked.record
        return rows

    def mask_row(self, index: int, record: RowRecord) -> None:
        """Replace one row at once, so that no crash brings its unmasked text back."""
        with (self.folder / _MASKED).open("ab") as file:
            file.write(b"\n" + json.encode(_MaskedRow(index, record)))

    def cells_from(self, offset: int) -> tuple[list[Cell], int]:
        """Read a batch of cells, and give the offset of the next. A line that is not yet whole is left for later."""
        try:
            with self.cells_path.open("rb") as file:
                file.seek(offset)
                lines = file.readlines(_BATCH_BYTES)
        except FileNotFoundError:
            return [], offset
        cells = []
        for line in lines:
            if line.endswith(b"\n"):
                offset += len(line)
                try:
                    cells.append(_CELL.decode(line))
                except (DecodeError, UnicodeError):  # a crash cut it short, so its cell is run again
                    log.info("Experiment %s has a damaged cell before byte %d", self.id, offset)
        return cells, offset

    def cells(self) -> Iterator[Cell]:
        offset = 0
        while True:
            cells, end = self.cells_from(offset)
            if end == offset:
                return
            offset = end
            yield from cells

    def create(self, experiment: Experiment, rows: list[RowRecord]) -> None:
        self.save_rows(rows)
        self.save(experiment)

    def rewrite(self, rows: list[RowRecord], cells: list[Cell]) -> None:
        """Replace the cells, and then the rows. The caller holds the lock."""
        write_atomically(self.cells_path, json.Encoder().encode_lines(cells))
        self.save_rows(rows)

    def save_rows(self, rows: list[RowRecord]) -> None:
        write_atomically(self.folder / "rows.json", json.encode(rows))
        (self.folder / _MASKED).unlink(missing_ok=True)

    def save(self, experiment: Experiment) -> None:
        write_atomically(self.folder / _HEADER, json.encode(experiment))

    def remove_if_empty(self) -> None:
        """Remove the folder if no experiment was created in it."""
        if not (self.folder / _HEADER).exists():
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from running or deleting the experiment. Makes its folder if there is none."""
        from filelock import FileLock, Timeout  # slow to import

        ensure_private_folder(self._root / HISTORY_FOLDER)
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock")
        try:
            lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise StudioError(f"The experiment {self.id} is running.", code="experiment_running") from None
        try:
            yield
        finally:
            lock.release()

    def _is_locked(self) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.folder / "lock", blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # nothing runs in a folder that cannot be written
            return False

    def _read(self, name: str, kind: type[T]) -> T:
        try:
            return json.decode((self.folder / name).read_bytes(), type=kind)
        except (OSError, DecodeError, UnicodeError) as error:
            raise StudioError(f"{self.folder / name} cannot be read: {error}") from None


def list_experiments(root: Path) -> list[Experiment]:
    """List the project's experiments, the newest first. One that cannot be read is left out."""
    experiments = []
    for header in experiments_folder(root).glob(f"*/{_HEADER}"):
        try:
            experiments.append(ExperimentFiles(root, header.parent.name).experiment())
        except StudioError as error:
            log.info("An experiment is not listed: %s", error)
    return sorted(experiments, key=lambda experiment: experiment.created, reverse=True)


def delete_chats_of(journal: Journal, experiment_id: str, keep: Collection[str] = ()) -> None:
    """Delete an experiment's chats, except those in `keep` and those that somebody has rated or gone on with."""

    def its_chats(at_work: set[str]) -> list[str]:
        chats = journal.untouched_chats(EXPERIMENT_ORIGIN)
        return [chat.id for chat in chats if chat.title.startswith(chat_title(experiment_id)) and chat.id not in keep]

    journal.delete_chats(its_chats)


def delete_experiment(root: Path, experiment_id: str) -> None:
    """Delete an experiment with its chats and the replies that it paid for. This writes to the history.

    A chat that somebody has rated or gone on with is theirs, and stays.
    """
    files = ExperimentFiles(root, experiment_id)
    if not files.folder.is_dir():
        raise StudioError(f"There is no experiment `{experiment_id}`.", code="no_experiment")
    with files.locked(), closing(journal_of(root)) as journal:
        delete_chats_of(journal, experiment_id)
        erase_stranded_analyses(journal)
        with closing(ReplyStore(experiments_folder(root))) as replies:
            replies.delete_all_of(experiment_id)
        (files.folder / _HEADER).unlink(missing_ok=True)
    shutil.rmtree(files.folder)
