"""Lets an editor attach to the worker, through the debugpy of Studio's installation."""

import importlib.util
import os
import sys
import threading
import time
from typing import Any

from studio.flows.worker.protocol import Board

_POLL_SECONDS = 0.05


class Debugger:
    """Listens on a loopback port, and shows on the board whether a client is attached."""

    def __init__(self, folder: str, port: int, board: Board) -> None:
        """`folder` is debugpy's own."""
        os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # a warning about the standard library
        self._debugpy = _import_alone(folder)
        self._debugpy.configure(subProcess=False)
        self.port: int = self._debugpy.listen(("127.0.0.1", port))[1]
        watcher = threading.Thread(target=self._watch, args=[board], daemon=True)
        vars(watcher).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)  # no breakpoint stops it
        watcher.start()

    def trace_this_thread(self) -> None:
        """Make breakpoints work on a thread that is older than the debugger."""
        self._debugpy.debug_this_thread()

    def _watch(self, board: Board) -> None:
        while True:
            board.is_debugged = self._debugpy.is_client_connected()
            time.sleep(_POLL_SECONDS)


def _import_alone(folder: str) -> Any:
    """Import debugpy without showing flows the packages beside it."""
    if "debugpy" not in sys.modules:
        spec = importlib.util.spec_from_file_location("debugpy", os.path.join(folder, "__init__.py"))
        assert spec
        assert spec.loader
        sys.modules["debugpy"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["debugpy"])
    return sys.modules["debugpy"]
