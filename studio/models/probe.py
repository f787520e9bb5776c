"""Trying out a model's connection."""

import time
from pathlib import Path

from msgspec.structs import replace

from studio.core.messages import Message, ToolSchema
from studio.core.usage import format_duration
from studio.models.base import ModelRequest, StreamObserver
from studio.models.client import Models, load_transport
from studio.models.options import key_variable
from studio.project.definitions import Config, LlmInterface, Team
from studio.secrets.keys import Secrets

_PROBE_SECONDS = 60


async def probe(interface: LlmInterface, key: str | None) -> str:
    """Send one tiny request with a tool in it. Without `key`, the environment or the keyring gives it."""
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
    request = ModelRequest(tried.name, [Message.of("user", "Say OK.")], tools, use_cache=False)
    await load_transport(tried.transport)
    started = time.perf_counter()
    team = Team(Path(), Config({tried.name: tried}), {})
    await Models(team, secrets).complete(request, StreamObserver())
    return f"{interface.model} answered in {format_duration(time.perf_counter() - started)}."
