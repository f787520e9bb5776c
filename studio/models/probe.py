"""Trying out a connection: one short request to a model, or the list of a server's models."""

import asyncio
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from studio.core.messages import Message, ToolSchema
from studio.core.usage import format_duration
from studio.errors import StudioError
from studio.models.base import ModelRequest, StreamObserver
from studio.models.client import Models, load_transport
from studio.models.failures import RequestError
from studio.models.options import key_variable
from studio.project.definitions import Config, LlmInterface, Team, Thinking
from studio.secrets.keys import Secrets

_PROBE_SECONDS = 60
_LIST_SECONDS = 10
_LONGEST_LIST = 16 * 1024 * 1024  # bytes


class _ServedModel(msgspec.Struct):
    id: str


class _ModelList(msgspec.Struct):
    data: list[_ServedModel] | None  # null from an Ollama that has no model yet


async def probe(interface: LlmInterface, key: str | None, thinking: Thinking = "off", use_cache: bool = False) -> str:
    """Send one tiny request in the form that a run gives it. Without `key`, the environment or the keyring gives it."""
    if interface.model is None:
        return "A scripted model needs no connection."
    name = key_variable(interface).name or "the key field"
    secrets = Secrets(None)
    params = {"timeout": _PROBE_SECONDS, **interface.params}
    tried = replace(interface, name=interface.model, fallback=(), params=params)
    if key and key.strip():
        secrets.override(name, key)
        tried = replace(tried, api_key_env=name)
    tools = [ToolSchema("ping", "Not needed.", {"type": "object", "properties": {}})]
    messages = [Message.of("system", "This is a connection test."), Message.of("user", "Say OK.")]
    request = ModelRequest(tried.name, messages, tools, thinking=thinking, use_cache=use_cache)
    await load_transport(tried.transport)
    started = time.perf_counter()
    team = Team(Path(), Config({tried.name: tried}), {})
    await Models(team, secrets).complete(request, StreamObserver())
    return f"{interface.model} answered in {format_duration(time.perf_counter() - started)}."


async def list_models(api_base: str, key: str | None) -> list[str]:
    """Ask a server that speaks the OpenAI protocol for the names of its models. Raises StudioError."""
    body = await _get_model_list(api_base, key)
    try:
        listed = msgspec.json.decode(body, type=_ModelList | list[_ServedModel])
    except (ValueError, RecursionError):
        raise StudioError(
            "The server's reply is no list of models. Check the address, which often ends in /v1."
        ) from None
    models = listed if isinstance(listed, list) else listed.data or []
    return sorted({model.id for model in models}, key=str.casefold)


async def _get_model_list(api_base: str, key: str | None) -> bytearray:
    import aiohttp
    from yarl import URL

    from studio.models.transports.sessions import send

    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = bytearray()
    try:
        base = URL(api_base)
        url = base.with_path(base.path.rstrip("/") + "/models").with_query(base.query)
        async with asyncio.timeout(_LIST_SECONDS), await send("GET", url, headers=headers) as response:
            if response.status != 200:
                needs_key = response.status in (401, 403)
                advice = "Check the key." if needs_key else "Check the address, or type the model's name."
                raise StudioError(f"The server did not list its models (HTTP {response.status}). {advice}")
            async for data in response.content.iter_any():
                body += data
                if len(body) > _LONGEST_LIST:
                    raise StudioError("The server's reply is too long to be a list of models.")
    except RequestError as error:
        raise StudioError(str(error)) from None
    except TimeoutError:
        raise StudioError(f"The server did not list its models within {_LIST_SECONDS} s.") from None
    except aiohttp.ClientSSLError as error:
        raise StudioError(f"There is no secure connection to the server: {error}") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise StudioError(f"No server answers at {api_base}. Start it, or correct the address.") from None
    return body
