"""An archive unpacked as a server would have it, so that a build checks what it ships and nothing else."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from studio.build.preflight import folders_of_tests
from studio.build.unpacking import unpacked
from studio.project.definitions import McpInterface
from studio.project.eval_cases import cases_of
from studio.project.loading.disk import is_inside
from studio.project.loading.loader import ProjectLoader
from studio.project.python.environment import means_project_python
from studio.project.snapshot import Project
from studio.project.uses import variables_of
from studio.secrets.keys import Secrets
from studio.store.leases import Leases

_PREFIX = "studio-build-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first removes those of builds that were killed."""
    for mark in Path(gettempdir()).glob(f"{_PREFIX}*/*.owner"):
        with suppress(OSError):  # it is another user's, or has just been removed
            if not Leases(mark.parent).is_alive(mark.stem):
                shutil.rmtree(mark.parent)
    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, closing(Leases(Path(name))) as owners:
        Path(name, f"{owners.acquire()}.owner").touch()
        yield Path(name).resolve()


def unpack_copy(archive: Path, source: Path, folder: Path) -> None:
    """With what a server is given apart from the archive: keys and packages."""
    with unpacked(archive, folder, print):
        pass
    for name in (".env", ".venv"):
        if (source / name).exists():
            _lend(source / name, folder / name)


def link_node_packages(source: Path, folder: Path) -> None:
    """A server installs its own, for the MCP servers that need them."""
    for listing in list(folder.rglob("package.json")):
        packages = listing.with_name("node_modules")
        if (installed := source / packages.relative_to(folder)).is_dir() and not packages.exists():
            _lend(installed, packages)


def add_tests(source: Project, loader: ProjectLoader) -> Project:
    """The loader's project, with the tests that its agents have in `source`."""
    shipped = loader.load(rescan=False)
    folders = folders_of_tests(shipped)
    for case in cases_of(source):
        for path in (case.path, case.recording_path) if case.path.startswith(folders) else ():
            if (source.root / path).is_file() and is_inside(source.root, path):
                (shipped.root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.root / path, shipped.root / path)
    return loader.load()


def reason_not_to_start(server: McpInterface, secrets: Secrets) -> str | None:
    """What an MCP server needs from the machine, which the one that builds need not have."""
    if unset := [name for name in variables_of(server) if secrets.get(name) is None]:
        return f"{unset[0]} is not set here"
    absent = [word for word in server.command if Path(word).is_absolute() and not os.path.lexists(word)]
    program = server.command[0]
    if not (means_project_python(program) or "/" in program or "${" in program or shutil.which(program)):
        return f"{program} is not installed here"
    return f"there is no {absent[0]} here" if absent else None


def _lend(source: Path, target: Path) -> None:
    if sys.platform == "win32":  # where a symbolic link needs a privilege
        from _winapi import CreateJunction

        (CreateJunction if source.is_dir() else shutil.copyfile)(str(source), str(target))
    else:
        target.symlink_to(source)
