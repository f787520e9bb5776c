"""Why one request failed, and whether another may do better."""

import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from studio.project.definitions import LlmInterface

MAX_REPLY_CHARS = 2_000_000  # text, reasoning and tool calls together
_TRANSIENT = (408, 409, 425, 429)


class RequestError(Exception):
    def __init__(self, message: str, *, retry: bool, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.status = status
        self.wait = wait  # seconds that the provider asked for


def refused(status: int, said: str, headers: Mapping[str, str]) -> RequestError:
    """`headers` ignores letter case, or has lower-case names."""
    retry = status in _TRANSIENT or status >= 500
    return RequestError(f"HTTP {status}: {said}", retry=retry, status=status, wait=_retry_after(headers))


def unreachable(interface: LlmInterface, insecure: Exception | None) -> RequestError:
    if insecure:
        return RequestError(f"No secure connection: {insecure}", retry=False)
    if not interface.api_base:
        return RequestError("Cannot connect to the provider. Check the network.", retry=True)
    address = re.sub(r"(?<=//)[^/]*@|\?.*", "", interface.api_base)  # without a password or query
    return RequestError(f"Cannot connect to {address}. Check that the server is running, and `api_base`.", retry=True)


def ended_early() -> RequestError:
    return RequestError("The reply broke off before its end.", retry=True)


def too_long() -> RequestError:
    return RequestError(f"The reply was ended, because it passed {MAX_REPLY_CHARS:,} characters.", retry=False)


def error_in_stream(error: Any) -> RequestError:
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, int) and 400 <= code < 600:
        return refused(code, explanation(error), {})
    return RequestError(f"The reply broke off with an error: {explanation(error)}", retry=True)


def explanation(body: Any) -> str:
    """The sentence inside a provider's error, or else all of it."""
    if isinstance(body, bytes):
        try:
            body = msgspec.json.decode(body)
        except ValueError:
            body = body.decode(errors="replace")
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = body.get("message") or inner
    return str(body).strip() or "no reason given"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (value := headers.get(name, "").strip()).replace(".", "", 1).isdecimal():
            return float(value) * unit
    if not value:
        return None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
