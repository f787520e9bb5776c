"""One request for embeddings: straight to a server that speaks OpenAI's format, or else through litellm."""

import asyncio
import math
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from studio.core.usage import Usage, estimate_tokens
from studio.models.failures import RequestError
from studio.models.metering import usage_of
from studio.models.options import check_interface, idle_timeout
from studio.models.token_counts import TokenCounts
from studio.project.definitions import LlmInterface

# Providers take at least this much in one request.
_BATCH_TEXTS = 64
_BATCH_CHARS = 30_000


class Embeddings(NamedTuple):
    """A vector for each text, in order, and what they cost."""

    vectors: list[list[float]]
    usage: Usage


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int | None = None


class _Counts(msgspec.Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None
    cost: Any = None


class _Reply(msgspec.Struct):
    data: list[_Item]
    usage: _Counts | None = None


def vector_space(interface: LlmInterface) -> str:
    """Give a digest of all that decides an interface's vectors. Those of two spaces cannot be compared."""
    params = {name: value for name, value in interface.params.items() if name not in ("timeout", "extra_headers")}
    return sha256(msgspec.json.encode([interface.model, interface.api_base, params], order="sorted")).hexdigest()[:16]


def in_batches(texts: dict[str, str]) -> Iterator[dict[str, str]]:
    """Split texts, by any key, into groups that each fit one request."""
    batch: dict[str, str] = {}
    characters = 0
    for key, text in texts.items():
        if batch and (len(batch) == _BATCH_TEXTS or characters + len(text) > _BATCH_CHARS):
            yield batch
            batch = {}
            characters = 0
        batch[key] = text
        characters += len(text)
    if batch:
        yield batch


async def request_embeddings(interface: LlmInterface, key: str | None, texts: list[str]) -> Embeddings:
    """Send one request. Raises RequestError."""
    from studio.models.transports import direct, litellm_chat

    if interface.model is None:
        raise RequestError("A scripted model gives no embeddings.", retry=False)
    check_interface(interface)
    send = direct.embed
    if interface.transport != "direct":
        await litellm_chat.ready()
        send = litellm_chat.embed
    params = {name: value for name, value in interface.params.items() if name != "timeout" and value is not None}
    seconds = idle_timeout(interface)
    try:
        async with asyncio.timeout(seconds):
            reply = await send(interface, key, params, texts)
    except TimeoutError:
        advice = "`timeout` in the interface's `params` sets how long to wait."
        raise RequestError(f"The model sent nothing for {seconds:g} s. {advice}", retry=True) from None
    return _read(interface, reply, texts)


def _read(interface: LlmInterface, sent: object, texts: list[str]) -> Embeddings:
    try:
        reply = msgspec.convert(sent, _Reply, from_attributes=True)
    except msgspec.ValidationError as error:
        raise _not_embeddings(str(error)) from None
    vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]
    if len(vectors) != len(texts):
        raise _not_embeddings(f"it has {len(vectors)} vectors for {len(texts)} texts")
    if not all(vector and len(vector) == len(vectors[0]) and math.isfinite(sum(vector)) for vector in vectors):
        raise _not_embeddings("its vectors are empty, differ in length or hold no numbers")
    reported = reply.usage or _Counts()
    counts = TokenCounts(prompt_tokens=reported.prompt_tokens or reported.total_tokens, completion_tokens=0)
    if interface.transport == "direct":  # litellm may write its own figure there
        counts.cost = reported.cost
    characters = sum(map(len, texts))
    usage = usage_of(interface, counts, received=0, finished=True, estimate_input=lambda: estimate_tokens(characters))
    return Embeddings(vectors, usage)


def _not_embeddings(reason: str) -> RequestError:
    return RequestError(
        f"The reply holds no usable embeddings: {reason}. Check that the model gives them.", retry=False
    )
