"""Writing log records to a stream, with every key that this process knows masked."""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO
from weakref import WeakSet

from studio.secrets.keys import Secrets
from studio.util.lazy import lazy_pattern

_SERVER_FORMAT = "%(asctime)s %(levelname)s %(message)s"
_DEBUG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"

# What ends a line, drives a terminal, or makes text run from right to left.
_UNSAFE = lazy_pattern(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_lock = threading.RLock()
_in_use: WeakSet[Secrets] = WeakSet()


class _MaskingFormatter(logging.Formatter):
    def __init__(self, line_format: str, root: Path | None, one_line: bool) -> None:
        super().__init__(line_format)
        self._one_line = one_line
        self._own_secrets = Secrets(root)

    def format(self, record: logging.LogRecord) -> str:
        with _lock:
            all_secrets = [*_in_use, self._own_secrets]
        text = super().format(record)
        for secrets in all_secrets:
            text = secrets.mask(text)
        return _UNSAFE.sub(_escape, text) if self._one_line else text


def _escape(match: re.Match[str]) -> str:
    return "\\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}"


def mask_in_logs(secrets: Secrets) -> None:
    """Mask these keys too, for as long as they are in use. Those that they learn later count as well."""
    with _lock:
        _in_use.add(secrets)


def log_to(
    stream: TextIO,
    names: Iterable[str],
    root: Path | None,
    line_format: str = _SERVER_FORMAT,
    *,
    one_line: bool = False,
) -> None:
    """Send the named loggers' records to the stream alone, in place of where an earlier call sent them.

    The keys of the environment and of the project at `root` are masked, besides those given to `mask_in_logs`.
    With `one_line`, line breaks are escaped, so that no text in a record or its traceback can pass for another record.
    """
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_MaskingFormatter(_DEBUG_FORMAT if _wants_debug_log() else line_format, root, one_line))
    for name in names:
        logger = logging.getLogger(name)
        for earlier in list(logger.handlers):
            if isinstance(earlier.formatter, _MaskingFormatter):
                logger.removeHandler(earlier)
        logger.addHandler(handler)
        logger.propagate = False


def start_debug_log(root: Path | None = None) -> None:
    """Write all of Studio's log to standard error, if `STUDIO_LOG` asks for that."""
    if _wants_debug_log():
        log_to(sys.stderr, ["studio"], root)
        logging.getLogger("studio").setLevel(logging.DEBUG)


def _wants_debug_log() -> bool:
    return os.environ.get("STUDIO_LOG", "").lower() == "debug"
