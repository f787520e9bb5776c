"""The transport for an endpoint that speaks the OpenAI chat format itself."""

import asyncio
import logging
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from studio.models.chunks import Chunk
from studio.models.failures import (
    MAX_REPLY_CHARS,
    RequestError,
    ended_early,
    refused,
    too_long,
    unreachable,
)
from studio.models.transports.sessions import shared_session
from studio.project.definitions import LlmInterface

log = logging.getLogger(__name__)

_CHUNK = msgspec.json.Decoder(Chunk, strict=False)
_LONGEST_ERROR = 64 * 1024
_LONGEST_EVENT = 12 * MAX_REPLY_CHARS  # in JSON, one character takes up to 12 bytes
_END_OF_BODY_WAIT = 0.25


@cache
def _route(api_base: str) -> tuple[URL, str | None]:
    """Give the endpoint's address, and the proxy for it.

    aiohttp's `trust_env` would find the proxy too, but would also send passwords from .netrc.
    """
    base = URL(api_base)
    url = base.with_path(base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
    proxy = None
    if base.host not in ("127.0.0.1", "localhost", "::1"):
        from urllib.request import getproxies, proxy_bypass

        proxy = None if proxy_bypass(base.host or "") else getproxies().get(base.scheme)
    return url.with_query(base.query), proxy


async def stream(
    interface: LlmInterface,
    key: str | None,
    params: dict[str, Any],
    messages: list[msgspec.Raw],
    tools: list[msgspec.Raw],
    receive: Callable[[list[Chunk]], None],
) -> None:
    """Send one request, and pass its chunks to `receive`. Raises RequestError."""
    body = {"model": (interface.model or "").removeprefix("openai/"), **params, "messages": messages}
    headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    # The same two params as in litellm, so that an interface means the same on either transport.
    for name, value in (body.pop("extra_headers", None) or {}).items():
        headers[str(name)] = str(value)
    body |= body.pop("extra_body", None) or {}
    if tools:
        body["tools"] = tools
    session = await shared_session()
    try:
        url, proxy = _route(interface.api_base or "")
        async with session.post(url, data=msgspec.json.encode(body), headers=headers, proxy=proxy) as response:
            if response.status != 200:
                text = await response.content.read(_LONGEST_ERROR)
                raise refused(response.status, text, response.headers)
            await _read(response, receive)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise unreachable(interface, error if isinstance(error, aiohttp.ClientSSLError) else None) from None
    except (aiohttp.ClientError, OSError):
        raise ended_early() from None
    except ValueError as error:  # such as a line break in a header, or both a key and a password in `api_base`
        raise RequestError(f"The request cannot be made: {error}", retry=False) from None


async def _read(response: aiohttp.ClientResponse, receive: Callable[[list[Chunk]], None]) -> None:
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
        lines = b"".join(partial_line).split(b"\n")
        partial_line = [] if at_end else [lines.pop()]
        chunks = []
        for line in lines:
            if not line.startswith(b"data:"):
                if not is_stream and not line.startswith((b":", b"event:")):
                    plain_lines.append(line)
                continue
            is_stream = True
            bytes_since_event = 0
            payload = line[len(b"data:") :]
            try:
                chunks.append(_CHUNK.decode(payload))
            except ValueError:
                if payload.strip() == b"[DONE]":
                    receive(chunks)
                    await _drain(response)
                    return
                if payload.strip():
                    raise (ended_early() if at_end else _not_a_reply(line)) from None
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
    """Read a reply that was not streamed as one chunk."""
    try:
        chunk = _CHUNK.decode(body)
    except ValueError:
        raise _not_a_reply(body) from None
    if not chunk.choices and not chunk.error:
        raise _not_a_reply(body)
    for choice in chunk.choices or ():
        for index, call in enumerate((choice.message and choice.message.tool_calls) or ()):
            call.index = index
    return chunk


def _not_a_reply(body: bytes) -> RequestError:
    text = body[:_LONGEST_ERROR].decode(errors="replace")
    advice = "The server does not answer in the OpenAI format. Check `api_base`."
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
