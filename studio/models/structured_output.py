"""Asking a provider to enforce the schema of an answer."""

from copy import deepcopy
from typing import Any

from studio.models.base import ModelRequest
from studio.models.prices import model_facts
from studio.project.definitions import LlmInterface

# The others refuse a schema beside tools, or apply it to every reply, so that no tool can be called.
_TAKE_TOOLS_TOO = ("anthropic", "openai", "azure")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
# What OpenAI's strict mode is known to take.
_STRICT_KEYWORDS = frozenset(
    "type title description properties required additionalProperties items enum const anyOf $defs $ref"  # noqa: SIM905
    " minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems pattern".split()
)


def response_format(interface: LlmInterface, request: ModelRequest) -> dict[str, Any] | None:
    """Give the param that asks for the request's `output_schema`, or None where the prompt alone has to do."""
    schema = request.output_schema
    if schema is None or schema.get("type") != "object":
        return None
    is_own_server = interface.transport == "direct" or (interface.model or "").startswith("ollama")
    facts = None if is_own_server else model_facts(interface.model or "")
    if not is_own_server and not (facts and facts.structured_output):
        return None
    if request.tools and not (facts and facts.provider in _TAKE_TOOLS_TOO):
        return None
    parts = _subschemas(schema)
    objects = [part for part in parts if _is_object(part)]
    if not all(_lists_its_keys(part) for part in objects):
        return None  # providers close every object, and such a one would then have to stay empty
    is_strict = all(part.keys() <= _STRICT_KEYWORDS and part.keys() & {"type", "anyOf", "$ref"} for part in parts)
    is_strict = is_strict and all(set(part.get("required", ())) == part["properties"].keys() for part in objects)
    sent = _closed(schema) if is_strict else schema
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": sent, "strict": is_strict}}


def _subschemas(schema: Any) -> list[dict[str, Any]]:
    """List a schema and all those inside it."""
    if not isinstance(schema, dict):
        return []
    children = [schema.get("items")]
    for keyword in _SCHEMA_LISTS:
        children += schema.get(keyword) or ()
    for keyword in _SCHEMA_MAPS:
        children += (schema.get(keyword) or {}).values()
    return [schema, *(part for child in children for part in _subschemas(child))]


def _is_object(schema: dict[str, Any]) -> bool:
    kind = schema.get("type")
    return "properties" in schema or kind == "object" or (isinstance(kind, list) and "object" in kind)


def _lists_its_keys(schema: dict[str, Any]) -> bool:
    properties: dict[str, Any] | None = schema.get("properties")
    if not properties or schema.get("additionalProperties", False) is not False or "patternProperties" in schema:
        return False
    return set(schema.get("required", ())) <= properties.keys()


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Copy a schema, and forbid keys that its objects do not list."""
    closed = deepcopy(schema)
    for part in _subschemas(closed):
        if _is_object(part):
            part["additionalProperties"] = False
    return closed
