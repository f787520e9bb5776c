"""Finds and rewrites the `$ref`s of a JSON text without decoding it, since most of a large file is never needed."""

import posixpath
import re
from urllib.parse import quote, unquote

from msgspec import DecodeError, json

from studio.util.lazy import lazy_pattern

# Inside a JSON string every quote has a backslash before it, so these match only keys.
_REFERENCE = lazy_pattern(rb'"\$ref"\s*:\s*("(?:[^"\\]|\\.)*")')
_TO_OTHER_FILE = lazy_pattern(rb'"\$ref"\s*:\s*("(?!#)(?:[^"\\]|\\.)+")')
_ADDRESS = lazy_pattern(r"[A-Za-z][\w+.-]*:|[/\\]")  # how a URL or an absolute path starts


def named_files(data: bytes) -> tuple[str, ...]:
    """List the files that the references name by a relative path, as they are written."""
    files = (_text(literal).partition("#")[0] for literal in _TO_OTHER_FILE.findall(data))
    return tuple(file for file in dict.fromkeys(files) if file and not _ADDRESS.match(file))


def path_of(written: str, holder: str) -> str:
    """Give the path of the file that the one at `holder` names in that way."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(holder), unquote(written).replace("\\", "/")))


def with_whole_paths(data: bytes, holder: str, main: str) -> bytes:
    """Rewrite the references of the file at `holder`, so that each means the same wherever it is copied.

    In `api/schemas/pet.yaml`, with `api/main.yaml` as the main file:

        #/Name                   api/schemas/pet.yaml#/Name
        tag.yaml                 api/schemas/tag.yaml
        ../main.yaml#/x-id       #/x-id
    """

    def rewritten(match: re.Match[bytes]) -> bytes:
        file, mark, pointer = _text(match[1]).partition("#")
        if _ADDRESS.match(file):
            return match[0]
        path = path_of(file, holder) if file else holder
        return b'"$ref":' + json.encode(("" if path == main else quote(path, errors="replace")) + mark + pointer)

    return (_TO_OTHER_FILE if holder == main else _REFERENCE).sub(rewritten, data)


def _text(literal: bytes) -> str:
    try:
        return json.decode(literal, type=str)
    except DecodeError:
        return ""
