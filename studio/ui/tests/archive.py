"""The latest runs of each test, with their rows. These functions use the disk, so the window calls them on a thread.

.studio/test-runs/TEST/TIME.json     a `StoredResult`
.studio/test-runs/TEST/TIME.rows     a line for each row of its data set
"""

import logging
import shutil
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import msgspec

from studio.protocol.eval_results import PackedRow
from studio.store.journal import HISTORY_FOLDER
from studio.ui.tests.results import StoredResult
from studio.util.atomic import write_atomically
from studio.util.private_folder import ensure_private_folder

log = logging.getLogger(__name__)

KEPT_RUNS = 10
_ROW = msgspec.json.Decoder(PackedRow)


def keep_run(root: Path, stored: StoredResult, rows: list[PackedRow]) -> None:
    """Store a run, and drop the oldest of its test."""
    file = _file_of(root, stored)
    try:
        ensure_private_folder(root / HISTORY_FOLDER)
        file.parent.mkdir(parents=True, exist_ok=True)
        if rows:
            write_atomically(file.with_suffix(".rows"), b"\n".join(map(msgspec.json.encode, rows)))
        write_atomically(file, msgspec.json.encode(stored))
        for old in sorted(file.parent.glob("*.json"))[:-KEPT_RUNS]:
            old.with_suffix(".rows").unlink(missing_ok=True)
            old.unlink()
    except OSError as error:  # tests also run in a read-only checkout
        log.debug("A test run was not saved: %s", error)


def runs_of(root: Path, path: str) -> list[StoredResult]:
    """List a test's runs, the newest first."""
    runs = []
    for file in sorted(_folder_of(root, path).glob("*.json"), reverse=True):
        try:
            runs.append(msgspec.json.decode(file.read_bytes(), type=StoredResult))
        except (OSError, msgspec.DecodeError) as error:
            log.debug("A test run was not loaded: %s", type(error).__name__)
    return runs


def rows_of(root: Path, stored: StoredResult) -> list[PackedRow]:
    try:
        with _file_of(root, stored).with_suffix(".rows").open("rb") as lines:
            return [_ROW.decode(line) for line in lines]
    except (OSError, msgspec.DecodeError) as error:
        log.debug("The rows of a test run were not loaded: %s", type(error).__name__)
        return []


def forget_runs(root: Path, paths: Iterable[str]) -> None:
    for path in paths:
        shutil.rmtree(_folder_of(root, path), ignore_errors=True)


def _folder_of(root: Path, path: str) -> Path:
    return root / HISTORY_FOLDER / "test-runs" / sha256(path.encode(errors="surrogatepass")).hexdigest()[:16]


def _file_of(root: Path, stored: StoredResult) -> Path:
    return _folder_of(root, stored.result.path) / f"{round(stored.time * 1e6):020}.json"
