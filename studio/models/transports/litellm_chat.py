"""The transport for every provider that litellm knows."""

import asyncio
import logging
import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from studio.models.chunks import Chunk, ChunkChoice, Delta
from studio.models.failures import RequestError, ended_early, explanation, refused, unreachable
from studio.models.token_counts import TokenCounts
from studio.project.definitions import LlmInterface

log = logging.getLogger(__name__)

# Without these, importing litellm fetches tables from the network and loads whatever .env it finds.
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_NO_KEY = "none"  # given no key, litellm would send the one in the environment to whatever `api_base` names
_LONGEST_REQUEST = 86_400  # the caller watches for silence, so litellm must not give up first
_EXCEPTION_NAMES = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)\b(?::| -)\s*)+")


@cache
def load() -> Any:
    """Import litellm without the network, and do its slow first-time work."""
    for name, value in _OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm
    import openai.resources.chat  # noqa: F401  # else imported by the first request, on the event loop

    import studio.models.transports.sessions  # noqa: F401

    litellm.suppress_debug_info = True  # or it prints advice on standard output
    litellm.token_counter(text="a")  # every request needs the tokenizer, which takes 0.2 s to load
    return litellm


async def ready() -> None:
    """Load litellm on a thread, unless it is loaded."""
    if not load.cache_info().currsize:
        await asyncio.to_thread(load)


async def stream(
    interface: LlmInterface,
    key: str | None,
    params: dict[str, Any],
    messages: list[msgspec.Raw],
    tools: list[msgspec.Raw],
    receive: Callable[[list[Chunk]], None],
) -> None:
    """Send one request, and pass its chunks to `receive`. Raises RequestError."""
    from studio.models.transports.sessions import shared_session

    # litellm edits what it is given, so it gets a copy.
    options = msgspec.json.decode(msgspec.json.encode({**params, "messages": messages, "tools": tools or None}))
    if interface.api_base:
        options |= {"api_base": interface.api_base, "api_key": key or _NO_KEY}
        if "reasoning_effort" in params and (interface.model or "").startswith("openai/"):
            options.setdefault("allowed_openai_params", ["reasoning_effort"])  # litellm cannot know what is served
    elif key:
        options["api_key"] = key
    options |= {"num_retries": 0, "max_retries": 0, "timeout": _LONGEST_REQUEST}
    try:
        response = await load().acompletion(model=interface.model, shared_session=await shared_session(), **options)
    except Exception as error:
        raise _request_error(error, interface) from None
    try:
        receive([])
        while True:
            try:
                chunk = await anext(response)
            except StopAsyncIteration:
                break
            except Exception as error:
                raise _request_error(error, interface) from None
            receive([_converted(chunk, response)])
    except BaseException:
        if counts := _reported_counts(response):
            receive([Chunk(usage=counts)])
        raise
    finally:
        await response.aclose()
    if not _finished(response):
        raise ended_early()


def _finished(response: Any) -> bool:
    """Whether the provider itself gave a finish reason.

    For some providers, litellm makes up a `stop` when a stream just ends, and no chunk marks that. Only these two
    undocumented attributes tell a whole reply from one that broke off.
    """
    return bool(response.received_finish_reason or response.intermittent_finish_reason)


def _converted(chunk: Any, response: Any) -> Chunk:
    choices = []
    for choice in chunk.choices:
        fields = {name: value for name, value in choice.delta if value}
        if "tool_calls" in fields:
            fields["tool_calls"] = [call.model_dump() for call in fields["tool_calls"]]
        finish_reason = choice.finish_reason if choice.finish_reason and _finished(response) else None
        choices.append(
            ChunkChoice(choice.index, msgspec.convert(fields, Delta, from_attributes=True), None, finish_reason)
        )
    # The last chunk has counts even when the provider gave none. Those are litellm's guess, and not marked as one.
    usage = getattr(chunk, "usage", None)
    reported = _reported_counts(response) if usage else None
    counts = _counts(usage) if reported else None
    if counts and reported:
        counts.cost = reported.cost  # litellm writes its own figure there
    return Chunk(choices, counts, service_tier=getattr(chunk, "service_tier", None))


def _reported_counts(response: Any) -> TokenCounts | None:
    """Give the latest token counts that the provider itself sent.

    litellm strips them from the chunks that it hands out, and ends with a total that may be its own guess. Only the
    undocumented `chunks` shows which it is, and what a reply that broke off has used.
    """
    for chunk in reversed(response.chunks):
        if usage := getattr(chunk, "usage", None):
            counts = _counts(usage)
            if counts.prompt_tokens or counts.completion_tokens:
                return counts
    return None


def _counts(usage: Any) -> TokenCounts:
    return msgspec.convert(usage, TokenCounts, from_attributes=True)


def _request_error(error: BaseException, interface: LlmInterface) -> RequestError:
    """Translate an exception of litellm's."""
    import aiohttp
    import httpx

    error = getattr(error, "original_exception", None) or error
    causes = _causes(error)
    for cause in causes:
        if isinstance(cause, aiohttp.ClientConnectorError):
            return unreachable(interface, cause if isinstance(cause, aiohttp.ClientSSLError) else None)
    if any(isinstance(cause, httpx.NetworkError | httpx.RemoteProtocolError | aiohttp.ClientError) for cause in causes):
        return ended_early()
    message = _bare_message(error)
    # litellm turns this one into a plain HTTP 500 and drops its cause, so only its text tells it from a server's.
    if message.startswith("Stream ended before"):
        return ended_early()
    body = _response_body(causes) or message.encode()
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return RequestError(f"litellm could not make the request: {explanation(body)}", retry=False)
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", {})
    return refused(status, body, {name.lower(): value for name, value in headers.items()})


def _causes(error: BaseException) -> list[BaseException]:
    """List the error, then each one that led to it."""
    causes = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    return causes


def _response_body(causes: list[BaseException]) -> bytes:
    """Give the body of the HTTP error behind an exception. It is empty if there was none, or nobody read it."""
    import httpx

    for cause in causes:
        if isinstance(cause, httpx.HTTPStatusError):
            try:
                return cause.response.content
            except httpx.ResponseNotRead:
                log.debug("The body of an HTTP %s reply was not read", cause.response.status_code)
    return b""


def _bare_message(error: BaseException) -> str:
    """Give an error's text, without the exception names and the traceback that litellm adds."""
    message = str(getattr(error, "message", error)).partition("\nTraceback")[0]
    return _EXCEPTION_NAMES.sub("", message).strip()
