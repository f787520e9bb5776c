"""Unpacks an archive into a folder, which keeps its history, keys and changed data from one build to the next.

The folder holds the manifest of the last build, so each file is compared three ways:

    on the disk           is a definition or code           is data
    as in the new build   stays                             stays
    as in the last build  is replaced                       is replaced
    changed on the disk   is moved aside, then replaced     stays
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from hashlib import file_digest
from pathlib import Path
from posixpath import dirname
from tempfile import TemporaryDirectory

from msgspec import DecodeError, json
from msgspec.structs import replace

from studio.build.archive import Archive, Manifest, ManifestEntry, is_portable, open_archive
from studio.build.selection import is_private
from studio.errors import StudioError
from studio.project.loading.disk import MANIFEST, is_inside
from studio.store.journal import HISTORY_FOLDER
from studio.store.leases import Leases
from studio.util.atomic import write_atomically

log = logging.getLogger(__name__)

Notify = Callable[[str], object]


def default_folder(archive: Path) -> Path:
    """Give the folder beside an archive in which it is served."""
    return archive.with_name(f"{archive.stem}-served")


@contextmanager
def unpacked(path: Path, folder: Path, notify: Notify) -> Iterator[Manifest]:
    """Unpack an archive into the folder. While the block lasts, no other build can be unpacked there.

    `notify` gets a sentence for each file that was changed on this server.
    """
    servers = folder / HISTORY_FOLDER / "servers"
    with closing(Leases(servers)) as leases:
        with open_archive(path) as archive:
            manifest = archive.manifest
            earlier = _installed_manifest(folder)
            _check_targets(manifest, earlier, folder)
            try:
                servers.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StudioError(f"Cannot write in {folder}: {error.strerror}. Name another with --folder.") from None
            own_lease = leases.acquire()
            if not any(lock.name != own_lease and leases.is_alive(lock.name) for lock in servers.glob("*/*")):
                _install(archive, earlier, folder, notify)
            elif earlier is None or earlier.id != manifest.id:
                raise StudioError(f"Another server is running a different build in {folder}. Stop it first.")
        yield manifest


def _installed_manifest(folder: Path) -> Manifest | None:
    try:
        return json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except DecodeError:
        raise StudioError(f"{folder / MANIFEST} is damaged. Restore it, or name another folder.") from None


def _check_targets(manifest: Manifest, earlier: Manifest | None, folder: Path) -> None:
    """Raise StudioError if unpacking would write outside the folder, or over a file that is not a build's."""
    # Following every link of a path is slow, so it is done once for each folder, and for a file that is a link.
    stays_inside = cache(partial(is_inside, folder))
    names = set(manifest.files)
    if earlier:
        names.update(earlier.files)
    for name in names:
        path = folder / name
        is_allowed = not is_private(name) and is_portable(name)
        if not (is_allowed and stays_inside(name if path.is_symlink() else dirname(name))):
            raise StudioError(f"{name} is not a place in {folder} that a build may write.")
        if earlier is None and path.exists():
            raise StudioError(f"{folder} already holds {name}, which no build put there. Name another with --folder.")


def _install(archive: Archive, earlier: Manifest | None, folder: Path, notify: Notify) -> None:
    new = archive.manifest.files
    old = earlier.files if earlier else {}
    outdated = []  # to be replaced or removed
    edited = []  # those of them that were changed on this server
    for name, entry in (old | new).items():
        found = _digest(folder / name)
        if name in new and found == new[name].sha256:
            continue
        if found is None or _is_untouched(folder / name, found, old.get(name)):
            outdated.append(name)
        elif not entry.data:
            outdated.append(name)
            edited.append(name)
        elif old.get(name) != new.get(name):
            notify(f"{name} has changed on this server, so it is kept. Delete it to get what this build has.")
    with TemporaryDirectory(dir=folder / HISTORY_FOLDER) as staging:
        # All is extracted and verified before anything is replaced, so a damaged archive changes nothing.
        extracted = {name: Path(staging, str(number)) for number, name in enumerate(outdated) if name in new}
        for name, file in extracted.items():
            archive.extract(name, file)
        if earlier is None:  # so that a start that is cut off here can be repeated
            write_atomically(folder / MANIFEST, replace(archive.manifest, files={}).encode())
        backup = folder / HISTORY_FOLDER / "replaced" / str(time.time_ns())
        for name in edited:
            _move(folder / name, backup / name)
            notify(f"{name} was edited on this server. The build replaces it; the edited file is {backup / name}.")
        for name in set(outdated) - new.keys():
            _remove(folder, name)
        for name, file in extracted.items():
            _move(file, folder / name)
    write_atomically(folder / MANIFEST, archive.manifest.encode())
    log.info("Unpacked build %s into %s: %d files changed", archive.manifest.id, folder, len(outdated))


def _is_untouched(path: Path, digest: str, shipped: ManifestEntry | None) -> bool:
    """Whether a file is as it was shipped. SQLite may hold a database's changes in a file beside it."""
    return shipped is not None and shipped.sha256 == digest and not Path(f"{path}-wal").exists()


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove(folder: Path, name: str) -> None:
    """Delete a file, and the folders that this leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # at the first that is not empty
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
