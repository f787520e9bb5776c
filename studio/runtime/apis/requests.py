"""Builds the HTTP request for a call. No argument can reach beyond its own place in it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct, json
from msgspec.structs import replace

from studio.agents.arguments import ArgumentError
from studio.project.openapi.operations import Operation
from studio.project.openapi.signatures import PLACEHOLDER, ApiParameter, Body, Location, Signature
from studio.runtime.apis.styles import Pair, as_one_text, as_pairs, escape, text_of
from studio.util.lazy import lazy_pattern
from studio.util.spelling import fold

_HEADER_VALUE = lazy_pattern(r"[\t -~]*")
_MAX_DECODINGS = 3  # each proxy on the way may decode a path once more
# Many web frameworks take a field of this name for the request's method.
_METHOD_OVERRIDE = "_method"


class ApiRequest(Struct, frozen=True):
    """A request, without the address and the headers of its interface."""

    method: str
    path: str = ""  # percent-encoded, as the query is
    query: str = ""
    headers: dict[str, str] = {}
    body: bytes | None = None


class RequestBuilder:
    """Builds the requests of one operation."""

    def __init__(self, operation: Operation, signature: Signature, protected: Collection[str]) -> None:
        """`protected` are names that only the author or the caller may set, such as those of inputs."""
        self._operation = operation
        self._signature = signature
        named = [parameter.name for parameter in operation.signature.parameters]
        self._protected = {fold(name) for name in protected}
        self._taken = self._protected | {fold(name) for name in named}

    def build(self, arguments: Mapping[str, Any]) -> ApiRequest:
        """Build the request. Raises ArgumentError for an argument that would leave its place."""
        # Some files tell operations apart by a query or a fragment in the path.
        template, _, fixed_query = self._operation.path.partition("#")[0].partition("?")
        query = [quote(fixed_query, safe="=&%")] if fixed_query else []
        try:
            query += _joined(self._pairs("query", arguments))
            headers = self._headers(arguments)
            body = None
            if self._signature.body and (written := self._body(self._signature.body, arguments)):
                headers["Content-Type"], body = written
            return ApiRequest(self._operation.method, self._path(template, arguments), "&".join(query), headers, body)
        except UnicodeEncodeError:
            raise ArgumentError("an argument holds a broken character") from None

    def _given(self, location: Location, arguments: Mapping[str, Any]) -> Iterator[tuple[ApiParameter, Any]]:
        """Give the parameters of one location that have a value. Only a body can carry null."""
        for parameter in self._signature.parameters:
            if parameter.location == location and parameter.argument in arguments:
                value = arguments[parameter.argument]
                if value is not None or location in ("path", "body"):
                    yield parameter, value

    def _path(self, template: str, arguments: Mapping[str, Any]) -> str:
        texts = {parameter.name: _path_text(parameter, value) for parameter, value in self._given("path", arguments)}
        segments = []
        for written in template.split("/"):
            parts = PLACEHOLDER.split(written)  # every second one is a parameter's name
            # A bound parameter is still absent while the model's arguments are checked.
            segment = "".join(
                texts.get(part, "_") if index % 2 else quote(part, safe="%:@!$&'()*+,;=")
                for index, part in enumerate(parts)
            )
            if len(parts) > 1 and segment in (".", ".."):
                raise ArgumentError(f"its arguments would make “{segment}” a part of the path")
            segments.append(segment)
        return "/".join(segments)

    def _pairs(self, location: Location, arguments: Mapping[str, Any]) -> list[Pair]:
        pairs = []
        for parameter, value in self._given(location, arguments):
            pairs += self._pairs_of(parameter, value)
        return pairs

    def _pairs_of(self, parameter: ApiParameter, value: Any) -> list[Pair]:
        """Write one parameter as fields. An exploded object makes its keys fields, which must be nobody else's."""
        pairs = as_pairs(parameter, value)
        own = escape(parameter.name)
        if parameter.style != "deepObject":
            _refuse_any([unquote(pair.name) for pair in pairs if pair.name != own], self._taken)
        return pairs

    def _headers(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        headers = {}
        for parameter, value in self._given("header", arguments):
            headers[parameter.name] = as_one_text(parameter, value, str)
            if not _HEADER_VALUE.fullmatch(headers[parameter.name]):
                raise ArgumentError(f"“{parameter.argument}” goes into a header, so it must be one line of ASCII text")
        if cookies := self._pairs("cookie", arguments):
            headers["Cookie"] = "; ".join(_joined(cookies))
        return headers

    def _body(self, body: Body, arguments: Mapping[str, Any]) -> tuple[str, bytes] | None:
        """Give the body's media type and content. None when it is optional and nothing goes into it."""
        fields = list(self._given("body", arguments))
        known = {parameter.argument for parameter in self._signature.parameters}
        unnamed = {name: value for name, value in arguments.items() if name not in known}
        if not (fields or unnamed or body.required):
            return None
        _refuse_any(unnamed, self._taken)
        if fields and not fields[0][0].name:  # one argument is the whole body
            _, whole = fields.pop()
            if body.kind == "text":
                return body.media_type, text_of(whole).encode()
            for item in whole if isinstance(whole, list) else [whole]:
                _refuse_any(item if isinstance(item, dict) else (), self._protected)
            if body.kind == "json":
                return body.media_type, json.encode(whole)
            unnamed = whole or {}
        fields += [(ApiParameter(name, "body", {}), value) for name, value in unnamed.items()]
        if body.kind == "json":
            return body.media_type, json.encode({parameter.name: value for parameter, value in fields})
        if body.kind == "multipart":
            return _multipart(fields)
        pairs = []
        for parameter, value in fields:
            pairs += self._pairs_of(parameter, value)
        return body.media_type, "&".join(_joined(pairs)).encode()


def _joined(pairs: list[Pair]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs]


def _refuse_any(fields: Collection[str], taken: Collection[str]) -> None:
    """Raise ArgumentError for a field that a server could take for one of the folded names in `taken`."""
    for name in fields:
        stem = name.lstrip("[").partition("[")[0].rstrip("]").strip()  # `customer[id]` sets `customer`
        if fold(name) in taken or fold(stem) in taken or stem == _METHOD_OVERRIDE:
            raise ArgumentError(f"“{name[:80]}” cannot be set from inside another argument")


def _path_text(parameter: ApiParameter, value: Any) -> str:
    """Write a path parameter.

    Encoding is not enough, because many servers decode a path before they route it: `7%2Frefund` would reach
    `/orders/7/refund`. So whatever could then leave the segment is refused.
    """
    text = as_one_text(parameter, value, escape)
    decoded = as_one_text(replace(parameter, style="simple"), value, str)
    for _ in range(_MAX_DECODINGS):
        decoded = unquote(decoded)
    segments = re.split(r"[/\\]", decoded)
    if len(segments) > 1 and not parameter.allows_slash:
        raise ArgumentError(f"“{parameter.argument}” is one part of a path, so it cannot hold a slash")
    # Some servers drop what follows a `;` in a segment.
    if any(segment.partition(";")[0].strip() in ("", ".", "..") for segment in segments) or "\0" in decoded:
        raise ArgumentError(f"“{parameter.argument}” is a part of a path, so it cannot be empty, “.” or “..”")
    return text


def _multipart(fields: list[tuple[ApiParameter, Any]]) -> tuple[str, bytes]:
    """Write a `multipart/form-data` body. The value of a file's field is the file's text, never a path to read."""
    boundary = os.urandom(16).hex()  # which no value can hold, since nobody knows it
    parts = []
    for parameter, value in fields:
        name = quote(parameter.name, safe="[] ")
        is_file = "binary" in (parameter.schema.get("format"), parameter.schema.get("items", {}).get("format"))
        media_type = parameter.media_type if re.fullmatch(r"[\w.+-]+/[\w.+-]+", parameter.media_type) else ""
        is_one_part = not isinstance(value, list) or media_type.endswith("json")
        for item in [value] if is_one_part else value:
            head = f'Content-Disposition: form-data; name="{name}"'
            if is_file:
                head += f'; filename="{name}"\r\nContent-Type: {media_type or "application/octet-stream"}'
            elif media_type or isinstance(item, dict | list):
                head += f"\r\nContent-Type: {media_type or 'application/json'}"
            parts.append(f"--{boundary}\r\n{head}\r\n\r\n{text_of(item)}\r\n")
    return f"multipart/form-data; boundary={boundary}", f"{''.join(parts)}--{boundary}--\r\n".encode()
