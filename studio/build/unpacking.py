"""An archive as a project folder, which keeps its history, keys and changed data from one build to the next."""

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

Tell = Callable[[str], object]


def default_folder(archive: Path) -> Path:
    return archive.with_name(f"{archive.stem}-served")


@contextmanager
def unpacked(path: Path, folder: Path, tell: Tell) -> Iterator[Manifest]:
    """While the block lasts, no other build can be unpacked into the folder."""
    servers = folder / HISTORY_FOLDER / "servers"
    with closing(Leases(servers)) as owners:
        with open_archive(path) as archive:
            manifest, earlier = archive.manifest, _earlier(folder)
            _check_room(manifest, earlier, folder)
            try:
                servers.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StudioError(f"Cannot write in {folder}: {error.strerror}. Name another with --folder.") from None
            mine = owners.acquire()
            if not any(lock.name != mine and owners.is_alive(lock.name) for lock in servers.glob("*/*")):
                _install(archive, earlier, folder, tell)
            elif earlier is None or earlier.id != manifest.id:
                raise StudioError(f"Another server is running a different build in {folder}. Stop it first.")
        yield manifest


def _earlier(folder: Path) -> Manifest | None:
    try:
        return json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except DecodeError:
        raise StudioError(f"{folder / MANIFEST} is damaged. Restore it, or name another folder.") from None


def _check_room(manifest: Manifest, earlier: Manifest | None, folder: Path) -> None:
    # Following every link of a path is slow, so it is done once for each folder, and for a file that is a link.
    stays_inside = cache(partial(is_inside, folder))
    for name in manifest.files.keys() | (earlier.files.keys() if earlier else set()):
        path = folder / name
        if is_private(name) or not (is_portable(name) and stays_inside(name if path.is_symlink() else dirname(name))):
            raise StudioError(f"{name} is not a place in {folder} that a build may write.")
        if earlier is None and path.exists():
            raise StudioError(f"{folder} already holds {name}, which no build put there. Name another with --folder.")


def _install(archive: Archive, earlier: Manifest | None, folder: Path, tell: Tell) -> None:
    new, old = archive.manifest.files, earlier.files if earlier else {}
    outdated, edited = [], []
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
            tell(f"{name} has changed on this server, so it is kept. Delete it to get what this build has.")
    with TemporaryDirectory(dir=folder / HISTORY_FOLDER) as staging:
        # All is extracted and verified before anything is replaced, so a damaged archive changes nothing.
        drafts = {name: Path(staging, str(number)) for number, name in enumerate(outdated) if name in new}
        for name, draft in drafts.items():
            archive.extract(name, draft)
        if earlier is None:  # so that a start that is cut off here can be repeated
            write_atomically(folder / MANIFEST, replace(archive.manifest, files={}).encode())
        aside = folder / HISTORY_FOLDER / "replaced" / str(time.time_ns())
        for name in edited:
            _move(folder / name, aside / name)
            tell(f"{name} was edited on this server. The build replaces it; the edited file is {aside / name}.")
        for name in set(outdated) - new.keys():
            _remove(folder, name)
        for name, draft in drafts.items():
            _move(draft, folder / name)
    write_atomically(folder / MANIFEST, archive.manifest.encode())


def _is_untouched(path: Path, digest: str, shipped: ManifestEntry | None) -> bool:
    # SQLite may hold a database's changes in a file beside it.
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
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # at the first that is not empty
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
