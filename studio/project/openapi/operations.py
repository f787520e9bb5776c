"""The operations of an OpenAPI document, and the names under which they are offered."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zlib import crc32

from studio.errors import StudioError
from studio.project.openapi.document import Document, Members, as_list, as_object, as_text, decoded
from studio.project.openapi.signatures import PLACEHOLDER, Signature, read_signature
from studio.util.lazy import lazy_pattern

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")  # not TRACE, which echoes the keys in headers
_UNUSUAL = lazy_pattern(r"[^\w./-]+")  # a name with these would be hard to write in a pattern or in YAML


@dataclass(eq=False, repr=False)
class Operation:
    """One method on one path. Its parameters are read when they are first needed."""

    name: str  # what follows `API__<interface>__`
    method: str  # in upper case
    path: str
    operation_id: str
    summary: str
    _document: Document
    _members: Members
    _path_item: Members

    def __repr__(self) -> str:
        return f"<Operation {self.route}>"

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @cached_property
    def description(self) -> str:
        """What the model is told about it."""
        texts = dict.fromkeys([self.summary, as_text(decoded(self._members.get("description")))])
        return "\n\n".join(filter(None, texts)) or self.route

    @cached_property
    def server(self) -> str | None:
        """The first address that the file gives for it."""
        holders = (self._members, self._path_item, self._document.root)
        return next(filter(None, map(_first_server, holders)), None)

    @property
    def signature(self) -> Signature:
        """Its parameters. There are none if it has an `error`."""
        return self._reading if isinstance(self._reading, Signature) else Signature((), None)

    @property
    def error(self) -> str | None:
        """Why it cannot be called, if it cannot."""
        return self._reading if isinstance(self._reading, str) else None

    @cached_property
    def _reading(self) -> Signature | str:
        try:
            _ = self.description, self.server  # so that reading them later cannot fail
            parameters = as_list(decoded(self._path_item.get("parameters")))
            parameters += as_list(decoded(self._members.get("parameters")))
            body = None if self.method in ("GET", "HEAD") else decoded(self._members.get("requestBody"))
            return read_signature(self._document, self.path, parameters, body)
        except StudioError as error:
            return str(error)
        except RecursionError:
            return "Its schemas are nested too deeply."


@dataclass(eq=False, repr=False)
class ApiDescription:
    """What an OpenAPI file offers. It is the same object for as long as none of its files changes."""

    operations: dict[str, Operation] = field(default_factory=dict)  # by name, in the file's order
    server: str | None = None
    unread_paths: list[str] = field(default_factory=list)  # a sentence for each whose operations are not known
    error: str | None = None  # why the file cannot be used
    other_files: tuple[str, ...] = ()  # the paths of those that it is split into
    contents: object = None  # what was read, which stays parsed for as long as this refers to it


def describe(document: Document) -> ApiDescription:
    """List a document's operations. Raises StudioError unless it is OpenAPI 3."""
    if "swagger" in document.root:
        raise StudioError("This is Swagger 2. Convert it to OpenAPI 3.")
    if not str(decoded(document.root.get("openapi"))).startswith("3"):
        raise StudioError("This is no OpenAPI 3 file. One starts with a line such as `openapi: 3.1.0`.")
    description = ApiDescription(server=_first_server(document.root))
    operations = []
    for path, written in document.members(document.root.get("paths")).items():
        if path.startswith("x-"):
            continue
        try:
            operations += _operations_at(document, path, document.members(written))
        except StudioError as error:
            description.unread_paths.append(f"The path `{path[:200]}` is left out. {error}")
    _tell_apart(operations)
    description.operations = {operation.name: operation for operation in operations}
    return description


def _operations_at(document: Document, path: str, item: Members) -> list[Operation]:
    if not path.startswith("/"):
        raise StudioError("It does not start with `/`.")
    operations = []
    for method in item:
        if method not in _METHODS:
            continue
        members = document.members(item[method])
        operation_id = as_text(decoded(members.get("operationId")))
        name = _UNUSUAL.sub("_", operation_id) or _route_name(method, path)
        summary = as_text(decoded(members.get("summary")))
        operations.append(Operation(name, method.upper(), path, operation_id, summary, document, members, item))
    return operations


def _route_name(method: str, path: str) -> str:
    """Make a name such as `get_orders_id` from `GET /orders/{id}`."""
    return "_".join([method.lower(), *re.findall(r"\w+", path)])


def _tell_apart(operations: list[Operation]) -> None:
    """Rename all operations that share a name.

    If the first kept it, reordering the file would move an entry's `approve: false` to another operation.
    """
    counts = Counter(operation.name for operation in operations)
    for operation in operations:
        if counts[operation.name] > 1 and operation.operation_id:
            operation.name += f"_{_route_name(operation.method, operation.path)}"
    counts = Counter(operation.name for operation in operations)
    for operation in operations:
        if counts[operation.name] > 1:
            operation.name += f"_{crc32(operation.route.encode()):08x}"


def _first_server(holder: Members) -> str | None:
    """Give the address of the first entry of `servers`, with the defaults of its variables."""
    servers: list[Any] = as_list(decoded(holder.get("servers")))
    server = as_object(servers[0]) if servers else {}
    variables = as_object(server.get("variables"))

    def default(match: re.Match[str]) -> str:
        return str(as_object(variables.get(match[1])).get("default", match[0]))

    return PLACEHOLDER.sub(default, as_text(server.get("url"))) or None
