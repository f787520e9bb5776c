"""The lines of a server's log that tell of requests, turns, failed calls and what flows log.

Each is a word and then `name=value` fields. A value that is not one plain word is written as a JSON string, so that no
text can pass for a field.
"""

import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import json

from studio.core.steps import FlowStep, ToolCall
from studio.flows.pending import FlowLog
from studio.secrets.logs import log_to
from studio.server.monitoring.log_stream import unblock_standard_error
from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

Mask = Callable[[str], str]

MAX_TEXT_CHARS = 4000
_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)  # the name of any other is two words
_PLAIN = lazy_pattern(r"[\w./:{}%@+-]+", re.ASCII)
_LOGGERS = ("studio", "aiohttp", "asyncio", "opentelemetry", "urllib3", "procrastinate", "psycopg")


def start_server_log(root: Path) -> None:
    """Write these lines, and the warnings of Studio and its libraries, to standard error."""
    unblock_standard_error()
    log_to(sys.stderr, _LOGGERS, root, one_line=True)
    log.setLevel(logging.DEBUG)  # only a flow that asks for it has such lines


def write_line(level: int, event: str, **fields: object) -> None:
    """Log the fields that are not None."""
    if log.isEnabledFor(level):
        written = [f"{name}={_value(value)}" for name, value in fields.items() if value is not None]
        log.log(level, "%s %s", event, " ".join(written))


def write_flow_log(step: FlowStep, record: FlowLog, chat_id: str, mask: Mask) -> None:
    """Log a flow's record at its own level. What a flow prints stays in the trace, where erasing reaches it."""
    write_line(
        max((level for level in _LEVELS if level <= record.level), default=logging.DEBUG),
        "flow_log",
        flow=step.flow,
        logger=_shown(record.logger, mask),
        chat=chat_id,
        step=step.span.id,
        text=_shown(record.text, mask),
    )


def write_failure(step: FlowStep, chat_id: str, mask: Mask) -> None:
    span = step.span
    failure = step.failure
    write_line(
        logging.WARNING,
        "tool_failed" if isinstance(step, ToolCall) else "hook_failed",
        name=_shown(span.name, mask),
        status=span.status,
        code=failure and failure.code,
        chat=chat_id,
        step=span.id,
        error=failure and _shown(failure.full_text, mask),
    )


def _shown(text: str, mask: Mask) -> str:
    masked = mask(text).rstrip()  # before the cut, which could leave half of a secret
    return masked if len(masked) <= MAX_TEXT_CHARS else f"{masked[:MAX_TEXT_CHARS]}…"


def _value(value: object) -> str:
    if not isinstance(value, str):
        return str(value)
    if _PLAIN.fullmatch(value):
        return value
    return json.encode(value.encode(errors="replace").decode()).decode()  # a path may hold bytes that are no UTF-8
