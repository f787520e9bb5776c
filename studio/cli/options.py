"""Arguments and output that several commands share."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TextIO, TypeVar

from msgspec import json

from studio.errors import StudioError
from studio.store.address import is_url

Value = TypeVar("Value")


def absolute_path(text: str) -> Path:
    if is_url(text):  # as a path, it would be quoted with its password
        raise ArgumentTypeError("give a path here, and the URL after --history")
    return Path(text).resolve()


def add_project(parser: ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", type=absolute_path, help="the project's folder")


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", type=absolute_path, help="interfaces that replace the project's")


def add_inputs(parser: ArgumentParser) -> None:
    help = "an input of the chat; a list or mapping as JSON"
    parser.add_argument("--input", metavar="K=V", type=pair, action="append", default=[], help=help)


def pair(text: str) -> tuple[str, str]:
    """Read an argument of the form NAME=VALUE."""
    name, equals, value = typed_text(text).partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"“{text}” needs the form NAME=VALUE")
    return name.strip(), value


def unique(pairs: list[tuple[str, Value]], noun: str) -> dict[str, Value]:
    """Make a dict of the pairs. Raises StudioError for a name with two different values."""
    values = dict(pairs)
    for name, value in pairs:
        if values[name] != value:
            raise StudioError(f"The {noun} “{name}” is given twice, differently.")
    return values


def typed_text(word: str) -> str:
    """Decode an argument as UTF-8.

    Under another locale, Python hands over the bytes that it could not read as lone surrogates.
    """
    return word.encode(errors="surrogateescape").decode(errors="replace")


_reserved: list[TextIO] = []


def results() -> TextIO:
    """Give the stream for a command's results: the real standard output."""
    return _reserved[0] if _reserved else sys.stdout


def reserve_standard_output() -> None:
    """Keep standard output for `results`. What a library prints then goes to standard error."""
    if sys.__stdout__ and sys.stdout is sys.__stdout__ and not _reserved:
        sys.__stdout__.flush()
        _reserved.append(os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace", buffering=1))
        os.dup2(2, 1)


def print_json(value: object) -> None:
    print(json.encode(value).decode(), file=results(), flush=True)


def eprint(text: str) -> None:
    """Print to standard error, where everything goes that is not a result."""
    print(text, file=sys.stderr, flush=True)
