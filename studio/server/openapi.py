"""The OpenAPI 3.1 document of the HTTP API, made from the routes and their types."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from msgspec import json

from studio.server.errors import ErrorJson
from studio.server.routes import Route
from studio.util.lazy import lazy_pattern

Json = dict[str, Any]

_COMPONENTS = "#/components/schemas/"
_PATH_PARAMETER = lazy_pattern(r"\{(\w+)[^}]*\}")  # aiohttp allows a pattern after the name
_NAME = lazy_pattern(rf'(?<="{_COMPONENTS})[^"]+')
_STREAM = "Server-sent events. The schema is that of each `data:` line."


def openapi_document(routes: Sequence[Route]) -> Json:
    schemas = _Schemas(routes)
    paths: dict[str, Json] = {}
    for route in routes:
        path = _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Subagent Studio", "version": version("subagent-studio")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "`STUDIO_TOKEN`"}},
        },
    }


class _Schemas:
    """The JSON Schemas of all types that the routes name, with the named ones as shared components."""

    def __init__(self, routes: Sequence[Route]) -> None:
        types: list[Any] = [ErrorJson]
        for route in routes:
            types += [shape for shape in (route.body, route.returns, *_event_types(route)) if shape is not None]
        schemas, components = json.schema_components(types, ref_template=_COMPONENTS + "{name}")
        names = _public_names(list(components))
        renamed = _NAME.sub(lambda match: names[match[0]], json.encode([schemas, components]).decode())
        schemas, components = json.decode(renamed)
        self.of: dict[object, Json] = dict(zip(types, schemas, strict=True))
        self.components = {names[name]: schema | {"title": names[name]} for name, schema in components.items()}


def _public_names(names: list[str]) -> dict[str, str]:
    """Name the classes of a generated client: `_TurnBody` becomes `TurnBody`, and `ChatJson` becomes `Chat`."""
    short = [name.lstrip("_").removesuffix("Json") for name in names]
    return {name: wanted if short.count(wanted) == 1 else name for name, wanted in zip(names, short, strict=True)}


def _operation(route: Route, schemas: _Schemas) -> Json:
    error = {"description": "The request was refused, or failed.", "content": _as_json(schemas.of[ErrorJson])}
    operation: Json = {
        "operationId": "_".join(re.findall(r"\w+", route.summary.lower().replace("'", ""))),
        "summary": route.summary,
        "parameters": _parameters(route),
        "responses": _success(route, schemas) | {"default": error},
    }
    if route.body is not None:
        operation["requestBody"] = {"content": _as_json(schemas.of[route.body])}
    if not route.needs_token:
        operation["security"] = []
    return operation


def _success(route: Route, schemas: _Schemas) -> Json:
    content: Json = {}
    if route.returns is not None:
        content |= _as_json(schemas.of[route.returns])
    if route.streams is not None:
        events = [schemas.of[shape] for shape in _event_types(route)]
        schema = events[0] if len(events) == 1 else {"anyOf": events}
        content["text/event-stream"] = {"schema": schema | {"description": _STREAM}}
    if route.media_type:
        content[route.media_type] = {}
    if not content:
        return {"204": {"description": "Done."}}
    return {"200": {"description": "Done.", "content": content}}


def _event_types(route: Route) -> tuple[object, ...]:
    return route.streams if isinstance(route.streams, tuple) else (route.streams,)


def _parameters(route: Route) -> list[Json]:
    text = {"type": "string"}
    parameters: list[Json] = []
    for name in _PATH_PARAMETER.findall(route.path):
        parameters.append({"name": name, "in": "path", "required": True, "schema": text})
    if route.query:
        query = json.schema(route.query)["$defs"][route.query.__name__]
        for name, schema in query["properties"].items():
            parameters.append({"name": name, "in": "query", "required": name in query["required"], "schema": schema})
    for name, description in route.headers.items():
        parameters.append({"name": name, "in": "header", "description": description, "schema": text})
    return parameters


def _as_json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
