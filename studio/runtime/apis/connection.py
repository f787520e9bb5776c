"""Tests the connection to an API, without calling any of its operations."""

import asyncio

from msgspec.structs import replace

from studio.errors import StudioError
from studio.project.definitions import ApiInterface
from studio.project.uses import INPUT
from studio.runtime.apis.client import NoResponse, send
from studio.runtime.apis.endpoints import endpoint_of
from studio.runtime.apis.requests import ApiRequest
from studio.secrets.keys import Secrets

_REFUSALS = (401, 403)


async def check_connection(api: ApiInterface, secrets: Secrets, seconds: float = 20) -> str:
    """Send one HEAD request to the API's address, and say in a sentence what that showed.

    Raises StudioError if no server answers there. Any status will do, since many APIs serve nothing at their root.
    """
    # No caller is there to give an input.
    headers = {name: value for name, value in api.headers.items() if not INPUT.search(value)}
    server = api.description.server if api.description else None
    endpoint = await asyncio.to_thread(endpoint_of, replace(api, headers=headers), server, {}, secrets)
    host = endpoint.base.host
    try:
        async with asyncio.timeout(seconds):
            response = await send(endpoint, ApiRequest("HEAD"))
    except TimeoutError:
        raise StudioError(f"{host} did not answer in {seconds:g} s.") from None
    except NoResponse as error:
        raise StudioError(f"{host} gave no HTTP response: {error}.") from None
    except StudioError as error:
        raise StudioError(secrets.mask(str(error))) from None
    if response.status in _REFUSALS:
        return f"{host} answers, but with {response.status}. It may need a key in `headers`, or another one."
    if response.status >= 500:
        return f"{host} answers, but with the error {response.status}."
    return f"{host} answers. Only a real call shows whether it accepts the headers."
