"""Reading and editing a `.env` file.

python-dotenv parses it. Its `set_key` is not used, because that drops CRLF line ends and the comment after a value,
and leaves an existing file readable by others.
"""

import io
import re
from pathlib import Path

from studio.errors import StudioError
from studio.util.atomic import write_atomically
from studio.util.text_files import TextFile, TextStyle, UnreadableText, encode, read_text

_VALUE = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.*?(?=[ \t]+#|\n|$)"""


def read_variables(path: Path) -> dict[str, str]:
    """Give the variables that the file sets. Raises StudioError when it cannot be read, or is not UTF-8."""
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(_read(path).text), interpolate=False)  # a `$` in a key is part of it
    return {name: value for name, value in values.items() if value is not None}


def set_variable(path: Path, name: str, value: str) -> None:
    """Set one variable and leave every other byte as it is. Afterwards only the owner can read the file."""
    file = _read(path) if path.exists() else TextFile("")
    text = _replace_assignments(file.text, name, value)
    if text is None:
        text = file.text
        if text and not text.endswith("\n"):
            text += "\n"
        text += f"{name}={_quoted(value)}\n"
    _write(path, text, file.style)


def remove_variable(path: Path, name: str) -> None:
    """Remove one variable, if the file sets it, and leave every other byte as it is."""
    file = _read(path)
    text = _replace_assignments(file.text, name, None)
    if text is not None:
        _write(path, text, file.style)


def _replace_assignments(text: str, name: str, value: str | None) -> str | None:
    """Give each assignment of the name the value, or remove it for None. Gives None when there is no assignment."""
    from dotenv.parser import parse_stream

    assignment = re.compile(rf"(?P<before>(?:export[ \t]+)?'?{name}'?[ \t]*=[ \t]*)(?:{_VALUE})(?P<after>.*\n?)")
    parts = []
    is_assigned = False
    for binding in parse_stream(io.StringIO(text)):
        written = binding.original.string
        match = assignment.search(written) if binding.key == name else None
        if match:
            is_assigned = True
            written = written[: match.start()]  # the blank lines above it
            if value is not None:
                written += match["before"] + _quoted(value) + match["after"]
        parts.append(written)
    return "".join(parts) if is_assigned else None


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.:/+=@-]+", value):
        return value
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"


def _read(path: Path) -> TextFile:
    try:
        return read_text(path)
    except UnreadableText as error:
        raise StudioError(f"Cannot read {path.name}. {error}") from None
    except OSError as error:
        raise StudioError(f"Cannot read {path.name}: {error.strerror}.") from None


def _write(path: Path, text: str, style: TextStyle) -> None:
    try:
        write_atomically(path, encode(text, style), private=True)
    except OSError as error:
        raise StudioError(f"Cannot write {path.name}: {error.strerror}.") from None
