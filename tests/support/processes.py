"""Watching a process that a test started, and giving it a full disk."""

import signal
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and the limits of a running process")

# For a flow's code. The worker's parent is its guardian, whose parent is Studio.
STUDIO_PID = "int(open('/proc/%d/stat' % os.getppid()).read().rpartition(')')[2].split()[1])"
KILL_STUDIO = f"os.kill({STUDIO_PID}, 9); os._exit(1)"
FREEZE_STUDIO = f"os.kill({STUDIO_PID}, __import__('signal').SIGSTOP)"


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def set_room(pid, has_room):
    """Without room, every write to a file fails after the file's first byte."""
    import resource

    _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (most if has_room else 1, most))


def accept_ctrl_c():
    """For `preexec_fn`. A test run that was started in the background ignores SIGINT, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
