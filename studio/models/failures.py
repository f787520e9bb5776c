"""Why one request failed, and whether another may do better."""

import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from studio.core.failures import FailureCode
from studio.models.context_limit import says_context_is_full, window_in
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

MAX_REPLY_CHARS = 2_000_000  # text, reasoning and tool calls together
_TRANSIENT = (408, 409, 425, 429)
_RETRY_DELAY = lazy_pattern(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # Gemini names the wait in the body
_BLOCKED_PROMPT = lazy_pattern(r"\bcode\W+(?:content_filter|content_policy_violation|invalid_prompt|\w+_policy)\b")


class RequestError(Exception):
    """One request failed. `retry` says whether another may do better."""

    code: FailureCode = "model_failed"

    def __init__(self, message: str, *, retry: bool, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.status = status
        self.wait = wait  # seconds that the provider asked for


class ContextFullError(RequestError):
    """The request is longer than the model takes."""

    code = "context_full"

    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message, retry=False)
        self.window = window  # in tokens


class RefusalError(RequestError):
    """The model or the provider's filter declined to answer."""

    code = "model_refused"

    def __init__(self, message: str) -> None:
        super().__init__(message, retry=False)


def refused(status: int, body: Any, headers: Mapping[str, str]) -> RequestError:
    """Make the error for an HTTP status. `headers` ignores letter case, or has lower-case names."""
    reason = explanation(body)
    # A limit on tokens a minute reads much the same. Status 413 means "too large" in whatever words.
    if status == 413 or (status != 429 and says_context_is_full(str(body))):
        return ContextFullError(f"HTTP {status}: {reason}", window_in(str(body)))
    if status < 500 and _BLOCKED_PROMPT.search(str(body)):
        return RefusalError(f"HTTP {status}: {reason}")
    retry = status in _TRANSIENT or status >= 500
    wait = _retry_after(headers)
    if wait is None and (delay := _RETRY_DELAY.search(str(body))):
        wait = float(delay[1])
    return RequestError(f"HTTP {status}: {reason}", retry=retry, status=status, wait=wait)


def unreachable(interface: LlmInterface, insecure: Exception | None) -> RequestError:
    """Make the error for a connection that could not be opened. `insecure` is the TLS error, if it was one."""
    if insecure:
        advice = "To trust a company's certificate, add it to the system's store or name its file in SSL_CERT_FILE."
        return RequestError(f"No secure connection: {insecure}. {advice}", retry=False)
    if not interface.api_base:
        return RequestError("Cannot connect to the provider. Check the network.", retry=True)
    address = re.sub(r"(?<=//)[^/]*@|\?.*", "", interface.api_base)  # without a password or query
    return RequestError(f"Cannot connect to {address}. Check that the server is running, and `api_base`.", retry=True)


def ended_early() -> RequestError:
    return RequestError("The reply broke off before its end.", retry=True)


def too_long() -> RequestError:
    return RequestError(f"The reply was ended, because it passed {MAX_REPLY_CHARS:,} characters.", retry=False)


def error_in_stream(error: Any) -> RequestError:
    """Make the error for one that the provider sent in the place of a chunk."""
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, int) and 400 <= code < 600:
        return refused(code, error, {})
    if says_context_is_full(str(error)):
        return ContextFullError(explanation(error), window_in(str(error)))
    if _BLOCKED_PROMPT.search(str(error)):
        return RefusalError(explanation(error))
    return RequestError(f"The reply broke off with an error: {explanation(error)}", retry=True)


def explanation(body: Any) -> str:
    """Give the sentence inside a provider's error, or else all of it."""
    if isinstance(body, bytes):
        try:
            body = msgspec.json.decode(body)
        except ValueError:
            body = body.decode(errors="replace")
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    while isinstance(body, dict):
        inner = body.get("message") or body.get("error") or body.get("detail")
        if not inner:
            break
        body = inner
    return str(body).strip() or "no reason given"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Give the seconds that the provider asks to wait. It may name a number or a date."""
    milliseconds = headers.get("retry-after-ms", "").strip()
    if _is_number(milliseconds):
        return float(milliseconds) * 0.001
    value = headers.get("retry-after", "").strip()
    if not value:
        return None
    if _is_number(value):
        return float(value)
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()
