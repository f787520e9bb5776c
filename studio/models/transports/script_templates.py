"""Fills a script's `{placeholders}` from captures and real tool results.

Say `query` gave the CSV `name,total`, `Ada,1200`, `Bo,7`:

    {query.name}         Ada; a column's name alone means the first row
    {query.-1.total}     7
    {query.*.name:list}  a list with Ada and Bo
"""

import csv
import io
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from studio.project.model_script import PLACEHOLDER
from studio.util.lazy import lazy_pattern

# The groups of `PLACEHOLDER`
_ESCAPED_BRACE = 1
_PATH = 2
_FORMAT = 3
# Commas only in threes, so that `8,5` is not taken for 85.
_NUMBER = lazy_pattern(r"[-+]?(\d{1,3}(,\d{3}){1,9}|\d{1,30})(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)


class Unfilled(Exception):
    """A placeholder has no value, so its rule does not fit."""


class ToolResults(list[str]):
    """The results of the calls of one reply."""


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill the placeholders in a call's arguments. Text that is one placeholder and no more keeps its value's type."""
    if isinstance(template, dict):
        return {name: fill(part, values) for name, part in template.items()}
    if isinstance(template, list):
        return [fill(part, values) for part in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    if whole and whole[_PATH]:
        value = _value(whole, values)
        return _text(value) if isinstance(value, ToolResults) else value
    return fill_text(template, values)


def fill_text(template: str, values: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda found: found[_ESCAPED_BRACE] or _text(_value(found, values)), template)


def items_of(path: str, values: Mapping[str, Any]) -> list[Any]:
    """Give the items of the list that a path names, for a rule's `each`."""
    try:
        return _items(_look_up(path, values))
    except LookupError:
        raise Unfilled(f"`{path}` is not a list with something in it") from None


def _value(found: re.Match[str], values: Mapping[str, Any]) -> Any:
    try:
        return _formatted(_look_up(found[_PATH], values), found[_FORMAT])
    except LookupError:
        raise Unfilled(f"`{found[0]}` has no value") from None


def _look_up(path: str, values: Mapping[str, Any]) -> Any:
    name, *steps = path.split(".")
    return _follow(values[name], steps)


def _follow(value: Any, steps: list[str]) -> Any:
    if value is None:
        raise LookupError
    if not steps:
        return value
    step, *rest = steps
    data = _parsed(value)
    if isinstance(data, dict):
        return _follow(data[step], rest)
    if step == "*":
        return [_follow(item, rest) for item in _items(data)]
    if step.removeprefix("-").isdecimal():
        return _follow(_items(data)[int(step)], rest)
    return _follow(_items(data)[0], steps)  # a column's name alone means the first row


def _parsed(value: Any) -> Any:
    """Read a result as JSON, or else as CSV with a header."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        pass
    try:
        header, *rows = csv.reader(io.StringIO(value, newline=""))
    except (ValueError, csv.Error):
        raise LookupError from None
    return [dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header)]


def _items(value: Any) -> list[Any]:
    data = _parsed(value)
    if not isinstance(data, list) or not data:
        raise LookupError
    return data


def _formatted(value: Any, form: str | None) -> Any:
    if form is None:
        return value
    if form == "list":
        return "\n".join(f"- {_text(item)}" for item in _items(value))
    if form == "table":
        return _table(_items(value))
    text = str(value).strip()
    if not _NUMBER.fullmatch(text):
        raise LookupError
    number = Decimal(text.replace(",", ""))
    if form == "number":
        return int(number) if number == int(number) else float(number)
    return format(number, form)


def _table(rows: list[Any]) -> str:
    if not all(isinstance(row, dict) for row in rows):
        raise LookupError
    columns = list(rows[0])
    lines = [_table_line(columns), _table_line(["---"] * len(columns))]
    for row in rows:
        lines.append(_table_line([row.get(column, "") for column in columns]))
    return "\n".join(lines)


def _table_line(values: list[Any]) -> str:
    cells = [" ".join(_text(value).split()).replace("|", "\\|") for value in values]
    return f"| {' | '.join(cells)} |"


def _text(value: Any) -> str:
    if isinstance(value, ToolResults):
        return "\n\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
