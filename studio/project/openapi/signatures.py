"""The arguments of an operation's tool, and where in the request each one goes.

A tool has one flat list of arguments, so that an input or a `bind` can fill any of them:

    PUT /orders/{id}?dry=true   with the body {id, note}      id, dry, body_id, note
    POST /tags                  with a list as its body       body
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from studio.errors import StudioError
from studio.project.openapi.document import Document, as_list, as_object, as_text
from studio.project.openapi.schemas import Schema, request_schema, types_of
from studio.util.lazy import lazy_pattern

Location = Literal["path", "query", "header", "cookie", "body"]
BodyKind = Literal["json", "form", "multipart", "text"]

PLACEHOLDER = lazy_pattern(r"\{([^{}]+)\}")  # in a path
_LOCATIONS: tuple[Location, ...] = get_args(Location)  # of two parameters with one name, the first keeps it
_BODY_KINDS: tuple[BodyKind, ...] = get_args(BodyKind)  # the first that an operation takes is sent
# No model sets these: they carry credentials, frame the request, or turn it into another one.
_RESERVED_HEADER = lazy_pattern(
    r"(?i)accept(-encoding)?|content-(type|length|encoding)|(proxy-)?authorization|cookie|host|connection|te|upgrade"
    r"|expect|transfer-encoding|forwarded|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)
_HEADER_NAME = lazy_pattern(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_UNUSUAL = lazy_pattern(r"[^A-Za-z0-9_.-]+")  # some providers refuse these in an argument's name
_LONGEST_NAME = 54  # leaves room for a location and a number within 64 characters


class ApiParameter(Struct, frozen=True):
    """One value of a request."""

    name: str  # in the request; empty for a whole body
    location: Location
    schema: Schema
    required: bool = False
    style: str = "form"
    explode: bool = True
    media_type: str = ""  # set where the value is written as that type, and not by its style
    allows_slash: bool = False  # in a path
    argument: str = ""  # its name for the model, for `bind` and for guards

    @property
    def plain_argument(self) -> str:
        """The name of its argument, unless another parameter has taken that."""
        words = filter(None, _UNUSUAL.split(self.name))
        return "_".join(words)[:_LONGEST_NAME] or self.location


class Body(Struct, frozen=True):
    """How a request's body is written."""

    kind: BodyKind
    media_type: str
    required: bool
    further: Schema | bool = False  # what properties take that the file does not name


class Signature(Struct, frozen=True):
    """All that a call of one operation can be given."""

    parameters: tuple[ApiParameter, ...]
    body: Body | None

    def schema(self) -> Schema:
        """Give the JSON Schema of the tool's arguments."""
        return {
            "type": "object",
            "properties": {parameter.argument: parameter.schema for parameter in self.parameters},
            "required": [parameter.argument for parameter in self.parameters if parameter.required],
            "additionalProperties": self.body.further if self.body else False,
        }

    def with_namesakes(self, bindings: Mapping[str, str]) -> dict[str, str]:
        """Extend bindings to the parameters that share a bound one's name, so that `id` fills `body_id` too."""
        extended = dict(bindings)
        for parameter in self.parameters:
            if parameter.plain_argument in bindings:
                extended.setdefault(parameter.argument, bindings[parameter.plain_argument])
        return extended

    def without(self, headers: Collection[str], query: Collection[str]) -> "Signature":
        """Leave out the headers and query parameters that the interface sets itself."""
        header_names = {name.lower() for name in headers}

        def is_set(parameter: ApiParameter) -> bool:
            if parameter.location == "header":
                return parameter.name.lower() in header_names
            if parameter.location == "cookie":
                return "cookie" in header_names
            return parameter.location == "query" and parameter.name in query

        return replace(self, parameters=tuple(parameter for parameter in self.parameters if not is_set(parameter)))


def read_signature(document: Document, path: str, written: list[Any], request_body: Any) -> Signature:
    """Read an operation's parameters and body. Raises StudioError where no request could be made from them."""
    in_path = PLACEHOLDER.findall(path)
    found: dict[tuple[Location, str], ApiParameter] = {}
    for name in in_path:  # a file may forget to describe one
        found["path", name] = ApiParameter(name, "path", {"type": "string"}, True, style="simple", explode=False)
    for item in written:  # an operation's own come last, and replace those of its path
        parameter = _read_parameter(document, document.follow(item))
        if parameter and (parameter.location != "path" or parameter.name in in_path):
            found[parameter.location, parameter.name] = parameter
    parameters = sorted(found.values(), key=lambda parameter: _LOCATIONS.index(parameter.location))
    body, properties = _read_body(document, document.follow(request_body))
    return Signature(tuple(_named(parameters + properties)), body)


def _named(parameters: list[ApiParameter]) -> Iterator[ApiParameter]:
    """Give each parameter an argument of its own."""
    plain = {parameter.plain_argument for parameter in parameters}
    taken = set()
    for parameter in parameters:
        argument = parameter.plain_argument
        if argument in taken:
            argument = stem = f"{parameter.location}_{argument}"
            number = 1
            while argument in taken or argument in plain:
                number += 1
                argument = f"{stem}_{number}"
        taken.add(argument)
        yield replace(parameter, argument=argument)


def _read_parameter(document: Document, written: dict[str, Any]) -> ApiParameter | None:
    """Read one entry of `parameters`. None for one that no model is offered."""
    name = as_text(written.get("name"))
    location = written.get("in")
    if not name or location not in _LOCATIONS or location == "body":
        return None
    if location == "header" and _RESERVED_HEADER.fullmatch(name):
        return None
    if location in ("header", "cookie") and not _HEADER_NAME.fullmatch(name):
        return None
    media_type, content = next(iter(as_object(written.get("content")).items()), ("", written))
    schema = _described(request_schema(document, as_object(content).get("schema")), written)
    style = as_text(written.get("style")) or ("simple" if location in ("path", "header") else "form")
    return ApiParameter(
        name=name,
        location=location,
        schema=schema,
        required=location == "path" or written.get("required") is True,
        style=style,
        explode=written.get("explode", style == "form") is True,
        media_type=media_type,
        allows_slash=written.get("allowReserved") is True or written.get("x-multi-segment") is True,
    )


def _described(schema: Schema, holder: dict[str, Any]) -> Schema:
    """Give a schema the description of the parameter or the body that holds it."""
    description = as_text(holder.get("description"))
    return schema | {"description": description} if description else schema


def _read_body(document: Document, written: dict[str, Any]) -> tuple[Body | None, list[ApiParameter]]:
    """Read a `requestBody`, and give its properties as parameters, or else one parameter for all of it."""
    contents = as_object(written.get("content"))
    if not contents:
        return None, []
    media_type = min(contents, key=lambda name: _BODY_KINDS.index(body_kind(name)))
    content = as_object(contents[media_type])
    kind = body_kind(media_type)
    required = written.get("required") is True
    if "*" in media_type:
        media_type = "application/json" if kind == "json" else "application/octet-stream"
    if not (media_type.isascii() and media_type.isprintable()):
        raise StudioError("The media type of its body is not valid.")
    body = Body(kind, media_type, required)
    schema = {"type": "string"} if kind == "text" else request_schema(document, content.get("schema"))
    flat = _as_one_object(schema)
    if flat is None or not (flat["properties"] or flat["additionalProperties"] is False):
        if kind in ("form", "multipart"):
            schema = schema | {"type": "object"}
        return body, [ApiParameter("", "body", _described(schema, written), required)]
    encodings = as_object(content.get("encoding"))
    properties = []
    for name, part in flat["properties"].items():
        encoding = as_object(encodings.get(name))
        style = as_text(encoding.get("style")) or "form"
        parameter = ApiParameter(
            name=name,
            location="body",
            schema=part,
            required=name in flat["required"],
            style=style,
            explode=encoding.get("explode", style == "form") is True,
            media_type=as_text(encoding.get("contentType")).partition(",")[0].strip(),
        )
        if name:
            properties.append(parameter)
    return replace(body, further=flat["additionalProperties"] or False), properties


def body_kind(media_type: str) -> BodyKind:
    """Tell how a value of this media type is written."""
    name = media_type.partition(";")[0].strip().lower()
    if name.endswith(("/json", "+json")) or name == "*/*":
        return "json"
    if name == "application/x-www-form-urlencoded":
        return "form"
    return "multipart" if name == "multipart/form-data" else "text"


def _as_one_object(schema: Schema) -> Schema | None:
    """Describe as one object a schema that takes only objects, or null. None for any other schema.

    With several variants, it has the properties of all, and requires those that each of them requires.
    """
    if set(types_of(schema)) - {"object", "null"}:
        return None
    variants = []
    for written in as_list(schema.get("anyOf")):
        if types_of(written) == ["null"]:
            continue
        variant = _as_one_object(written)
        if variant is None:
            return None
        variants.append(variant)
    choices: dict[str, list[Schema]] = {}
    further = schema.get("additionalProperties")
    for variant in variants:
        further = further or variant["additionalProperties"]
        for name, part in variant["properties"].items():
            if part not in choices.setdefault(name, []):
                choices[name].append(part)
    properties = {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in choices.items()}
    required = set(schema.get("required", ()))
    if variants:
        required |= set.intersection(*(variant["required"] for variant in variants))
    own = schema.get("properties", {})
    return {"properties": properties | own, "required": required, "additionalProperties": further}
