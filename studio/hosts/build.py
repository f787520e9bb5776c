"""Validate a project, run its tests, and write the archive that `studio serve` runs."""

import asyncio
import dataclasses
import io
import os
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

from msgspec import Struct

from studio.evals.runner import CaseResult, run_tests
from studio.hosts.archive.format import CHUNK_BYTES, FORMAT_VERSION, MANIFEST, Entry, Manifest, add_entry, is_build
from studio.hosts.archive.leaks import OVERLAP_BYTES, LeakFinder
from studio.hosts.archive.selection import IGNORE_FILE, Selection, select
from studio.hosts.archive.unpacking import unpacked
from studio.hosts.outputs import check_output
from studio.hosts.readiness import NotReady, errors_of
from studio.project.environment import REQUIREMENTS
from studio.project.loader import ProjectLoader
from studio.project.snapshot import Project

_NO_REQUIREMENTS = b"# This project's flows need no package beyond subagent-studio.\n"


class Progress(Struct, frozen=True):
    stage: Literal["validating", "packing", "testing"]
    done: int = 0  # files or tests
    total: int | None = None
    name: str = ""  # of the latest


class Built(Struct, frozen=True):
    id: str  # the same for the same files
    size: int
    files: tuple[str, ...]
    left_out: dict[str, str]  # why, for the files and folders that the author might expect in it
    tests: int


def check_archive_path(output: Path) -> None:
    check_output(output, "an archive that Studio built", is_build)


async def build(
    root: Path,
    output: Path,
    *,
    config_file: Path | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> Built:
    """Raises NotReady with every reason. Unless it returns, `output` is as it was, also when it is cancelled.

    `on_progress` is called on the caller's event loop.
    """
    root, output = root.resolve(), Path(os.path.realpath(output))
    if output.is_relative_to(root) or output.is_dir():  # the window may have been told to replace any other
        check_archive_path(output)
    loop, cancelled = asyncio.get_running_loop(), threading.Event()

    def report(progress: Progress) -> None:
        if cancelled.is_set():
            raise asyncio.CancelledError
        loop.call_soon_threadsafe(on_progress, progress)

    draft = output.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        # Packed before the tests run, so that nothing which they write is shipped.
        packing = asyncio.ensure_future(asyncio.to_thread(_pack, root, config_file, output, draft, report))
        try:
            manifest, left_out = await asyncio.shield(packing)
        except asyncio.CancelledError:
            cancelled.set()
            await asyncio.gather(packing, return_exceptions=True)
            raise
        tests = await _test(root, config_file, on_progress)
        draft.replace(output)
    except OSError as error:
        named = error.filename not in (None, str(draft))  # the draft's name means nothing to the user
        raise OSError(error.errno, error.strerror or str(error), error.filename if named else str(output)) from None
    finally:
        with suppress(OSError):  # a read-only disk refuses even to remove what is not there
            draft.unlink()
    return Built(manifest.id, output.stat().st_size, tuple(manifest.files), left_out, tests)


async def _test(root: Path, config_file: Path | None, on_progress: Callable[[Progress], object]) -> int:
    names: list[str] = []
    finished = count(1)

    def on_start(cases: list[str]) -> None:
        names.extend(cases)
        on_progress(Progress("testing", 0, len(names)))

    def on_result(result: CaseResult) -> None:
        on_progress(Progress("testing", next(finished), len(names), result.name))

    results = await run_tests(root, config_file=config_file, on_start=on_start, on_result=on_result)
    bad = [result for result in results if result.status != "passed"]
    _refuse("tests do not pass", ["\n".join([f"{each.name}: {each.status}", *each.failures]) for each in bad])
    return len(results)


def _pack(
    root: Path, config_file: Path | None, output: Path, draft: Path, report: Callable[[Progress], None]
) -> tuple[Manifest, dict[str, str]]:
    report(Progress("validating"))
    project = ProjectLoader(root, config_file).load()
    _refuse("the project has errors", errors_of(project))
    selection = select(project, output)
    _refuse("some files cannot go into it", selection.faults)
    output.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("xb") as file:
        manifest = _write(project, selection, file, report)
        file.flush()
        os.fsync(file.fileno())
    _refuse(
        f"it would have errors where it is served, in another folder and without studio.local.yaml or ignored files."
        f" Give the server's interfaces with --config, or bring a file in with `!NAME` in {IGNORE_FILE}",
        _errors_when_served(draft, project, config_file),
    )
    return manifest, selection.left_out


def _write(project: Project, selection: Selection, file: BinaryIO, report: Callable[[Progress], None]) -> Manifest:
    finder, entries, leaks = LeakFinder(project), {}, {}
    names = sorted({*selection.files, REQUIREMENTS})
    with zipfile.ZipFile(file, "w") as archive:
        for number, name in enumerate(names):
            path = selection.files.get(name)
            digest, size, tail = sha256(), 0, b""
            with path.open("rb") if path else io.BytesIO(_NO_REQUIREMENTS) as source, add_entry(archive, name) as entry:
                while chunk := source.read(CHUNK_BYTES):
                    report(Progress("packing", number, len(names), name))
                    if fault := finder.fault(name, tail + chunk, name in selection.vouched):
                        leaks[name] = fault
                    digest.update(chunk)
                    size, tail = size + entry.write(chunk), chunk[-OVERLAP_BYTES:]
            is_code = name in project.sources or name.endswith(".py") or name == REQUIREMENTS
            entries[name] = Entry(digest.hexdigest(), size, not is_code)
        _refuse("it would hold keys", list(leaks.values()))
        manifest = Manifest(FORMAT_VERSION, version("subagent-studio"), entries)
        with add_entry(archive, MANIFEST) as entry:
            entry.write(manifest.encode())
    return manifest


def _errors_when_served(archive: Path, original: Project, config_file: Path | None) -> list[str]:
    with TemporaryDirectory() as scratch, unpacked(archive, folder := Path(scratch, "served"), print):
        project = ProjectLoader(folder, config_file).load()
        return errors_of(dataclasses.replace(project, installed=original.installed, memo={}))


def _refuse(why: str, reasons: list[str]) -> None:
    if reasons:
        raise NotReady(f"No archive was written, because {why}:", reasons)
