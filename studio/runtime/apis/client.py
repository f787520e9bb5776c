"""Sends a request to an API, exactly once, and reads the response."""

from typing import Any

import aiohttp
from msgspec import DecodeError, Struct, json
from multidict import CIMultiDict
from yarl import URL

from studio.errors import StudioError
from studio.models.transports.sessions import is_same_server, unpooled_session
from studio.project.openapi.signatures import body_kind
from studio.runtime.apis.endpoints import Endpoint
from studio.runtime.apis.requests import ApiRequest
from studio.util.network import CERTIFICATE_ADVICE, proxy_for, tls_context

MAX_RESPONSE_BYTES = 10_000_000  # after any decompression
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_DEFAULT_HEADERS = {"Accept": "application/json, */*;q=0.8", "User-Agent": "subagent-studio"}


class NotSent(StudioError):
    """No connection was made, so the API has not seen the request."""


class NoResponse(StudioError):
    """The connection broke after the request may have arrived."""


class ApiResponse(Struct, frozen=True):
    """What an API answered."""

    status: int
    media_type: str
    charset: str | None
    location: str | None
    content: bytes | None  # None if it is longer than MAX_RESPONSE_BYTES

    def value(self) -> Any:
        """Give the content as a JSON value or as text. Of any other, and of none, give a description."""
        if not self.content:
            return {"status": self.status} | ({"location": self.location} if self.location else {})
        try:
            text = self.content.decode(self.charset or "utf-8-sig")
        except (UnicodeError, LookupError):
            is_text = self.media_type.startswith("text/") or body_kind(self.media_type) == "json"
            text = self.content.decode(errors="replace") if is_text else "\0"
        if "\0" in text:
            return {"status": self.status, "content_type": self.media_type, "bytes": len(self.content)}
        try:
            return json.decode(text) if body_kind(self.media_type) == "json" else text
        except (DecodeError, RecursionError):
            return text


async def send(endpoint: Endpoint, request: ApiRequest) -> ApiResponse:
    """Send the request. Only a GET follows redirects, and only within the host. Raises NotSent or NoResponse."""
    headers = CIMultiDict(_DEFAULT_HEADERS)
    headers.update(request.headers)
    headers.update(endpoint.headers)
    url = endpoint.url_of(request)
    response = await _exchange(request, url, headers)
    for _ in range(MAX_REDIRECTS if request.method == "GET" else 0):
        target = _redirect_within_host(url, response)
        if target is None:
            break
        url = target
        response = await _exchange(request, url, headers)
    return response


def _redirect_within_host(url: URL, response: ApiResponse) -> URL | None:
    """Give the address to which a response redirects, if the keys in the headers may go there."""
    if response.status not in _REDIRECTS or not response.location:
        return None
    try:
        target = url.join(URL(response.location))
    except ValueError:
        return None
    return target if is_same_server(url, target) else None


async def _exchange(request: ApiRequest, url: URL, headers: CIMultiDict[str]) -> ApiResponse:
    # A server may close an idle connection just as a request sets out on it, and nobody could tell whether it arrived.
    session = await unpooled_session()
    proxy = proxy_for(str(url))
    is_secure = url.scheme == "https" or (proxy or "").startswith("https:")
    try:
        async with session.request(
            request.method,
            url,
            headers=headers,
            data=request.body,
            skip_auto_headers=("Content-Type",),
            allow_redirects=False,
            proxy=proxy,
            ssl=tls_context() if is_secure else True,
            middlewares=(_send_once,),
        ) as response:
            location = response.headers.get("Location")
            content = await _read(response)
            return ApiResponse(response.status, response.content_type, response.charset, location, content)
    except (aiohttp.ClientHttpProxyError, aiohttp.ConnectionTimeoutError) as error:
        raise NotSent(f"No connection to {url.host} was made: {_reason(error)}") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise NotSent(f"No secure connection to {url.host}: {error.certificate_error}. {CERTIFICATE_ADVICE}") from None
    except (aiohttp.ClientConnectorError, ValueError) as error:
        raise NotSent(f"No connection to {url.host} was made: {error}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise NoResponse(_reason(error)) from None


async def _send_once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Keep aiohttp from sending a GET, PUT or DELETE again when the connection closes with no reply."""
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise NoResponse(_reason(error)) from None


async def _read(response: aiohttp.ClientResponse) -> bytes | None:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            return None
    return bytes(content)


def _reason(error: Exception) -> str:
    """Describe an error without its address, whose query may hold a key."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}"
    return "it timed out" if isinstance(error, TimeoutError) else type(error).__name__
