"""The window's end of the pipes to its worker process."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec import DecodeError, json
from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from studio.protocol.messages import Command, EventBatch, JobProgress, NumberedCommand, Ping, Reply, WorkerMessage

log = logging.getLogger(__name__)

PING_MS = 1000
SILENT_PINGS = 8  # after so many ticks with no message, the worker counts as stuck
_START_UP_FACTOR = 4  # a worker that has not yet replied gets so many times as long
CLOSING_MS = 1500
_MAX_STDERR_BYTES = 4000

OnReply = Callable[[Reply], object]
_decode = json.Decoder(WorkerMessage).decode


class WorkerLink(QObject):
    """Starts a worker process, sends it commands, and notices when it hangs or ends."""

    happened = Signal(object)  # an `EventBatch`
    advanced = Signal(object)  # a `JobProgress`
    ended = Signal(str, str)  # when it was not asked to: why, and the last of what it wrote about that
    stuck_changed = Signal()

    def __init__(self, root: Path, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.stuck = False
        self._has_replied = False
        self._root = root
        self._process: QProcess | None = None
        self._group = 0  # the process group of the worker and of the programs that its flows start
        self._numbers = count(1)
        self._waiting: dict[int, OnReply | None] = {}
        self._stderr = b""
        self._silent_ticks = 0
        self._heartbeat = QTimer(self, interval=PING_MS)
        self._heartbeat.timeout.connect(self._check_heartbeat)

    @property
    def running(self) -> bool:
        return self._process is not None

    def call(self, command: Command, on_reply: OnReply | None = None) -> int:
        """Send a command, and return its number.

        It starts the worker if there is none. `on_reply` is called once, with an error if the worker ends first.
        """
        number = next(self._numbers)
        line = json.encode(NumberedCommand(number, command)) + b"\n"
        self._waiting[number] = on_reply
        process = self._process or self._start()
        process.write(line)
        return number

    def close(self, reason: str, *, at_once: bool = False) -> None:
        """End the worker, by force if it does not end in time. It stops its turns first where it can."""
        process = self._process
        if process is None:
            return
        process.blockSignals(True)
        process.closeWriteChannel()
        if at_once or self.stuck or not self._has_replied or not process.waitForFinished(CLOSING_MS):
            process.kill()
            process.waitForFinished(CLOSING_MS)
        self._clean_up(reason)

    def _start(self) -> QProcess:
        process = QProcess(self)
        self._process = process
        self._stderr = b""
        self._silent_ticks = 0
        self._has_replied = False
        process.readyReadStandardOutput.connect(self._read)
        process.readyReadStandardError.connect(self._read_stderr)
        process.finished.connect(self._finished)
        process.errorOccurred.connect(self._failed)
        if sys.platform != "win32":
            process.setUnixProcessParameters(QProcess.UnixProcessFlag.CreateNewSession)
        # -P keeps the working folder off the import path: it may be a project that is not trusted.
        process.start(sys.executable, ["-P", "-m", "studio.worker.main", str(self._root)])
        self._group = process.processId()
        log.debug("Started worker %d", self._group)
        self._heartbeat.start()
        return process

    def _read(self) -> None:
        process = self._process
        while process is not None and process is self._process and process.canReadLine():
            try:
                report = _decode(process.readLine().data())
            except DecodeError:  # printed by the interpreter's start-up files, before the worker took the pipe
                log.debug("Skipped a line from the worker that is not a message")
                continue
            self._has_replied = True
            self._silent_ticks = 0
            self._set_stuck(False)
            if isinstance(report, EventBatch):
                self.happened.emit(report)
            elif isinstance(report, JobProgress):
                self.advanced.emit(report)
            elif on_reply := self._waiting.pop(report.number, None):
                on_reply(report)

    def _read_stderr(self) -> None:
        if self._process:
            printed = bytes(self._process.readAllStandardError().data())
            self._stderr = (self._stderr + printed)[-_MAX_STDERR_BYTES:]
            if printed and os.environ.get("STUDIO_LOG"):
                print(printed.decode(errors="replace"), end="", file=sys.stderr)

    def _check_heartbeat(self) -> None:
        # Ticks are counted, not seconds, so a machine that slept does not look like a worker that hangs.
        self._silent_ticks += 1
        if self._silent_ticks == 2:
            self.call(Ping())
        limit = SILENT_PINGS if self._has_replied else SILENT_PINGS * _START_UP_FACTOR
        self._set_stuck(self._silent_ticks > limit)

    def _set_stuck(self, stuck: bool) -> None:
        if stuck != self.stuck:
            self.stuck = stuck
            self.stuck_changed.emit()

    def _failed(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart and self._process:
            reason = f"The runtime could not start: {self._process.errorString()}."
            QTimer.singleShot(0, self, lambda: self._lost(reason))  # this can happen inside `call`

    def _finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._read()
        self._read_stderr()
        crashed = status == QProcess.ExitStatus.CrashExit
        self._lost("The runtime crashed." if crashed else f"The runtime ended by itself, with exit status {code}.")

    def _lost(self, reason: str) -> None:
        log.info("Lost the worker: %s", reason)
        self._clean_up(reason)
        self.ended.emit(reason, self._stderr.decode(errors="replace").strip())

    def _clean_up(self, reason: str) -> None:
        if self._process:
            self._process.deleteLater()
        if sys.platform != "win32" and self._group:
            with suppress(OSError):  # nothing was left
                os.killpg(self._group, signal.SIGKILL)
        self._process = None
        self._group = 0
        self._heartbeat.stop()
        self._set_stuck(False)
        waiting = self._waiting
        self._waiting = {}
        for number, on_reply in waiting.items():
            if on_reply:
                on_reply(Reply(number, error=reason))
