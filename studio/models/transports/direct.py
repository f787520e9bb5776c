"""The transport for an endpoint that speaks the OpenAI chat format itself. It needs no litellm."""

from functools import cache

import msgspec
from yarl import URL

from studio.models.base import Outgoing, Receive
from studio.models.failures import RequestError
from studio.models.formats.chat_completions import CHAT_COMPLETIONS
from studio.models.transports.http import post


async def stream(request: Outgoing, receive: Receive) -> None:
    """Send one request, and pass its chunks to `receive`. Raises RequestError."""
    interface = request.interface
    messages = [message.json for message in request.messages]
    body = {"model": (interface.model or "").removeprefix("openai/"), **request.params, "messages": messages}
    headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
    if request.key:
        headers["Authorization"] = f"Bearer {request.key}"
    # The same two params as in litellm, so that an interface means the same on every transport.
    for name, value in (body.pop("extra_headers", None) or {}).items():
        headers[str(name)] = str(value)
    body |= body.pop("extra_body", None) or {}
    if request.tools:
        body["tools"] = request.tools
    url = _endpoint(interface.api_base or "")
    await post(interface, url, headers, msgspec.json.encode(body), CHAT_COMPLETIONS.reader(), receive)


@cache
def _endpoint(api_base: str) -> URL:
    try:
        base = URL(api_base)
    except ValueError as error:
        raise RequestError(f"The request cannot be made: {error}", retry=False) from None
    path = base.path.rstrip("/").removesuffix(CHAT_COMPLETIONS.path) + CHAT_COMPLETIONS.path
    return base.with_path(path).with_query(base.query)
