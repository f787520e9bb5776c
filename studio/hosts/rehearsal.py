"""An archive unpacked as a server would have it, so that a build checks what it ships and nothing else."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from studio.hosts.archive.unpacking import unpacked
from studio.hosts.readiness import folders_of_tests
from studio.journal.owners import Owners
from studio.project.cases import cases_of
from studio.project.disk import is_inside
from studio.project.snapshot import Project

_PREFIX = "studio-build-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first removes those of builds that were killed."""
    for mark in Path(gettempdir()).glob(f"{_PREFIX}*/*.owner"):
        with suppress(OSError):  # it is another user's, or has just been removed
            if not Owners(mark.parent).is_alive(mark.stem):
                shutil.rmtree(mark.parent)
    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, closing(Owners(Path(name))) as owners:
        Path(name, f"{owners.enrol()}.owner").touch()
        yield Path(name).resolve()


def unpack_copy(archive: Path, source: Path, folder: Path) -> None:
    """With what a server is given apart from the archive: keys and packages."""
    with unpacked(archive, folder, print):
        pass
    for name in (".env", ".venv"):
        if (source / name).exists():
            _lend(source / name, folder / name)


def add_tests(source: Project, shipped: Project) -> None:
    """Those of the agents that are shipped."""
    folders = folders_of_tests(shipped)
    for case in cases_of(source):
        for path in (case.path, case.recording_path) if case.path.startswith(folders) else ():
            if (source.root / path).is_file() and is_inside(source.root, path):
                (shipped.root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.root / path, shipped.root / path)


def _lend(source: Path, target: Path) -> None:
    if sys.platform == "win32":  # where a symbolic link needs a privilege
        from _winapi import CreateJunction

        (CreateJunction if source.is_dir() else shutil.copyfile)(str(source), str(target))
    else:
        target.symlink_to(source)
