"""The files that a test attaches, and the images that its recording holds."""

import posixpath
from collections.abc import Iterable
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from studio.core.messages import Attachment, ImagePart
from studio.core.steps import ToolCall
from studio.core.uploads import Upload, read_file
from studio.errors import StudioError
from studio.evals.recording import RecordedTurn, steps_in
from studio.project.eval_cases import Case
from studio.project.loading.disk import is_inside
from studio.runtime.turn.state import Run
from studio.store.journal import Journal
from studio.store.opening import journal_of
from studio.util.lazy import lazy_pattern

_SAVED_PATH = lazy_pattern(r"attachments/([0-9a-f]{64})/[^/]+")


def saved_path(part: Attachment) -> str:
    """Give the path under which a test that is made from a chat names one of the chat's files."""
    return f"attachments/{part.blob.sha256}/{part.name}"


def read_attachments(root: Path, case: Case, written: Iterable[str]) -> list[Upload]:
    """Read the files that a test names. Raises StudioError."""
    return [Upload(posixpath.basename(path.replace("\\", "/")), read_attachment(root, case, path)) for path in written]


def digests_of(root: Path, case: Case) -> dict[str, str]:
    """Give a short digest of each file that the test attaches, by its path as it is written."""
    return {path: sha256(read_attachment(root, case, path)).hexdigest()[:12] for path in case.attachments}


def unsaved_attachments(root: Path, case: Case) -> dict[str, bytes]:
    """Read the files that a new test attaches, by their paths. Another test may have saved one already."""
    files = {case.path_of(written) or "": read_attachment(root, case, written) for written in case.attachments}
    return {path: data for path, data in files.items() if not (root / path).exists()}


def images_of_tools(journal: Journal, turns: list[RecordedTurn]) -> dict[str, bytes]:
    """Read the images that the turns' tools gave, by digest. A live run shows them to its model again."""
    parts = (part for step in steps_in(turns) for part in step.attachments)
    digests = sorted({part.blob.sha256 for part in parts if isinstance(part, ImagePart) and part.tool})
    return {digest: journal.blob(digest) for digest in digests}


async def store_images(run: Run, call: ToolCall, images: dict[str, bytes]) -> None:
    """Store the images of a result that was taken from another run, so that a model can be shown them."""
    for part in call.attachments:
        if data := images.get(part.blob.sha256):
            await run.context.services.store.put_blob(run.context.chat.id, data)


def read_attachment(root: Path, case: Case, written: str) -> bytes:
    """Read one file that a test names. Raises StudioError."""
    path = case.path_of(written)
    if path is None or not is_inside(root, path):
        raise StudioError(f"The attachment {written} lies outside the project.")
    saved = _SAVED_PATH.fullmatch(written)
    if saved and not (root / path).exists():  # the test was made from a chat, and is not saved yet
        with closing(journal_of(root, read_only=True)) as journal, suppress(StudioError):
            return journal.blob(saved[1])
    return read_file(root / path)
