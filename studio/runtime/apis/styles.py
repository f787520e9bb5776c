"""Writes a value as text, by the `style` and `explode` of its OpenAPI parameter.

For a parameter `id` with the value `[3, 4]`:

    style            exploded       not exploded
    simple           3,4            3,4
    label            .3.4           .3,4
    matrix           ;id=3;id=4     ;id=3,4
    form             id=3&id=4      id=3,4
    pipeDelimited    id=3&id=4      id=3|4
    deepObject       id[0]=3&id[1]=4
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import json

from studio.project.openapi.signatures import ApiParameter, body_kind

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


class Pair(NamedTuple):
    """A field of a query, a form or a cookie. Both parts are percent-encoded."""

    name: str
    value: str


def escape(text: str) -> str:
    """Percent-encode every character that means something in an address."""
    return quote(text, safe="")


def text_of(value: Any) -> str:
    """Write a single value as JSON does, but text without quotes and null as nothing."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:  # a model's `7.0` for an integer
        value = int(value)
    return "" if value is None else json.encode(value).decode()


def as_one_text(parameter: ApiParameter, value: Any, encode: Callable[[str], str]) -> str:
    """Write a value for a path or a header. `encode` is applied to each name and item."""
    value = _by_media_type(parameter, value)
    items = _items(value, parameter.explode, encode)
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(items)
    if parameter.style != "matrix":
        return ",".join(items)
    name = encode(parameter.name)
    if not parameter.explode:
        return f";{name}={','.join(items)}"
    return "".join(f";{item}" if isinstance(value, dict) else f";{name}={item}" for item in items)


def as_pairs(parameter: ApiParameter, value: Any) -> list[Pair]:
    """Write a value as the fields of a query, a form or a cookie."""
    value = _by_media_type(parameter, value)
    name = escape(parameter.name)
    if parameter.style == "deepObject":
        return list(_nested(parameter.name, value))
    if parameter.explode and isinstance(value, list):
        return [Pair(name, escape(text_of(item))) for item in value]
    if parameter.explode and isinstance(value, dict):
        return [Pair(escape(key), escape(text_of(item))) for key, item in value.items()]
    delimiter = _DELIMITERS.get(parameter.style, ",")
    return [Pair(name, delimiter.join(_items(value, False, escape)))]


def _by_media_type(parameter: ApiParameter, value: Any) -> Any:
    """Turn the value into one text, if its parameter has a media type in place of a style."""
    if not parameter.media_type:
        return value
    return json.encode(value).decode() if body_kind(parameter.media_type) == "json" else text_of(value)


def _items(value: Any, explode: bool, encode: Callable[[str], str]) -> list[str]:
    if isinstance(value, dict):
        separator = "=" if explode else ","
        return [encode(key) + separator + encode(text_of(item)) for key, item in value.items()]
    return [encode(text_of(item)) for item in (value if isinstance(value, list) else [value])]


def _nested(name: str, value: Any) -> Iterator[Pair]:
    """Write `{a: [1]}` as `name[a][0]=1`. OpenAPI defines only the first level; servers that take more read this."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{name}[{key}]", item)
    else:
        yield Pair(escape(name), escape(text_of(value)))
