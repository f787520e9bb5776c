"""Reading and writing the JSON bodies of requests and responses."""

import asyncio
from codecs import BOM_UTF8
from typing import TypeVar

from aiohttp import web
from msgspec import DecodeError, ValidationError, json

from studio.server.errors import HttpError, bad_request

T = TypeVar("T")

READ_SECONDS = 60.0


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=json.encode(value), status=status, content_type="application/json")


async def read_body(request: web.Request, shape: type[T]) -> T:
    """Decode the request's JSON as `shape`. Raises HttpError for a body that is too large, slow or wrong."""
    limit = request.client_max_size
    too_large = HttpError(413, "too_large", f"A request may hold at most {limit:,} bytes.")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(READ_SECONDS):
            data = await request.read()
        return json.decode(data.removeprefix(BOM_UTF8) or b"{}", type=shape)
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise HttpError(408, "too_slow", f"The request did not arrive within {READ_SECONDS:g} seconds.") from None
    except ValidationError as error:
        raise bad_request(f"The request does not fit this route: {error}.") from None
    except (DecodeError, UnicodeDecodeError, RecursionError, web.RequestPayloadError):
        raise bad_request("The request's body is not valid JSON in UTF-8, or is nested too deeply.") from None
