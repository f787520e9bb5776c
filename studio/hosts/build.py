"""Pack a project, check and test the packed copy, and write the archive that `studio serve` runs."""

import asyncio
import io
import os
import shutil
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from tempfile import gettempdir
from typing import BinaryIO, Literal, TypeVar

from msgspec import Struct

from studio.evals.runner import CaseResult, run_tests
from studio.hosts.archive.format import CHUNK_BYTES, FORMAT_VERSION, MANIFEST, Entry, Manifest, add_entry, is_build
from studio.hosts.archive.leaks import OVERLAP_BYTES, LeakFinder
from studio.hosts.archive.requirements import unlisted_packages
from studio.hosts.archive.selection import IGNORE_FILE, Selection, select
from studio.hosts.outputs import check_output
from studio.hosts.readiness import NotReady, errors_of, failed_imports, missing_databases, servers_in_use
from studio.hosts.rehearsal import add_tests, scratch_folder, unpack_copy
from studio.journal.case_results import TEST_ORIGIN
from studio.journal.store import Journal
from studio.project.environment import REQUIREMENTS
from studio.project.loader import ProjectLoader
from studio.project.snapshot import Project
from studio.runtime.engine import Runtime

T = TypeVar("T")
_WHEN_SERVED = (
    "it would fail where it is served, in another folder and without studio.local.yaml or ignored files."
    f" Give the server's interfaces with --config, or bring a file in with `!NAME` in {IGNORE_FILE}"
)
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

    async def in_thread(work: Callable[..., T], *arguments: object) -> T:
        """A cancellation waits for it, so that it writes nothing after the clearing up."""
        working = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            cancelled.set()
            await asyncio.gather(working, return_exceptions=True)
            raise

    draft = output.with_name(f".{os.urandom(6).hex()}.tmp")
    written = Path(gettempdir())  # for an error that names no file
    try:
        with scratch_folder() as scratch:
            archive = scratch / "archive.zip"
            project, manifest, left_out = await in_thread(_pack, root, config_file, output, archive, report)
            shipped = await in_thread(_unpack, archive, project, config_file)
            await _try_out(shipped, project, config_file)
            await in_thread(add_tests, project, shipped)
            tests = await _test(shipped.root, config_file, on_progress)
            written = output
            output.parent.mkdir(parents=True, exist_ok=True)
            # Only now, when none of the project's code can end the process any more.
            await in_thread(_copy, archive, draft)
        draft.replace(output)
    except OSError as error:
        named = error.filename not in (None, str(draft))  # the draft's name means nothing to the user
        raise OSError(error.errno, error.strerror or str(error), error.filename if named else str(written)) from None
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
    reasons = ["\n".join([f"{each.name}: {each.status}", *each.failures]) for each in bad]
    _refuse("tests do not pass on its files, which lack studio.local.yaml and whatever is ignored", reasons)
    return len(results)


def _pack(
    root: Path, config_file: Path | None, output: Path, archive: Path, report: Callable[[Progress], None]
) -> tuple[Project, Manifest, dict[str, str]]:
    report(Progress("validating"))
    project = ProjectLoader(root, config_file).load()
    _refuse("the project has errors", errors_of(project))
    selection = select(project, output)
    _refuse("some files cannot go into it", selection.faults)
    with archive.open("xb") as file:
        return project, _write(project, selection, file, report), selection.left_out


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


def _unpack(archive: Path, project: Project, config_file: Path | None) -> Project:
    unpack_copy(archive, project.root, folder := archive.with_name("served"))
    _refuse(_WHEN_SERVED, errors_of(ProjectLoader(folder, config_file).load()))
    # A test is not shipped, so it may depend on the folder's name.
    (home := archive.with_name("tested")).mkdir()
    shipped = ProjectLoader(folder.rename(home / (project.root.name or "project")), config_file).load()
    _refuse("the server would lack packages", list(unlisted_packages(shipped)))
    return shipped


async def _try_out(shipped: Project, project: Project, config_file: Path | None) -> None:
    """What `serve` checks, less what needs the server's own keys and programs."""
    runtime = Runtime(shipped.root, origin=TEST_ORIGIN, config_file=config_file, journal=Journal(None))
    try:
        failures = await failed_imports(runtime, shipped.team)
    finally:
        await runtime.aclose()
    _refuse("some flows cannot be imported from its files", list(map(runtime.services.secrets.mask, failures)))
    reasons = list(missing_databases(shipped.team))
    for name in servers_in_use(shipped.team):
        for word in shipped.team.config.mcp_interfaces[name].command:
            if os.path.isfile(project.root / word) and not (shipped.root / word).exists():  # noqa: PTH113 (any word)
                reasons.append(f"{word} is left out, and the MCP server `{name}` needs it.")
    _refuse(_WHEN_SERVED, reasons)


def _copy(archive: Path, draft: Path) -> None:
    with archive.open("rb") as source, draft.open("xb") as file:
        shutil.copyfileobj(source, file, CHUNK_BYTES)
        file.flush()
        os.fsync(file.fileno())


def _refuse(why: str, reasons: list[str]) -> None:
    if reasons:
        raise NotReady(f"No archive was written, because {why}:", reasons)
