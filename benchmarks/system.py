"""What only the operating system can tell or allow. Windows has no `resource`, and reports no memory here."""

import os
import sys
import time
from pathlib import Path

if sys.platform != "win32":
    import resource

_spent_measuring = 0.0  # looking for descendants takes about a millisecond


def descendants(pid: int) -> list[int]:
    """List a process's live descendants, such as a flow worker. Only Linux tells."""
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return children + [member for child in children for member in descendants(child)]


def cpu_seconds() -> float:
    """Give the CPU time of this process and all that it started, so that work moved to a child still counts."""
    global _spent_measuring
    began = time.thread_time()
    times = os.times()
    # The id of another process's CPU clock, as `clock_getcpuclockid` makes it on Linux.
    live = sum(time.clock_gettime(~pid << 3 | 2) for pid in descendants(os.getpid()))
    _spent_measuring += time.thread_time() - began
    return time.process_time() - _spent_measuring + times.children_user + times.children_system + live


def peak_megabytes(with_descendants: bool = True) -> float:
    """Give the most memory that this process has had, plus that of each live descendant."""
    if sys.platform == "win32":
        return float("nan")
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    if not with_descendants:
        return own
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in descendants(os.getpid())]
    return own + sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses if "VmHWM:" in status) / 1024


def allow_many_sockets() -> None:
    if sys.platform != "win32":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))
