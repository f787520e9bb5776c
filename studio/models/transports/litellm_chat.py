"""The transport for every provider that litellm knows."""

import asyncio
import os
from copy import deepcopy
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from studio.models.base import Outgoing, Receive
from studio.models.chunks import Chunk, ChunkChoice, Delta
from studio.models.failures import RequestError, ended_early, explanation, refused
from studio.models.options import has_own_login
from studio.models.token_counts import TokenCounts
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

if TYPE_CHECKING:
    import httpx

    from studio.models.transports.litellm_http import Traffic

# Without these, importing litellm fetches tables from the network and loads whatever .env it finds.
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_NO_KEY = "none"  # given no key, litellm would send the one in the environment to whatever `api_base` names
_LONGEST_REQUEST = 86_400  # the caller watches for silence, so litellm must not give up first
_EXCEPTION_NAMES = lazy_pattern(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)\b(?::| -)\s*)+")


@cache
def load() -> Any:
    """Import litellm without the network, and do its slow first-time work."""
    for name, value in _OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm
    import openai.resources.chat  # noqa: F401  # else imported by the first request, on the event loop

    from studio.models.transports import litellm_http

    litellm_http.install()
    litellm.suppress_debug_info = True  # or it prints advice on standard output
    litellm.token_counter(text="a")  # every request needs the tokenizer, which takes 0.2 s to load
    return litellm


async def ready() -> None:
    """Load litellm on a thread, unless it is loaded."""
    if not load.cache_info().currsize:
        await asyncio.to_thread(load)


async def stream(request: Outgoing, receive: Receive) -> None:
    """Send one request, and pass its chunks to `receive`. Raises RequestError."""
    from studio.models.transports.litellm_http import carrying

    with carrying(request.interface) as traffic:
        response = await _call(request, traffic)
        counts = None
        try:
            if traffic.reply:  # for Gemini, litellm sends the request only when the first chunk is asked for
                receive([])
            while (chunk := await _next_chunk(response, traffic, request.interface)) is not None:
                converted = _converted(chunk, response)
                counts = converted.usage or counts
                receive([converted])
        except BaseException:
            if counts := _reported_counts(response):
                receive([Chunk(usage=counts)])
            raise
        finally:
            await response.aclose()
    if counts and traffic.reply and (cost_fields := traffic.reply.cost_fields()):
        receive([Chunk(usage=msgspec.structs.replace(counts, **cost_fields))])
    if ending := traffic.unusual_ending():
        receive([ending])
    elif not _finished(response):
        raise ended_early()


async def build(request: Outgoing) -> "httpx.Request | None":
    """Give the HTTP request that `stream` would send, without sending it. None if litellm cannot be stopped there."""
    from studio.models.transports.litellm_http import RequestBuilt, can_carry, carrying

    if not can_carry():
        return None
    with carrying(request.interface, only_build=True) as traffic:
        try:
            response = await _call(request, traffic)
        except RequestBuilt as built:
            return built.request
    await response.aclose()
    return None


async def _call(request: Outgoing, traffic: "Traffic") -> Any:
    interface = request.interface
    messages = [message.json for message in request.messages]
    # litellm edits what it is given, so it gets a copy.
    fields = {**request.params, "messages": messages, "tools": request.tools or None}
    options = msgspec.json.decode(msgspec.json.encode(fields))
    if "reasoning_effort" in options and _has_free_name(interface):
        options.setdefault("allowed_openai_params", ["reasoning_effort"])
    options |= _connection_options(interface, request.key)
    try:
        return await load().acompletion(model=interface.model, **options)
    except Exception as error:
        raise traffic.failure or _request_error(error, interface) from None


async def embed(interface: LlmInterface, key: str | None, params: dict[str, Any], texts: list[str]) -> object:
    """Ask for the embeddings of the texts, and give the reply in OpenAI's layout. Raises RequestError."""
    from studio.models.transports.litellm_http import carrying

    options = deepcopy(params) | _connection_options(interface, key)
    with carrying(interface) as traffic:
        try:
            return await load().aembedding(model=interface.model, input=texts, **options)
        except Exception as error:
            raise traffic.failure or _request_error(error, interface) from None


def _connection_options(interface: LlmInterface, key: str | None) -> dict[str, Any]:
    """Give litellm the address and the key, and leave retries and time limits to the caller."""
    options: dict[str, Any] = {"num_retries": 0, "max_retries": 0, "timeout": _LONGEST_REQUEST}
    if interface.api_base:
        options["api_base"] = interface.api_base
    if key or (interface.api_base and not has_own_login(interface)):
        options["api_key"] = key or _NO_KEY
    return options


def _has_free_name(interface: LlmInterface) -> bool:
    """Whether the user named the model, so that litellm cannot tell from the name whether it reasons."""
    model = interface.model or ""
    return model.startswith("azure/") or (model.startswith("openai/") and interface.api_base is not None)


async def _next_chunk(response: Any, traffic: "Traffic", interface: LlmInterface) -> Any:
    try:
        return await anext(response, None)
    except Exception as error:
        if traffic.failure is None and traffic.unusual_ending():
            return None  # that ending says it better
        raise traffic.failure or _request_error(error, interface) from None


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
    """Translate an exception that litellm raised by itself, or for an error inside a stream."""
    error = getattr(error, "original_exception", None) or error
    if any(isinstance(cause, ImportError) for cause in _causes(error)):
        return RequestError(_what_to_install(error, interface), retry=False)
    message = _bare_message(error)
    # litellm turns this one into a plain HTTP 500 and drops its cause, so only its text tells it from a server's.
    if message.startswith("Stream ended before"):
        return ended_early()
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return RequestError(f"litellm could not make the request: {explanation(message.encode())}", retry=False)
    return refused(status, message.encode(), {})


def _what_to_install(error: BaseException, interface: LlmInterface) -> str:
    if (interface.model or "").startswith("vertex_ai"):
        return "Vertex AI needs Google's login package. Run `pip install google-auth` in Studio's environment."
    return f"This provider needs a package that is not installed: {_bare_message(error)}"


def _causes(error: BaseException) -> list[BaseException]:
    """List the error, then each one that led to it."""
    causes = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    return causes


def _bare_message(error: BaseException) -> str:
    """Give an error's text, without the exception names and the traceback that litellm adds."""
    message = str(getattr(error, "message", error)).partition("\nTraceback")[0]
    return _EXCEPTION_NAMES.sub("", message).strip()
