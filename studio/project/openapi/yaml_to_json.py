"""Turns an OpenAPI file in YAML into JSON, which can be read in parts and many times faster.

The project's own YAML trees keep the position of every value, which takes too long for a file of 10 MB.
"""

import re
from collections.abc import Callable
from typing import Any

import yaml
from msgspec import json

from studio.errors import StudioError
from studio.util.lazy import lazy_pattern

_MAX_NESTING = 200
_MAX_SIZE = 200_000_000  # in characters, with every alias written out
# YAML 1.2, which OpenAPI asks for: `no`, `on` and `2030-01-31` are text.
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_NUMBER = lazy_pattern(r"[-+]?(0|[1-9]\d{0,99})(\.\d*)?([eE][-+]?\d{1,2})?", re.ASCII)


def yaml_to_json(data: bytes) -> bytes:
    """Convert the first document of a YAML file. Raises StudioError with the line of a mistake."""
    parser = yaml.CBaseLoader(data)
    try:
        parser.get_event()  # the start of the stream
        if isinstance(parser.get_event(), yaml.StreamEndEvent):
            return b"null"
        return json.encode(_Builder(parser.get_event).value(parser.get_event(), depth=0))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise StudioError(f"Line {line} is neither JSON nor YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise StudioError("The file holds a control character.") from None


class _Builder:
    """Builds plain values from the parser's events."""

    def __init__(self, next_event: Callable[[], Any]) -> None:
        self._next_event = next_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value with its size
        self._size = 0

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if depth > _MAX_NESTING:
            raise _mistake(event, "is nested too deeply")
        size_before = self._size
        self._size += 1
        value: Any
        if kind is yaml.ScalarEvent:
            self._size += len(event.value)
            value = event.value if event.style or event.tag else _typed(event.value)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next_event()) is not yaml.SequenceEndEvent:
                value.append(self.value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(key := self._next_event()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise _mistake(key, "has a key that is not plain text")
            self._size += len(key.value)
            value = self.value(self._next_event(), depth)
            if key.value != "<<" or key.style:
                mapping[key.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise _mistake(key, "merges something that is not a mapping")
                mapping = base | mapping
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _mistake(event, f"has the alias `*{event.anchor}`, whose anchor does not end above it")
        value, size = self._anchors[event.anchor]
        self._size += size
        if self._size > _MAX_SIZE:
            raise _mistake(event, "has an alias that makes the file too large")
        return value


def _typed(text: str) -> Any:
    """Read a scalar that has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if found := _NUMBER.fullmatch(text):
        return float(text) if found[2] or found[3] else int(text)
    return text


def _mistake(event: Any, what: str) -> StudioError:
    return StudioError(f"Line {event.start_mark.line + 1} {what}.")
