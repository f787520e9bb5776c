"""The folder `.studio/`, which only its owner may open."""

import logging
import stat
from pathlib import Path

log = logging.getLogger(__name__)

PRIVATE_FOLDER = ".studio"
_OWNER_ONLY = 0o700
_GROUP_AND_OTHERS = 0o077


def ensure_private_folder(path: Path) -> None:
    """Create the folder with its `.gitignore`, or close an existing one to everybody but its owner.

    Raises OSError when the folder or its `.gitignore` cannot be created.
    """
    path.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & _GROUP_AND_OTHERS:
        # A read-only disk, or a volume that another user owns, refuses this. The history must still open there.
        try:
            path.chmod(mode & ~_GROUP_AND_OTHERS)
        except OSError as error:
            log.info("%s stays open to other users: %s", path, error.strerror)
    ignore_file = path / ".gitignore"
    if not ignore_file.exists():
        ignore_file.write_bytes(b"*\n")
