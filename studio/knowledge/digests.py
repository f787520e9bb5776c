"""Digests that tell whether references have changed. They are the same on every machine."""

import json
import logging
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path

from studio.documents.sections import MAX_DOCUMENT_BYTES
from studio.project.definitions import AgentDef, ReferenceDef, ReferenceFile

log = logging.getLogger(__name__)

_TEXT_ENDINGS = (".txt", ".html", ".htm")


def text_digest(*texts: str) -> str:
    return sha256(json.dumps(texts).encode()).hexdigest()[:32]


@lru_cache(maxsize=1 << 14)  # a file's version is part of the key
def content_digest(root: Path, reference: ReferenceFile) -> str:
    """Give a digest of a file's bytes. It is empty for a file that cannot be read, or is too large to be."""
    file = root / reference.path
    try:
        if file.stat().st_size > MAX_DOCUMENT_BYTES:
            return ""
        with file.open("rb") as opened:
            if file.suffix.lower() in _TEXT_ENDINGS:  # git may have changed its line ends
                return sha256(opened.read().replace(b"\r\n", b"\n")).hexdigest()
            return file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        log.debug("%s has no digest: %s", reference.path, error.strerror)
        return ""


def search_digest(root: Path, agent: AgentDef) -> str:
    """Give a digest of what the agent's searches depend on. Recordings hold it, so it must not change."""
    return _search_digest(root, agent.references, agent.reference_files, agent.embeddings)


@lru_cache(maxsize=4)
def _search_digest(
    root: Path, references: tuple[ReferenceDef, ...], files: tuple[ReferenceFile, ...], embeddings: str | None
) -> str:
    parts: list[object] = [(one.path, one.title, one.description, one.body) for one in references]
    parts += [(file.path, content_digest(root, file)) for file in files]
    if embeddings:
        parts.append({"embeddings": embeddings})
    return sha256(json.dumps(parts).encode()).hexdigest()[:12]
