"""Pack a project, check and test the packed copy, and write the archive that `studio serve` runs."""

import asyncio
import io
import os
import shutil
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import version
from itertools import count
from pathlib import Path
from tempfile import gettempdir
from typing import BinaryIO, Literal, TypeVar

from msgspec import Struct

from studio.build.archive import CHUNK_BYTES, FORMAT_VERSION, Manifest, ManifestEntry, add_entry, is_build
from studio.build.outputs import check_output
from studio.build.preflight import (
    NotReady,
    errors_of,
    failed_imports,
    local_servers,
    missing_databases,
    scripted_models,
    try_servers,
)
from studio.build.requirements import unlisted_packages
from studio.build.secret_scan import OVERLAP_BYTES, LeakFinder
from studio.build.selection import IGNORE_FILE, Selection, select
from studio.build.staging import add_tests, link_node_packages, reason_not_to_start, scratch_folder, unpack_copy
from studio.evals.harness import EvalHarness
from studio.evals.runner import run_tests
from studio.project.eval_cases import cases_of
from studio.project.loading.disk import MANIFEST
from studio.project.loading.loader import ProjectLoader
from studio.project.python.environment import REQUIREMENTS
from studio.project.snapshot import Project
from studio.protocol.eval_results import CaseResult, CaseStatus
from studio.protocol.messages import BuildWritten
from studio.util.atomic import atomic_writer
from studio.util.wording import counted, one_line

T = TypeVar("T")
_WHEN_SERVED = (
    "it would fail where it is served, in another folder and without studio.local.yaml or ignored files."
    f" Give the server's interfaces with --config, or bring a file in with `!NAME` in {IGNORE_FILE}"
)
_NO_START = (
    "an MCP server does not start from its files. If it runs only where it is served, name a variable that is set only"
    " there in its `env`, as `${NAME}`"
)
_REPORT_SECONDS = 0.05
_NO_REQUIREMENTS = b"# This project's flows need no package beyond subagent-studio.\n"


class BuildProgress(Struct, frozen=True):
    stage: Literal["validating", "packing", "starting servers", "testing", "warning"]
    done: int = 0  # files or tests
    total: int | None = None
    name: str = ""  # of the latest; for `warning`, a sentence on something that does not stop the build
    result: CaseResult | None = None  # of a test that did not pass


def check_archive_path(output: Path) -> None:
    check_output(output, "an archive that Studio built", is_build)


async def build(
    root: Path,
    output: Path,
    *,
    config_file: Path | None = None,
    on_progress: Callable[[BuildProgress], object] = lambda progress: None,
) -> BuildWritten:
    """Raises NotReady with every reason. Unless it returns, `output` is as it was, also when it is cancelled.

    `on_progress` is called on the caller's event loop.
    """
    root, output = root.resolve(), Path(os.path.realpath(output))
    if output.is_relative_to(root) or output.is_dir():  # the window may have been told to replace any other
        check_archive_path(output)
    loop, cancelled = asyncio.get_running_loop(), threading.Event()
    reported: dict[str, float] = {}  # when, by stage

    def report(progress: BuildProgress) -> None:
        if cancelled.is_set():
            raise asyncio.CancelledError
        if progress.stage not in reported or time.monotonic() - reported[progress.stage] > _REPORT_SECONDS:
            reported[progress.stage] = time.monotonic()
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

    written = Path(gettempdir())  # for an error that names no file
    try:
        with scratch_folder() as scratch:
            archive = scratch / "archive.zip"
            project, manifest, left_out = await in_thread(_pack, root, config_file, output, archive, report)
            loader = await in_thread(_unpack, archive, project, config_file)
            await _try_out(loader.load(rescan=False), project, on_progress)
            tested = await in_thread(add_tests, project, loader)
            lacking = project.sources.keys() - tested.sources.keys() - manifest.files.keys()
            tests = await _test(tested, [*sorted(lacking), *left_out], on_progress)
            # Only now, when none of the project's code can end the process any more.
            written = output
            output.parent.mkdir(parents=True, exist_ok=True)
            with archive.open("rb") as source, atomic_writer(output, overwrite_read_only=True) as file:
                await in_thread(_copy, source, file)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename or str(written)) from None
    if any(case.path not in manifest.files for case in cases_of(project)):
        left_out["Evals/"] = "a server runs no tests, and their recordings hold conversations"
    return BuildWritten(manifest.id, output.stat().st_size, tuple(manifest.files), left_out, tests)


async def _test(shipped: Project, lacking: list[str], on_progress: Callable[[BuildProgress], object]) -> int:
    """`lacking` are the project's files that the archive does not have."""
    names: list[str] = []
    finished = count(1)

    def on_start(cases: list[str]) -> None:
        names.extend(cases)
        on_progress(BuildProgress("testing", 0, len(names)))

    def on_result(result: CaseResult) -> None:
        shown = None if result.status == "passed" else result
        on_progress(BuildProgress("testing", next(finished), len(names), result.name, shown))

    results = await run_tests(shipped, on_start=on_start, on_result=on_result)
    bad = [result for result in results if result.status != "passed"]
    if bad and lacking:
        sentence = f"The tests ran on the archive's files, which lack {one_line(', '.join(lacking), 300)}."
        on_progress(BuildProgress("warning", name=sentence))
    _refuse(_verdict(bad), ["\n".join([f"{one.name}: {one.status}", *one.failures, *one.advice]) for one in bad])
    return len(results)


def _verdict(bad: list[CaseResult]) -> str:
    """Such as `1 test failed and 2 tests are stale`."""
    counts = Counter(result.status for result in bad)
    verbs: dict[CaseStatus, str] = {
        "failed": "failed",
        "stale": "is stale" if counts["stale"] == 1 else "are stale",
        "error": "could not run",
    }
    return " and ".join(f"{counted(counts[status], 'test')} {verb}" for status, verb in verbs.items() if counts[status])


def _pack(
    root: Path, config_file: Path | None, output: Path, archive: Path, report: Callable[[BuildProgress], None]
) -> tuple[Project, Manifest, dict[str, str]]:
    report(BuildProgress("validating"))
    project = ProjectLoader(root, config_file).load()
    _refuse("the project has errors", errors_of(project))
    selection = select(project, output)
    _refuse("some files cannot go into it", selection.faults)
    with archive.open("xb") as file:
        return project, _write(project, selection, file, report), selection.left_out


def _write(project: Project, selection: Selection, file: BinaryIO, report: Callable[[BuildProgress], None]) -> Manifest:
    finder, entries, leaks = LeakFinder(project), {}, {}
    names = sorted({*selection.files, REQUIREMENTS})
    with zipfile.ZipFile(file, "w") as archive:
        for number, name in enumerate(names):
            path = selection.files.get(name)
            digest, size, tail = sha256(), 0, b""
            with path.open("rb") if path else io.BytesIO(_NO_REQUIREMENTS) as source, add_entry(archive, name) as entry:
                while chunk := source.read(CHUNK_BYTES):
                    report(BuildProgress("packing", number, len(names), name))
                    if fault := finder.find(name, tail + chunk, name in selection.vouched):
                        leaks[name] = fault
                    digest.update(chunk)
                    size, tail = size + entry.write(chunk), chunk[-OVERLAP_BYTES:]
            is_code = name in project.sources or name.endswith(".py") or name == REQUIREMENTS
            entries[name] = ManifestEntry(digest.hexdigest(), size, not is_code)
        _refuse("it would hold keys", list(leaks.values()))
        manifest = Manifest(FORMAT_VERSION, version("subagent-studio"), entries)
        with add_entry(archive, MANIFEST) as entry:
            entry.write(manifest.encode())
    return manifest


def _unpack(archive: Path, project: Project, config_file: Path | None) -> ProjectLoader:
    unpack_copy(archive, project.root, folder := archive.with_name("served"))
    loader = ProjectLoader(folder, config_file)
    _refuse(_WHEN_SERVED, errors_of(shipped := loader.load()))
    _refuse("the server would lack packages", list(unlisted_packages(shipped)))
    # Such a Data Product is named after its folder. A test is not shipped, so it may depend on that name.
    if any(not product.path for product in shipped.products):
        (home := archive.with_name("tested")).mkdir()
        loader = ProjectLoader(folder.rename(home / (project.root.name or "project")), config_file)
        loader.load()
    return loader


async def _try_out(shipped: Project, project: Project, on_progress: Callable[[BuildProgress], object]) -> None:
    """What `serve` checks, less what needs the server's own keys and programs."""
    team, runtime = shipped.team, EvalHarness(shipped).runtime
    secrets = runtime.services.secrets
    try:
        for name, sentence in scripted_models(team):
            if (own := project.team.config.interface(name)) and own.model:
                sentence += f" Yours, {own.model}, is in studio.local.yaml, which is not shipped."
            on_progress(BuildProgress("warning", name=f"{sentence} To serve a real one, use `studio serve --config`."))
        failures = await failed_imports(runtime, team)
        _refuse("some flows cannot be imported from its files", list(map(secrets.mask, failures)))
        servers = local_servers(team)
        reasons = list(missing_databases(team))
        for name in servers:
            for word in team.config.mcp_interfaces[name].command:
                if os.path.isfile(project.root / word) and not (shipped.root / word).exists():  # noqa: PTH113 (any word)
                    reasons.append(f"{word} is left out, and the MCP server `{name}` needs it.")
        _refuse(_WHEN_SERVED, reasons)
        for name in list(servers):
            if reason := reason_not_to_start(team.config.mcp_interfaces[name], secrets):
                del servers[name]
                on_progress(
                    BuildProgress("warning", name=f"The MCP server `{name}` was not started, because {reason}.")
                )
        if servers:
            on_progress(BuildProgress("starting servers", name=", ".join(servers)))
            link_node_packages(project.root, shipped.root)
            failures, misnamed = await try_servers(runtime, team, servers)
            _refuse(_NO_START, failures)
            _refuse("agents list tools that their MCP servers lack", misnamed)
    finally:
        await runtime.aclose()


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    shutil.copyfileobj(source, target, CHUNK_BYTES)
    target.flush()
    os.fsync(target.fileno())  # here, so that the writer's own sync does not hold up the event loop


def _refuse(why: str, reasons: list[str]) -> None:
    if reasons:
        raise NotReady(f"No archive was written, because {why}:", reasons)
