"""Finds the API keys and passwords that are written in the source, so that none reaches the project or the report."""

import re
from itertools import count

from msgspec.structs import replace

from studio.analysis.diagnostics.families.hardcoded_secrets import check_file
from studio.analysis.diagnostics.key_shapes import KEY_PARTS, names_a_key
from studio.importers.fields import SourceField
from studio.importers.source import ImportSource
from studio.project.loading.sources import read_plain
from studio.protocol.import_report import ImportNote
from studio.util.positions import line_and_column, line_starts

REMOVED = "KEY_REMOVED"  # a plain word, so that any YAML around it stays valid
_SCHEME = r"(?:Bearer|Basic|Token) +"


def _known_shapes(text: str) -> list[str]:
    """The parts of a text that validation would take for a key."""
    problems = list(check_file(read_plain("", text)))
    starts = line_starts(text) if problems else ()
    keys = []
    for problem in problems:
        line_start = starts[problem.line - 1]
        keys.append(text[line_start + problem.column - 1 : line_start + problem.end_column - 1])
    return keys


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


class KeyRedactor:
    """Replaces each secret with a variable where one can stand, and with a placeholder elsewhere."""

    def __init__(self) -> None:
        self._variables: dict[str, str] = {}  # by key
        self._reported: set[tuple[str, int]] = set()

    def variable(self, key: str, field: SourceField, wanted: str) -> str:
        """Name the variable that the user is asked to keep this key in, and say so in the report."""
        if key not in self._variables:
            stem = re.sub(r"[^A-Z0-9]+", "_", self.redact(wanted).upper()).strip("_")
            names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            self._variables[key] = next(new for new in names if new not in self._variables.values())
        self._reported.add((field.excerpt.path, field.line))
        field.note("to do", f"A key is written here and was not copied. Set `{self._variables[key]}` in `.env`.")
        return self._variables[key]

    def as_variables(self, text: str, field: SourceField, owner: str, name: str = "") -> str:
        """The setting with `${A_VARIABLE}` for each key in it. `name` is what the setting is called."""
        wanted = f"{owner}_{name or 'KEY'}"

        def variable(key: str) -> str:
            return key if "${" in key else f"${{{self.variable(key, field, wanted)}}}"

        def with_variable(match: re.Match[str]) -> str:
            start, end = match.span(match.lastgroup or 0)  # the key, within the address or header that matched
            before = match.string[match.start() : start]
            after = match.string[end : match.end()]
            return before + variable(match.string[start:end]) + after

        if names_a_key(name) and "${" not in text and text.lower() not in ("", "true", "false"):
            match = re.match(_SCHEME, text)
            scheme = match[0] if match else ""
            return scheme + variable(text.removeprefix(scheme))
        for key in _known_shapes(text):
            text = text.replace(key, variable(key))
        return KEY_PARTS.sub(with_variable, text)

    def holds_a_key(self, text: str) -> bool:
        return bool(_known_shapes(text) or KEY_PARTS.search(text))

    def redact(self, text: str) -> str:
        """The text with a placeholder for each key."""
        for key in self._keys_in(text):
            text = text.replace(key, REMOVED)
        return text

    def redact_note(self, note: ImportNote) -> ImportNote:
        """The note without keys, and without control characters, which could steer a terminal."""
        return replace(note, path=_printable(self.redact(note.path)), message=_printable(self.redact(note.message)))

    def note_remaining_keys(self, source: ImportSource) -> None:
        """Report the keys in prompts, and in other places that take no variable."""
        for path, text in source.texts.items():
            for key in self._keys_in(text):
                for found in re.finditer(re.escape(key), text):
                    line, _ = line_and_column(text, found.start())
                    if (path, line) not in self._reported:
                        message = f"A key is written here. Where this text was copied, `{REMOVED}` stands for it."
                        source.note(path, line, "left out", message)

    def _keys_in(self, text: str) -> list[str]:
        # A password such as `postgres` is also an ordinary word, which must survive elsewhere.
        distinctive = (key for key in self._variables if len(key) >= 16 or (len(key) >= 8 and not key.isalpha()))
        return sorted({*_known_shapes(text), *(key for key in distinctive if key in text)}, key=len, reverse=True)
