"""A ZIP file whose bytes depend only on the names and contents of its files."""

import re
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

FORMAT_VERSION = 1
MAX_FILES = 50_000
MAX_BYTES = 2_000_000_000
CHUNK_BYTES = 1 << 20
_MAX_MANIFEST_BYTES = 32_000_000
_UNPORTABLE = re.compile(r'(?is)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*[\x00-\x1f<>:"\\|?*\ud800-\udfff].*|.*[. ]|')


class ManifestEntry(Struct, frozen=True):
    sha256: str
    size: int
    data: bool  # it is neither a definition nor code, so flows may change it where it is served


class Manifest(Struct, frozen=True):
    format: int
    studio: str  # the version that built it
    files: dict[str, ManifestEntry]

    @property
    def id(self) -> str:
        """The same for the same files."""
        return sha256(json.encode(self.files, order="sorted")).hexdigest()[:12]

    def encode(self) -> bytes:
        return json.format(json.encode(self, order="deterministic"), indent=1) + b"\n"


class _Versioned(Struct):
    format: int


def is_portable(name: str) -> bool:
    """Whether the path stays inside its folder, and names an ordinary file, on every system."""
    return not any(_UNPORTABLE.fullmatch(part) for part in name.split("/"))


def name_errors(names: Iterable[str]) -> Iterator[str]:
    seen = {MANIFEST: "the archive's manifest"}
    for name in names:
        if not is_portable(name):
            yield f"{name!r} is not a name that every system can store. Rename it."
        elif (other := seen.setdefault(name.casefold(), name)) is not name:
            yield f"{name} and {other} would be one file on some systems. Rename one."


def size_error(count: int, size: int) -> str | None:
    if count <= MAX_FILES and size <= MAX_BYTES:
        return None
    return f"It holds {count:,} files of {size:,} bytes; the limits are {MAX_FILES:,} and {MAX_BYTES:,}."


def add_entry(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Not compressed, because two builds of zlib need not give the same bytes.
    info = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
    info.create_system, info.external_attr = 3, 0o100644 << 16
    return archive.open(info, "w")


def is_build(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


class Archive:
    """One that is open for reading, and whose manifest is sound."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self._path = path
        self._file = file
        self.manifest = self._read_manifest()

    def extract(self, name: str, target: Path) -> None:
        """To a new file. A program becomes executable, since an archive holds no permissions."""
        digest = sha256()
        with self._file.open(name) as source, target.open("xb") as file:
            chunk = start = source.read(CHUNK_BYTES)
            while chunk:
                digest.update(chunk)
                file.write(chunk)
                chunk = source.read(CHUNK_BYTES)
        if digest.hexdigest() != self.manifest.files[name].sha256:
            raise self._refusal(f"{name} is not what was built. Build it again.")
        if start.startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")):
            mode = target.stat().st_mode
            target.chmod(mode | (mode & 0o444) >> 2)

    def _read_manifest(self) -> Manifest:
        infos = self._file.infolist()
        sizes = {info.filename: info.file_size for info in infos}
        if MANIFEST not in sizes:
            raise self._refusal("It was not made by `studio build`.")
        if sizes.pop(MANIFEST) > _MAX_MANIFEST_BYTES:
            raise self._refusal("Its manifest is too large.")
        if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
            raise self._refusal("It uses a compression whose size cannot be bounded.")
        with self._file.open(MANIFEST) as source:
            text = source.read(_MAX_MANIFEST_BYTES)
        if (version := json.decode(text, type=_Versioned).format) > FORMAT_VERSION:
            newer = f"format {version}; this one reads {FORMAT_VERSION}"
            raise self._refusal(f"It was built by a newer Subagent Studio ({newer}). Upgrade to serve it.")
        if fault := size_error(len(sizes), sum(sizes.values())) or next(name_errors(sizes), None):
            raise self._refusal(fault)
        manifest = json.decode(text, type=Manifest)
        if len(infos) != len(sizes) + 1 or sizes != {name: entry.size for name, entry in manifest.files.items()}:
            raise self._refusal("Its files are not those that were built. Build it again.")
        return manifest

    def _refusal(self, reason: str) -> StudioError:
        return StudioError(f"{self._path} cannot be opened. {reason}")


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        with zipfile.ZipFile(path) as file:
            yield Archive(path, file)
    except (zipfile.BadZipFile, zlib.error, DecodeError, EOFError, RuntimeError, UnicodeDecodeError):
        raise StudioError(f"{path} cannot be opened. It is damaged, or was not made by `studio build`.") from None
