"""Posting a request, and reading the server-sent events of its reply."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import chain
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from studio.models.base import Receive
from studio.models.chunks import Chunk
from studio.models.failures import MAX_REPLY_CHARS, RequestError, ended_early, refused, too_long, unreachable
from studio.models.formats.base import Reader
from studio.models.formats.chat_completions import read_whole_reply
from studio.models.transports.sessions import send
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

T = TypeVar("T")
log = logging.getLogger(__name__)

_LONGEST_ERROR = 64 * 1024
_LONGEST_EVENT = 12 * MAX_REPLY_CHARS  # in JSON, one character takes up to 12 bytes
_END_OF_BODY_WAIT = 0.25
_DATA_LINE = lazy_pattern(rb"\ndata:(.*)")  # with `^` in place of the line break, searching is far slower


async def post(
    interface: LlmInterface, url: URL, headers: Mapping[str, str], body: bytes, reader: Reader, receive: Receive
) -> None:
    """Send one request, and pass the chunks that `reader` makes of the reply to `receive`. Raises RequestError."""
    await _post(interface, url, headers, body, partial(_read, reader, receive))


async def post_for_json(interface: LlmInterface, url: URL, headers: Mapping[str, str], body: bytes) -> object:
    """Send one request, and give its reply, which is JSON. Raises RequestError."""
    return await _post(interface, url, headers, body, _read_json)


async def _post(
    interface: LlmInterface,
    url: URL,
    headers: Mapping[str, str],
    body: bytes,
    read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
) -> T:
    """Send a request, and `read` its response if it was accepted. Failures of both become RequestErrors."""
    try:
        async with await send("POST", url, data=body, headers=headers) as response:
            if response.status != 200:
                raise refused(response.status, await error_body(response), response.headers)
            return await read(response)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise connection_failure(error, interface) from None


async def _read_json(response: aiohttp.ClientResponse) -> object:
    reply = bytearray()
    async for data in response.content.iter_any():
        reply += data
        if len(reply) > _LONGEST_EVENT:
            raise too_long()
    try:
        return msgspec.json.decode(reply)
    except ValueError:
        raise _not_a_reply(bytes(reply)) from None


async def error_body(response: aiohttp.ClientResponse) -> bytes:
    """Read as much of an error's body as is worth showing."""
    try:
        return await response.content.readexactly(_LONGEST_ERROR)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def connection_failure(error: Exception, interface: LlmInterface) -> RequestError:
    """Translate an exception of aiohttp's."""
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return RequestError(f"Cannot connect to the proxy at {error.host}:{error.port}.", retry=True)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return RequestError(f"The proxy refused the connection with HTTP {error.status}.", retry=error.status >= 500)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return unreachable(interface, error if isinstance(error, aiohttp.ClientSSLError) else None)
    if isinstance(error, aiohttp.ClientError | OSError):
        return ended_early()
    # Such as a line break in a header, or both a key and a password in `api_base`.
    return RequestError(f"The request cannot be made: {error}", retry=False)


async def _read(reader: Reader, receive: Receive, response: aiohttp.ClientResponse) -> None:
    """Read a reply of server-sent events, or one that is a single JSON object.

    Lines are split as bytes, so a character that arrives in two parts is whole before it is decoded.
    """
    partial_line: list[bytes] = []
    plain_lines: list[bytes] = []  # what came before any event: all of the reply, from a server that does not stream
    is_stream = False
    has_finished = False
    bytes_since_event = 0
    at_end = False
    while not at_end:
        data = await response.content.readany()
        at_end = not data
        partial_line.append(data)
        bytes_since_event += len(data)
        if bytes_since_event > _LONGEST_EVENT:
            raise too_long()
        if not at_end and b"\n" not in data:
            continue
        if at_end:
            partial_line.append(b"\n")
        lines, _, rest = b"".join(partial_line).rpartition(b"\n")
        partial_line = [rest]
        payloads = _DATA_LINE.findall(b"\n" + lines)
        if payloads:
            is_stream = True
            bytes_since_event = 0
        elif not is_stream:
            plain_lines += [line for line in lines.split(b"\n") if not line.startswith((b":", b"event:"))]
        chunks = []
        for payload in payloads:
            try:
                if chunk := reader.read(payload):
                    chunks.append(chunk)
            except ValueError:
                if payload.strip() == b"[DONE]":
                    receive(chunks)
                    await _drain(response)
                    return
                if payload.strip():
                    raise (ended_early() if at_end else _not_a_reply(b"data:" + payload)) from None
        receive(chunks)
        has_finished = has_finished or _has_finish_reason(chunks)
    body = b"\n".join(plain_lines).strip()
    if body and not is_stream:
        receive([_whole_reply(body)])
    elif not has_finished:
        raise ended_early()


def _has_finish_reason(chunks: list[Chunk]) -> bool:
    choices = chain.from_iterable(chunk.choices or () for chunk in reversed(chunks))
    return any(choice.finish_reason for choice in choices)


def _whole_reply(body: bytes) -> Chunk:
    try:
        return read_whole_reply(body)
    except ValueError:
        raise _not_a_reply(body) from None


def _not_a_reply(body: bytes) -> RequestError:
    text = body[:_LONGEST_ERROR].decode(errors="replace")
    advice = "The server does not answer in the format that it was asked in. Check `api_base`."
    return RequestError(f"{advice} It sent: {text}", retry=False)


async def _drain(response: aiohttp.ClientResponse) -> None:
    """Read the response to its end, since only then is its connection used again."""
    if response.content.is_eof():
        return
    try:
        async with asyncio.timeout(_END_OF_BODY_WAIT):
            await response.content.read()
    except (TimeoutError, aiohttp.ClientError) as error:
        log.debug("A connection is not reused: %s", type(error).__name__)
