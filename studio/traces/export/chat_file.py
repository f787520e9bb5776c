"""One chat as one file."""

import codecs
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import MsgspecError, Struct, json
from msgspec.structs import asdict

from studio.core.failures import Failure
from studio.core.records import OPEN, Chat
from studio.core.steps import DatabaseChoice, FlowStep, move_to_trace
from studio.errors import StudioError
from studio.store.attachments import attachments_in, blobs_of
from studio.store.finalize import close_steps, close_turn
from studio.store.journal import ChatRecords, Journal, new_id
from studio.store.upgrade import upgrade_exported_step, upgrade_turn
from studio.traces.export.bundle import Bundle, Redaction, masked_bundle, portable
from studio.traces.export.validate import check
from studio.util.atomic import atomic_writer

FORMAT = "subagent-studio-chat"
VERSION = 2
LARGEST_MB = 200
IMPORTED = "import"  # the chat's `origin`
UNFINISHED = Failure("abandoned", "It had not finished when the chat was exported.")


class _Header(Struct):
    format: str = ""
    version: int = 0


class _Format1(Struct):
    chat: Chat
    turns: list[Any]
    steps: list[Any]


def export_chat(journal: Journal, chat_id: str, path: Path, redaction: Redaction) -> None:
    """Write a chat, masked, to a file."""
    bundle = masked_bundle(journal, chat_id, redaction)
    attached = sum({part.blob.sha256: part.blob.size for part in attachments_in(bundle.turns, bundle.steps)}.values())
    _check_size(attached * 4 // 3)  # before they are read
    bundle.blobs = blobs_of(journal, bundle.turns, bundle.steps)
    data = json.encode({"format": FORMAT, "version": VERSION} | asdict(bundle))
    _check_size(len(data))
    write_whole(path, [data])


def _check_size(size: int) -> None:
    if size > LARGEST_MB * 1_000_000:
        raise StudioError(f"This chat takes {size / 1e6:,.0f} MB. A chat file holds at most {LARGEST_MB} MB.")


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """Write a file piece by piece. A failure leaves an earlier file as it was."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise StudioError(f"Cannot write {path}: it is not a file.")
    try:
        with atomic_writer(path, overwrite_read_only=True) as file:
            file.writelines(pieces)
    except OSError as error:
        raise StudioError(f"Cannot write {path}: {error.strerror}.") from None


def import_chat(journal: Journal, path: Path) -> Chat:
    """Add the chat in a file to the history, with nothing in it left to run.

    It keeps its ids unless the history has one of them, and then gets new ones.
    """
    bundle = _read(path)
    make_inert(bundle)
    bundle.chat.origin = IMPORTED
    bundle.chat.user = None  # or a file could put a chat among those that a server shows to that user
    bundle.chat.updated = time.time()
    while not journal.add_chat(
        ChatRecords(bundle.chat, bundle.turns, bundle.steps, blobs=bundle.blobs), spent_here=False
    ):
        renumber(bundle)
    return bundle.chat


def _read(path: Path) -> Bundle:
    try:
        if not path.is_file():
            raise StudioError(f"There is no file {path}.")
        if path.stat().st_size > LARGEST_MB * 1_000_000:
            raise StudioError(f"{path} is larger than {LARGEST_MB} MB, the most that a chat file holds.")
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise StudioError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        header = json.decode(data, type=_Header)
        if header.format != FORMAT:
            raise StudioError(f"{path} is not a chat that Subagent Studio exported.")
        if header.version > VERSION:
            raise StudioError(
                f"{path} was exported by a newer Subagent Studio (format {header.version}; this one reads {VERSION})."
                " Upgrade to import it."
            )
        bundle = _upgraded(data) if header.version < VERSION else json.decode(data, type=Bundle)
        check(bundle)
    except (MsgspecError, ValueError, RecursionError) as error:
        raise StudioError(f"{path} is damaged, or is not a chat file: {error}. Nothing was imported.") from None
    return bundle


def _upgraded(data: bytes) -> Bundle:
    old = json.decode(data, type=_Format1)
    return Bundle(old.chat, list(map(upgrade_turn, old.turns)), list(map(upgrade_exported_step, old.steps)))


def make_inert(bundle: Bundle) -> None:
    """Stop all that was still open, and drop each path that leads out of the project."""
    for step in bundle.steps:
        # The window opens the one and a fork opens the other, so neither may lead out of this project.
        if step.source_file and not _is_inside(step.source_file):
            step.source_file = None
        if isinstance(step, FlowStep) and step.database and not _is_inside(step.database.path or ""):
            step.database = DatabaseChoice(None)
    bundle.turns[:] = map(portable, bundle.turns)
    if any(turn.status in OPEN for turn in bundle.turns) or any(step.span.status in OPEN for step in bundle.steps):
        _stop_open_work(bundle)


def _stop_open_work(bundle: Bundle) -> None:
    traces = bundle.steps_by_turn()
    for turn, steps in traces:
        last_seen = max((step.span.ended or step.span.started for step in steps.values()), default=turn.started)
        for path, step in list(steps.items()):
            if step.span.status in OPEN:
                close_steps(steps, path, "stopped", UNFINISHED, last_seen)
        if turn.status in OPEN:
            turn.failure = UNFINISHED
            close_turn(turn, steps, "stopped", last_seen)
    bundle.steps = []
    for _, steps in traces:
        bundle.steps += steps.values()


@lru_cache
def _is_inside(path: str) -> bool:
    written = PureWindowsPath(path)  # it understands both separators
    return not (written.anchor or ".." in written.parts)


def renumber(bundle: Bundle) -> None:
    """Give the chat and its turns new ids. Ids inside messages stay, since a request must read as it was sent."""
    traces = {turn.id: new_id() for turn in bundle.turns}
    bundle.chat.id = new_id(16)
    for turn in bundle.turns:
        turn.id = traces[turn.id]
        turn.chat_id = bundle.chat.id
    for step in bundle.steps:
        move_to_trace(step, traces[step.span.trace_id])
