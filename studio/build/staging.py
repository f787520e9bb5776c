"""An archive unpacked as a server would have it, so that a build checks what it ships and nothing else."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from studio.build.preflight import folders_of_tests
from studio.build.unpacking import unpacked
from studio.project.definitions import McpInterface
from studio.project.eval_cases import cases_of
from studio.project.loading.disk import is_inside
from studio.project.loading.loader import ProjectLoader
from studio.project.python.environment import means_project_python
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import variables_of
from studio.secrets.keys import Secrets
from studio.store.leases import Leases

log = logging.getLogger(__name__)

_PREFIX = "studio-build-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder for one build, after removing those of builds that were killed."""
    for owner_file in Path(gettempdir()).glob(f"{_PREFIX}*/*.owner"):
        try:
            if not Leases(owner_file.parent).is_alive(owner_file.stem):
                shutil.rmtree(owner_file.parent)
        except OSError as error:  # it is another user's, or has just been removed
            log.debug("Left %s: %s", owner_file.parent, error.strerror)
    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, closing(Leases(Path(name))) as leases:
        Path(name, f"{leases.acquire()}.owner").touch()
        yield Path(name).resolve()


def unpack_copy(archive: Path, source: Path, folder: Path) -> None:
    """Unpack an archive, and link to what a server is given apart from it: the project's keys and packages."""
    with unpacked(archive, folder, print):
        pass
    for name in (".env", ".venv"):
        if (source / name).exists():
            _link(source / name, folder / name)


def link_node_packages(source: Path, folder: Path) -> None:
    """Link to the project's `node_modules` folders, for its MCP servers. A server installs its own."""
    for package_file in list(folder.rglob("package.json")):
        packages = package_file.with_name("node_modules")
        installed = source / packages.relative_to(folder)
        if installed.is_dir() and not packages.exists():
            _link(installed, packages)


def add_tests(source: ProjectSnapshot, loader: ProjectLoader) -> ProjectSnapshot:
    """Copy the tests of `source` to the loader's project, and load that again."""
    shipped = loader.load(rescan=False)
    folders = folders_of_tests(shipped)
    for case in cases_of(source):
        if not case.path.startswith(folders):
            continue
        for path in case.files:
            if (source.root / path).is_file() and is_inside(source.root, path):
                (shipped.root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.root / path, shipped.root / path)
    return loader.load()


def reason_not_to_start(server: McpInterface, secrets: Secrets) -> str | None:
    """Say what an MCP server needs that this machine lacks. The machine that builds need not have it."""
    if unset := [name for name in variables_of(server) if secrets.get(name) is None]:
        return f"{unset[0]} is not set here"
    absent = [word for word in server.command if Path(word).is_absolute() and not os.path.lexists(word)]
    program = server.command[0]
    if not (means_project_python(program) or "/" in program or "${" in program or shutil.which(program)):
        return f"{program} is not installed here"
    return f"there is no {absent[0]} here" if absent else None


def _link(source: Path, target: Path) -> None:
    if sys.platform == "win32":  # where a symbolic link needs a privilege
        from _winapi import CreateJunction

        if source.is_dir():
            CreateJunction(str(source), str(target))
        else:
            shutil.copyfile(source, target)
    else:
        target.symlink_to(source)
