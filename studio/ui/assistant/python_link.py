"""The editor's end of the pipes to the process that knows Python."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, json
from PySide6.QtCore import QObject, QProcess, QTimer

from studio.protocol.python_help import HelpKind, HelpReply, HelpRequest

log = logging.getLogger(__name__)

ANSWER_MS = 30_000  # a process that takes longer over one question is replaced
_CLOSING_MS = 200

OnReply = Callable[[HelpReply], object]


class _Question(NamedTuple):
    request: HelpRequest
    on_reply: OnReply


class PythonLink(QObject):
    """Asks one question at a time, without waiting. The process starts with the first question."""

    def __init__(self, root: Path, parent: QObject) -> None:
        super().__init__(parent)
        self._root = root
        self._process: QProcess | None = None
        self._asked: _Question | None = None
        self._queued: dict[HelpKind, _Question] = {}
        self._deadline = QTimer(self, singleShot=True, interval=ANSWER_MS)
        self._deadline.timeout.connect(self._give_up)

    def ask(self, request: HelpRequest, on_reply: OnReply) -> None:
        """Queue a question. It takes the place of an earlier one of its kind that has not been sent."""
        self._queued[request.kind] = _Question(request, on_reply)
        self._send_next()

    def close(self) -> None:
        self._queued.clear()
        self._end_process()

    def _send_next(self) -> None:
        if self._asked or not self._queued:
            return
        self._asked = self._queued.pop(next(iter(self._queued)))
        process = self._process or self._start()
        process.write(json.encode(self._asked.request) + b"\n")
        self._deadline.start()

    def _start(self) -> QProcess:
        process = self._process = QProcess(self)
        process.setStandardErrorFile(QProcess.nullDevice())
        process.readyReadStandardOutput.connect(self._read)
        process.finished.connect(self._give_up)
        # -P keeps the working folder off the import path: it may be a project that is not trusted.
        process.start(sys.executable, ["-P", "-m", "studio.worker.python_help", str(self._root)])
        return process

    def _read(self) -> None:
        while self._process and self._process.canReadLine():
            try:
                reply = json.decode(self._process.readLine().data(), type=HelpReply)
            except DecodeError:  # printed by the interpreter's start-up files
                log.debug("Skipped a line that is not an answer")
            else:
                self._answer(reply)

    def _answer(self, reply: HelpReply) -> None:
        question = self._asked
        self._asked = None
        self._deadline.stop()
        if question:
            question.on_reply(reply)
        self._send_next()

    def _give_up(self) -> None:
        log.info("The process that knows Python ended, or gave no answer in time.")
        self._end_process()
        self._answer(HelpReply())

    def _end_process(self) -> None:
        process = self._process
        self._process = None
        self._deadline.stop()
        if process is None:
            return
        process.blockSignals(True)
        process.terminate()
        if not process.waitForFinished(_CLOSING_MS):
            process.kill()
            process.waitForFinished(_CLOSING_MS)
        process.deleteLater()
