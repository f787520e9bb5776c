"""A ZIP file whose bytes depend only on the names and contents of its files."""

import logging
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import IO

from msgspec import DecodeError, Struct, json

from studio.errors import StudioError
from studio.project.loading.disk import MANIFEST
from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_FILES = 50_000
MAX_BYTES = 2_000_000_000
CHUNK_BYTES = 1 << 20
_MAX_MANIFEST_BYTES = 32_000_000
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")  # a script, a Linux program and a macOS program
_UNPORTABLE = lazy_pattern(r'(?is)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*[\x00-\x1f<>:"\\|?*\ud800-\udfff].*|.*[. ]|')


class ManifestEntry(Struct, frozen=True):
    """What the manifest says of one file."""

    sha256: str
    size: int
    data: bool  # it is neither a definition nor code, so flows may change it where it is served


class Manifest(Struct, frozen=True):
    """The list of an archive's files."""

    format: int
    studio: str  # the version that built it
    files: dict[str, ManifestEntry]

    @property
    def id(self) -> str:
        """The build's id, which is the same for the same files."""
        return sha256(json.encode(self.files, order="sorted")).hexdigest()[:12]

    def encode(self) -> bytes:
        return json.format(json.encode(self, order="deterministic"), indent=1) + b"\n"


class _Versioned(Struct):
    format: int


def is_portable(name: str) -> bool:
    """Whether the path stays inside its folder, and names an ordinary file, on every system."""
    return not any(_UNPORTABLE.fullmatch(part) for part in name.split("/"))


def name_errors(names: Iterable[str]) -> Iterator[str]:
    """Give a sentence for each name that some system could not unpack."""
    by_folded_name = {MANIFEST: "the archive's manifest"}
    for name in names:
        if not is_portable(name):
            yield f"{name!r} is not a name that every system can store. Rename it."
        elif other := by_folded_name.get(name.casefold()):
            yield f"{name} and {other} would be one file on some systems. Rename one."
        else:
            by_folded_name[name.casefold()] = name


def size_error(count: int, size: int) -> str | None:
    """Give a sentence if that many files or bytes are too much for an archive."""
    if count <= MAX_FILES and size <= MAX_BYTES:
        return None
    return f"It holds {count:,} files of {size:,} bytes; the limits are {MAX_FILES:,} and {MAX_BYTES:,}."


def add_entry(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open a new entry for writing, with nothing in it that depends on the time or the machine."""
    # Not compressed, because two builds of zlib need not give the same bytes.
    info = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
    info.create_system = 3  # Unix, wherever it is built
    info.external_attr = 0o100644 << 16  # an ordinary file with the mode rw-r--r--
    return archive.open(info, "w")


def is_build(path: Path) -> bool:
    """Whether the file is an archive that Studio built."""
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        log.debug("%s is no build: %s", path, error)
        return False


class Archive:
    """An archive that is open for reading, and whose manifest has been checked."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self._path = path
        self._file = file
        self.manifest = self._read_manifest()

    def extract(self, name: str, target: Path) -> None:
        """Write an entry to a new file, and verify it. A program becomes executable, since no mode is stored."""
        digest = sha256()
        with self._file.open(name) as source, target.open("xb") as file:
            chunk = start = source.read(CHUNK_BYTES)
            while chunk:
                digest.update(chunk)
                file.write(chunk)
                chunk = source.read(CHUNK_BYTES)
        if digest.hexdigest() != self.manifest.files[name].sha256:
            raise self._error(f"{name} is not what was built. Build it again.")
        if start.startswith(_PROGRAM_STARTS):
            mode = target.stat().st_mode
            target.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it

    def _read_manifest(self) -> Manifest:
        infos = self._file.infolist()
        sizes = {info.filename: info.file_size for info in infos}
        if MANIFEST not in sizes:
            raise self._error("It was not made by `studio build`.")
        if sizes.pop(MANIFEST) > _MAX_MANIFEST_BYTES:
            raise self._error("Its manifest is too large.")
        if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
            raise self._error("It uses a compression whose size cannot be bounded.")
        with self._file.open(MANIFEST) as source:
            text = source.read(_MAX_MANIFEST_BYTES)
        version = json.decode(text, type=_Versioned).format
        if version > FORMAT_VERSION:
            newer = f"format {version}; this one reads {FORMAT_VERSION}"
            raise self._error(f"It was built by a newer Subagent Studio ({newer}). Upgrade to serve it.")
        reason = size_error(len(sizes), sum(sizes.values())) or next(name_errors(sizes), None)
        if reason:
            raise self._error(reason)
        manifest = json.decode(text, type=Manifest)
        if len(infos) != len(sizes) + 1 or sizes != {name: entry.size for name, entry in manifest.files.items()}:
            raise self._error("Its files are not those that were built. Build it again.")
        return manifest

    def _error(self, reason: str) -> StudioError:
        return StudioError(f"{self._path} cannot be opened. {reason}")


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open an archive. Damage raises StudioError, also when it shows only inside the block."""
    try:
        with zipfile.ZipFile(path) as file:
            yield Archive(path, file)
    except (zipfile.BadZipFile, zlib.error, DecodeError, EOFError, RuntimeError, UnicodeDecodeError):
        raise StudioError(f"{path} cannot be opened. It is damaged, or was not made by `studio build`.") from None
