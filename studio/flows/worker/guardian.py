"""Ends the worker and all that it started when Studio ends, even if Studio is killed and the worker is stuck.

    Studio ── standard input ──► guardian ── fork ──► worker ──► subprocesses

The guardian runs none of the project's code, so nothing can block it. It kills the others when its input ends, when
Studio writes to it, or when the worker exits. On Windows a job object that Studio holds does this instead.
"""

import os
import select
import signal
import sys
import time

EXIT_SECONDS = 0.5  # for an idle worker to run its exit handlers
SIGNAL_STATUS = 128  # the guardian exits with this plus the signal that killed the worker, as a shell does
_PR_SET_CHILD_SUBREAPER = 36


def guard(channels: list[int]) -> None:
    """Fork, and return only in the worker."""
    if sys.platform == "win32":
        return
    studio = os.getppid()
    # A supervisor signals every process of a service, and Studio lets running flows finish. Unlike SIG_IGN, a handler
    # is not passed on to the programs that a flow starts.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    worker = os.fork()
    if worker == 0:
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.setpgid(0, 0)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        return
    for channel in channels:
        os.close(channel)
    _adopt_orphans()
    status = _watch(worker, studio)
    _kill_descendants(worker)
    os._exit(status if status >= 0 else SIGNAL_STATUS - status)


def _adopt_orphans() -> None:
    """On Linux, become the parent of any descendant whose own parent ends, so that a new session is no way out."""
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            return
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _watch(worker: int, studio: int) -> int:
    """Wait until the worker has ended or has to, and give its exit code."""
    child_ended, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    kill_at = None
    while kill_at is None or time.monotonic() < kill_at:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == worker:
                return os.waitstatus_to_exitcode(ended[1])
        watched = [child_ended] if kill_at else [child_ended, 0]
        readable, _, _ = select.select(watched, [], [], EXIT_SECONDS)
        if child_ended in readable:
            os.read(child_ended, 4096)
        # A fork of Studio may hold the input open after Studio has ended.
        if kill_at is None and (0 in readable or os.getppid() != studio):
            kill_at = time.monotonic() + EXIT_SECONDS
    os.kill(worker, signal.SIGKILL)
    return -signal.SIGKILL


def _kill_descendants(worker: int) -> None:
    _kill(-worker)  # its process group
    while children := _children():
        killed = [child for child in children if _kill(child)]
        if not killed:
            return
        for child in killed:
            os.waitpid(child, 0)  # its own children are the guardian's now


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:  # it is gone, or another user's
        return False
    return True


def _children() -> list[int]:
    """List the guardian's children, where the system tells."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            return [int(word) for word in file.read().split()]
    except OSError:
        return []
