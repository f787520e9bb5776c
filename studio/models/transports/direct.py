"""The transport for an endpoint that speaks the OpenAI chat format itself. It needs no litellm."""

from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from yarl import URL

from studio.models.base import Outgoing, Receive
from studio.models.failures import RequestError
from studio.models.formats.chat_completions import CHAT_COMPLETIONS
from studio.models.transports.http import post, post_for_json
from studio.project.definitions import LlmInterface

_EMBEDDINGS = "/embeddings"
_json_of = attrgetter("json")


async def stream(request: Outgoing, receive: Receive) -> None:
    """Send one request, and pass its chunks to `receive`. Raises RequestError."""
    interface = request.interface
    messages = list(map(_json_of, request.messages))
    headers, body = _headers_and_body(interface, request.key, {**request.params, "messages": messages})
    if request.tools:
        body["tools"] = request.tools
    url = _endpoint(interface.api_base or "", CHAT_COMPLETIONS.path)
    headers = {"Accept": "text/event-stream", **headers}
    await post(interface, url, headers, msgspec.json.encode(body), CHAT_COMPLETIONS.reader(), receive)


async def embed(interface: LlmInterface, key: str | None, params: dict[str, Any], texts: list[str]) -> object:
    """Ask for the embeddings of the texts, and give the reply. Raises RequestError."""
    headers, body = _headers_and_body(interface, key, {**params, "input": texts})
    url = _endpoint(interface.api_base or "", _EMBEDDINGS)
    return await post_for_json(interface, url, headers, msgspec.json.encode(body))


def _headers_and_body(
    interface: LlmInterface, key: str | None, fields: dict[str, Any]
) -> tuple[dict[str, str], dict[str, Any]]:
    body = {"model": (interface.model or "").removeprefix("openai/"), **fields}
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    # The same two params as in litellm, so that an interface means the same on every transport.
    for name, value in (body.pop("extra_headers", None) or {}).items():
        headers[str(name)] = str(value)
    body |= body.pop("extra_body", None) or {}
    return headers, body


@cache
def _endpoint(api_base: str, route: str) -> URL:
    try:
        base = URL(api_base)
    except ValueError as error:
        raise RequestError(f"The request cannot be made: {error}", retry=False) from None
    path = base.path.rstrip("/").removesuffix(route) + route
    return base.with_path(path).with_query(base.query)
