"""Sending spans to the collector that the user names, over OTLP/HTTP. No proxy is used and no redirect followed."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from msgspec import DecodeError, Struct, json

from studio.errors import StudioError
from studio.secrets.mask import MASK
from studio.store.journal import Journal
from studio.traces.export.bundle import Redaction
from studio.traces.export.otlp import OtlpSpans, otlp_request
from studio.traces.outline import printable
from studio.util.wording import one_line

log = logging.getLogger(__name__)

TRACES_PATH = "/v1/traces"
TIMEOUT_SECONDS = 30
BATCH_BYTES = 3_000_000  # below the usual limit of a collector


class CollectorError(StudioError):
    """The address was fine, but the spans did not all arrive."""


class _Partial(Struct, rename="camel"):
    rejected_spans: int = 0
    error_message: str = ""


class _Response(Struct, rename="camel"):
    partial_success: _Partial | None = None


def send_spans(spans: OtlpSpans, address: str, headers: Mapping[str, str]) -> None:
    """Send the spans in batches, and block until they are taken.

    `/v1/traces` is added to an address that does not end with it.
    """
    connection, path = _connection(address)
    host = f"{connection.host}:{connection.port}"
    sent = 0
    with closing(connection):
        for batch in _batches(spans):
            try:
                _post(connection, path, batch, headers)
            except (OSError, HTTPException) as error:
                cause = printable(one_line(str(error) or type(error).__name__, 300)).rstrip(".")
                earlier = f" {sent:,} of {len(spans):,} spans had arrived." if sent else ""
                raise CollectorError(f"The collector at {host} did not take the trace: {cause}.{earlier}") from None
            except ValueError:  # its text would show the value, which is often a key
                raise StudioError("A header has a line break or a character that is not ASCII.") from None
            sent += len(batch)
            log.debug("Sent %d of %d spans", sent, len(spans))


def headers_in(typed: Iterable[str]) -> dict[str, str]:
    """Parse headers that the user wrote as NAME=VALUE."""
    headers = [header.partition("=") for header in typed if header.strip()]
    if not all(len(name.split()) == 1 and sign for name, sign, _ in headers):
        raise StudioError("Write each header as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in headers}


def _connection(address: str) -> tuple[HTTPConnection, str]:
    """Make a connection, not yet open, and the path to post to. Raises StudioError for a bad address."""
    try:
        url = urlsplit(address.strip())
        if url.username is not None:
            raise StudioError("Give the collector's credentials in a header, not in its address.")
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        if url.scheme in ("http", "https") and url.hostname and address.isascii():
            path = url.path.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH
            if url.query:
                path += f"?{url.query}"
            return kind(url.hostname, url.port or kind.default_port, timeout=TIMEOUT_SECONDS), path
    except (ValueError, HTTPException) as error:
        log.debug("The collector's address does not parse: %s", type(error).__name__)
    raise StudioError(f"“{address}” is not a collector's address. Write it like http://localhost:4318.")


def _batches(spans: OtlpSpans) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for data in spans:
        if batch and size + len(data) > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(data)
        size += len(data)
    yield batch


def _post(connection: HTTPConnection, path: str, batch: list[bytes], headers: Mapping[str, str]) -> None:
    body = b"".join(otlp_request(batch))
    connection.request("POST", path, body, {**headers, "Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read(65_536)
    connection.close()  # the next batch opens it again, whatever is left unread
    if response.status // 100 != 2:
        text = reply.decode(errors="replace")
        for value in filter(None, headers.values()):
            text = text.replace(value.split()[-1], MASK)
        raise HTTPException(f"{response.status} {response.reason} {text}")
    if response.headers.get_content_type() == "text/html":
        raise HTTPException("it answered with a web page. Give the address of its OTLP/HTTP receiver")
    try:
        partial = json.decode(reply, type=_Response, strict=False).partial_success
    except DecodeError:
        log.debug("The collector's reply is not JSON")  # some answer with an empty body, or in protobuf
        return
    if partial and partial.rejected_spans:
        raise HTTPException(f"it rejected {partial.rejected_spans:,} of the spans. {partial.error_message}")


def send_traces(
    journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction, address: str, headers: Mapping[str, str]
) -> int:
    """Send one turn of a chat, or all, to a collector. Returns the number of spans."""
    spans = OtlpSpans(journal, chat_id, trace_id, redaction)
    send_spans(spans, address, headers)
    return len(spans)
