"""The parameters of a flow in the worker: their description for Studio, and their values from what Studio sends."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from studio.flows.worker.protocol import Bulk, Message
from studio.flows.worker.results import UnsendableError, to_plain
from studio.flows.worker.shapes import NeedsLibraryError, Shapes
from studio.flows.worker.signature import Signature
from studio.util.annotations import NOT_FINITE, is_finite, is_only_text, library_type, notes_of, options_of, takes_none


class Parameters:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._shapes = Shapes()
        self._validators: dict[str, Callable[[Any], Any]] = {}
        defaults = {name: _shown(value) for name, value in signature.defaults.items()}
        self.description: Message = {
            "is_async": signature.is_async,
            "takes_context": signature.takes_context,
            "parameters": [self._describe(name, annotation) for name, annotation in signature.types.items()],
            "classes": self._shapes.descriptions,
            "defaults": defaults,
        }

    def values(self, request: Message) -> dict[str, Any]:
        """Give the arguments of a request as the flow takes them."""
        if bulk := request.get("value"):
            request["arguments"][request["bulk_argument"]] = _decoded(bulk)
        if not (self._validators or request["pickled"]):
            return dict(request["arguments"])
        return {name: self._value(request, name) for name in [*request["arguments"], *request["pickled"]]}

    def check(self, request: Message) -> Message:
        """Give the JSON form of each argument that fits its type, and the reason for each that does not."""
        plain, errors = {}, {}
        for name in [*request["arguments"], *request["pickled"]]:
            try:
                value = self._value(request, name)
                if not is_finite(value):
                    raise ValueError(NOT_FINITE)
            except (ValueError, TypeError) as error:
                errors[name] = str(error)
            else:
                plain[name] = _shown(value)
        return {"plain": plain, "errors": errors}

    def _describe(self, name: str, annotation: Any) -> Message:
        description: Message = {"name": name, "required": name in self.signature.required}
        try:
            shape, runs_code = self._shapes.describe(annotation)
        except NeedsLibraryError:
            pass
        else:
            return description | {"shape": shape, "checked_here": runs_code}
        found = library_type(annotation)
        if found is None:
            return description | {"type_name": getattr(annotation, "__name__", ""), "checked_here": False}
        self._validators[name] = found.validate
        options = options_of(annotation)
        return description | {
            "schema": to_plain(found.schema),
            "notes": [note for note in notes_of(annotation) if isinstance(note, str)],
            "takes_none": takes_none(options),
            "only_text": is_only_text(options),
            "checked_here": True,
        }

    def _value(self, request: Message, name: str) -> Any:
        is_pickled = name in request["pickled"]
        value = self._unpickled(request["pickled"][name]) if is_pickled else request["arguments"][name]
        validate = self._validators.get(name)
        return validate(value) if validate else value

    def _unpickled(self, data: bytes) -> Any:
        """Read a value that Studio made of its copies of the classes, with the real ones in their place."""
        import pickle

        classes = self._shapes.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> Any:
                return classes[position]

            def find_class(self, module: str, name: str) -> Any:
                return super().find_class(module.removesuffix("._local"), name)  # where Python 3.13 keeps `Path`

        return Unpickler(io.BytesIO(data)).load()


def _decoded(bulk: Bulk) -> Any:
    import json

    text = b"".join(bulk.chunks).decode()
    return text if bulk.is_text else json.loads(text)


def _shown(value: Any) -> Any:
    """Give a default or an argument for a person to read."""
    if isinstance(value, Iterator):  # reading it would use it up
        return repr(value)
    try:
        return to_plain(value, finite=True)
    except (UnsendableError, RecursionError):
        return repr(value)
