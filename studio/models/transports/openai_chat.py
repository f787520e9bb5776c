"""The transport for an endpoint that speaks the OpenAI chat format itself."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from studio.models.chunks import Chunk
from studio.models.failures import (
    MAX_REPLY_CHARS,
    RequestError,
    ended_early,
    explanation,
    refused,
    too_long,
    unreachable,
)
from studio.models.transports.sessions import shared_session
from studio.project.definitions import LlmInterface

_CHUNK = msgspec.json.Decoder(Chunk, strict=False)
_LONGEST_ERROR = 64 * 1024
_LONGEST_EVENT = 12 * MAX_REPLY_CHARS  # in JSON, one character takes up to 12 bytes
_END_OF_BODY_WAIT = 0.25


@cache
def _route(api_base: str) -> tuple[URL, str | None]:
    """The address, and the proxy for it. aiohttp's `trust_env` would also send passwords from .netrc."""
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
                said = await response.content.read(_LONGEST_ERROR)
                raise refused(response.status, explanation(said), response.headers)
            await _read(response, receive)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise unreachable(interface, error if isinstance(error, aiohttp.ClientSSLError) else None) from None
    except (aiohttp.ClientError, OSError):
        raise ended_early() from None
    except ValueError as error:  # such as a line break in a header, or both a key and a password in `api_base`
        raise RequestError(f"The request cannot be made: {error}", retry=False) from None


async def _read(response: aiohttp.ClientResponse, receive: Callable[[list[Chunk]], None]) -> None:
    """Lines are split as bytes, so a character that arrives in two parts is whole before it is decoded."""
    pending: list[bytes] = []
    other: list[bytes] = []  # what came before any event: all of the reply, from a server that does not stream
    streamed = finished = False
    unread = 0  # bytes since the last event
    while True:
        data = await response.content.readany()
        pending.append(data)
        unread += len(data)
        if unread > _LONGEST_EVENT:
            raise too_long()
        if data and b"\n" not in data:
            continue
        lines = b"".join(pending).split(b"\n")
        pending = [lines.pop()] if data else []
        chunks, done = [], False
        for line in lines:
            if not line.startswith(b"data:"):
                if not streamed and not line.startswith((b":", b"event:")):
                    other.append(line)
                continue
            streamed, unread = True, 0
            try:
                chunks.append(_CHUNK.decode(line[5:]))
            except ValueError:
                if done := line[5:].strip() == b"[DONE]":
                    break
                if line[5:].strip():
                    raise _not_a_reply(line) if data else ended_early() from None
        receive(chunks)
        if done:
            return await _drain(response)
        finished = finished or _finishes(chunks)
        if not data:
            break
    if not streamed and (whole := b"\n".join(other).strip()):
        return receive([_whole_reply(whole)])
    if not finished:
        raise ended_early()
    return None


def _finishes(chunks: list[Chunk]) -> bool:
    return any(choice.finish_reason for chunk in reversed(chunks) for choice in chunk.choices or ())


def _whole_reply(body: bytes) -> Chunk:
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
    said = body[:_LONGEST_ERROR].decode(errors="replace")
    advice = "The server does not answer in the OpenAI format. Check `api_base`."
    return RequestError(f"{advice} It sent: {said}", retry=False)


async def _drain(response: aiohttp.ClientResponse) -> None:
    """A connection is used again only if its response was read to the end."""
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_END_OF_BODY_WAIT):
                await response.content.read()
