"""How a route is declared. The router and `/openapi.json` are both made from these declarations."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct, ValidationError, convert

from studio.server.errors import bad_request
from studio.util.lazy import lazy_pattern

Query = TypeVar("Query", bound=Struct)

_TRACEPARENT = lazy_pattern(
    r"(?P<version>[0-9a-f]{2})-(?P<known>(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?P<more>-.*)?"
)


@dataclass(frozen=True)
class Route:
    """One method on one path, with the types of what it takes and gives.

        Route("GET", "/api/v1/chats", self._chats, "List a user's chats", query=ChatsQuery, returns=ChatPage)

    A type is any that msgspec knows, such as a Struct or a TypedDict. Its docstring appears in `/openapi.json`.
    """

    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str  # as aiohttp writes it
    handler: Handler
    summary: str
    _: KW_ONLY
    body: object = None  # the type that the handler gives to `read_body`
    query: type[Struct] | None = None  # the type that it gives to `read_query`
    headers: Mapping[str, str] = field(default_factory=dict)  # the optional ones that it reads, each with what it does
    # A route that has none of the next three answers 204.
    returns: object = None  # the type of its JSON
    streams: object = None  # the type of each of its server-sent events, or a tuple of such types
    media_type: str | None = None  # of a response that is neither
    needs_token: bool = True
    uses_history: bool = True  # so it is refused during an outage

    @property
    def definition(self) -> web.RouteDef:
        if self.method == "GET":
            return web.get(self.path, self.handler)  # which answers HEAD too
        return web.route(self.method, self.path, self.handler)


def read_query(request: web.Request, shape: type[Query]) -> Query:
    """Read the parameters after the `?` as `shape`. Raises HttpError for one that is wrong or is given twice."""
    parameters = dict(request.query)
    if len(parameters) < len(request.query):
        raise bad_request("The URL gives a parameter twice.")
    try:
        return convert(parameters, shape, strict=False)
    except ValidationError as error:
        raise bad_request(f"The URL's parameters do not fit this route: {error}.") from None


def traceparent_of(request: web.Request) -> str | None:
    """Give the request's W3C `traceparent` header, in the form of version 00. One that is malformed is ignored."""
    match = _TRACEPARENT.fullmatch(request.headers.get("traceparent", "").strip())
    if match is None or match["version"] == "ff" or (match["version"] == "00" and match["more"]):
        return None
    return f"00-{match['known']}"
