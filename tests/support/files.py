"""Projects of several files, written as one string."""

import re
from pathlib import Path
from textwrap import dedent


def split_files(text):
    """Each `=== path` line starts a file."""
    parts = re.split(r"^=== (.+)\n", dedent(text), flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def write_files(root, text):
    for name, content in split_files(text).items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    return Path(root)
