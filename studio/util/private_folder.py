"""The folder `.studio/`, which only its owner may open."""

import stat
from contextlib import suppress
from pathlib import Path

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
        with suppress(OSError):
            path.chmod(mode & ~_GROUP_AND_OTHERS)
    ignore_file = path / ".gitignore"
    if not ignore_file.exists():
        ignore_file.write_bytes(b"*\n")
