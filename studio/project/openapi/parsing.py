"""Reads one file of an OpenAPI description as JSON, and remembers the result so that a large one is parsed once."""

import logging
import os
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec import DecodeError

from studio.errors import StudioError
from studio.project.openapi.document import Document
from studio.project.openapi.references import named_files
from studio.util.atomic import write_atomically
from studio.util.user_state import data_folder

log = logging.getLogger(__name__)

MAX_OPENAPI_BYTES = 100_000_000
_WORTH_CACHING = 200_000  # bytes of YAML
_MAX_CACHED_FILES = 20
_CACHE_FOLDER = "openapi-1"  # the number changes whenever `yaml_to_json` gives other results


@dataclass(eq=False, repr=False)
class ApiFile:
    """The content of one file. It is the same object for as long as the file does not change."""

    document: Document | None = None
    digest: str = ""
    error: str | None = None  # why there is no document

    @cached_property
    def named_files(self) -> tuple[str, ...]:
        """The other files that its references name, as they are written."""
        return named_files(self.document.data) if self.document else ()


_in_use: WeakValueDictionary[str, ApiFile] = WeakValueDictionary()  # by digest


def read_api_file(path: Path) -> ApiFile:
    """Read a file in JSON or YAML. One that cannot be used has an `error`."""
    try:
        if path.stat().st_size > MAX_OPENAPI_BYTES:
            return ApiFile(error=f"The file is larger than {MAX_OPENAPI_BYTES // 10**6} MB.")
        data = path.read_bytes()
    except OSError as error:
        return ApiFile(error=f"The file cannot be opened: {error.strerror}.")
    digest = sha256(data).hexdigest()
    file = _in_use.get(digest)
    if file is None:
        try:
            file = ApiFile(_parse(data.removeprefix(b"\xef\xbb\xbf"), digest), digest)
        except StudioError as error:
            file = ApiFile(error=str(error))
        except RecursionError:
            file = ApiFile(error="The file is nested too deeply.")
        _in_use[digest] = file
    return file


def _parse(data: bytes, digest: str) -> Document:
    try:
        data.decode()  # now, since most parts are decoded much later
    except UnicodeDecodeError:
        raise StudioError("The file is not UTF-8 text. Save it as UTF-8.") from None
    if data[:1000].lstrip().startswith(b"{"):
        try:
            return Document(data)
        except DecodeError:
            log.debug("An OpenAPI file is not JSON, so it is read as YAML")
    cached = data_folder() / _CACHE_FOLDER / f"{digest}.json" if len(data) > _WORTH_CACHING else None
    if cached and (document := _read_cached(cached)):
        return document
    from studio.project.openapi.yaml_to_json import yaml_to_json

    converted = yaml_to_json(data)
    if cached:
        _write_cached(cached, converted)
    return Document(converted)


def _read_cached(path: Path) -> Document | None:
    try:
        document = Document(path.read_bytes())
    except (OSError, DecodeError):
        return None
    return document if document.root else None


def _write_cached(path: Path, data: bytes) -> None:
    """Store a converted file for the next process, and delete the oldest ones. Failing only costs time."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, private=True)
        for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-_MAX_CACHED_FILES]:
            old.unlink()
    except OSError as error:
        log.debug("A converted OpenAPI file was not stored: %s", error.strerror)
