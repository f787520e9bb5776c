"""Other processes that use a test's history."""

import subprocess
import sys
from pathlib import Path

_IMPORTS = """
import os, sys, pathlib
from studio.errors import StudioError
from studio.store.opening import journal_of
from tests.support.synthetic import write_chat
journal = journal_of(pathlib.Path(sys.argv[1]))
"""


def start(root, code):
    """Run the code with `journal` set to the project's."""
    command = [sys.executable, "-c", _IMPORTS + code, str(root)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, text=True, cwd=Path(__file__).parents[2], **pipes)
