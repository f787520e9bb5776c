"""The transport for every provider that litellm knows."""

import asyncio
import os
import re
from ast import literal_eval
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from studio.models.chunks import Choice, Chunk, Counts, Delta
from studio.models.failures import RequestError, ended_early, explanation, refused, unreachable
from studio.project.definitions import LlmInterface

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
    for name, value in _OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm
    import openai.resources.chat  # noqa: F401  # else imported by the first request, on the event loop

    import studio.models.transports.sessions  # noqa: F401

    litellm.suppress_debug_info = True  # or it prints advice on standard output
    litellm.token_counter(text="a")  # every request needs the tokenizer, which takes 0.2 s to load
    return litellm


async def ready() -> None:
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
    from studio.models.transports.sessions import shared_session

    # litellm edits what it is given.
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
        raise _failure(error, interface) from None
    try:
        receive([])
        while True:
            try:
                chunk = await anext(response)
            except StopAsyncIteration:
                break
            except Exception as error:
                raise _failure(error, interface) from None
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
    """litellm makes up a `stop` for a stream that just ends, so only what it received counts."""
    return bool(response.received_finish_reason or response.intermittent_finish_reason)


def _converted(chunk: Any, response: Any) -> Chunk:
    choices = []
    for choice in chunk.choices:
        fields = {name: value for name, value in choice.delta if value}
        if "tool_calls" in fields:
            fields["tool_calls"] = [call.model_dump() for call in fields["tool_calls"]]
        finish_reason = choice.finish_reason if choice.finish_reason and _finished(response) else None
        choices.append(Choice(choice.index, msgspec.convert(fields, Delta, from_attributes=True), None, finish_reason))
    # The last chunk has counts even when the provider gave none. Those are litellm's guess, and not marked as one.
    usage = (chunk.model_extra or {}).get("usage") or vars(chunk).get("usage")
    return Chunk(choices, _counts(usage) if usage and _reported_counts(response) else None)


def _reported_counts(response: Any) -> Counts | None:
    reported = (_counts(usage) for chunk in reversed(response.chunks) if (usage := getattr(chunk, "usage", None)))
    return next((counts for counts in reported if counts.prompt_tokens or counts.completion_tokens), None)


def _counts(usage: Any) -> Counts:
    return msgspec.convert(usage, Counts, from_attributes=True)


def _failure(error: BaseException, interface: LlmInterface) -> RequestError:
    import aiohttp
    import httpx

    error = getattr(error, "original_exception", None) or error
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, aiohttp.ClientConnectorError):
            return unreachable(interface, cause if isinstance(cause, aiohttp.ClientSSLError) else None)
    if any(isinstance(cause, httpx.NetworkError | httpx.RemoteProtocolError | aiohttp.ClientError) for cause in causes):
        return ended_early()
    said = _provider_words(str(getattr(error, "message", error)))
    if said.startswith("Stream ended before"):
        return ended_early()
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return RequestError(f"litellm could not make the request: {said}", retry=False)
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", {})
    return refused(status, said, {name.lower(): value for name, value in headers.items()})


def _provider_words(message: str) -> str:
    """litellm puts the names of exceptions before them, and often leaves them as the `repr` of a JSON body."""
    said = _EXCEPTION_NAMES.sub("", message.partition("\nTraceback")[0]).strip()
    with suppress(ValueError, SyntaxError):
        return explanation(literal_eval(said) if said.startswith(("b'", 'b"')) else said.encode())
    return said
