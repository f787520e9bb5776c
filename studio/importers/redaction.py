"""Keys that are written in the source. None reaches the project or the report."""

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
    """What validation would take for a key."""
    found = list(check_file(read_plain("", text)))
    starts = line_starts(text) if found else ()
    return [text[starts[at.line - 1] + at.column - 1 : starts[at.line - 1] + at.end_column - 1] for at in found]


class KeyRedactor:
    def __init__(self) -> None:
        self._variables: dict[str, str] = {}  # by key
        self._reported: set[tuple[str, int]] = set()

    def variable(self, key: str, field: SourceField, wanted: str) -> str:
        """The variable that the user is asked to keep this key in."""
        if key not in self._variables:
            stem = re.sub(r"[^A-Z0-9]+", "_", self.hidden(wanted).upper()).strip("_")
            names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            self._variables[key] = next(new for new in names if new not in self._variables.values())
        self._reported.add((field.passage.path, field.line))
        field.note("to do", f"A key is written here and was not copied. Set `{self._variables[key]}` in `.env`.")
        return self._variables[key]

    def as_variables(self, text: str, field: SourceField, owner: str, name: str = "") -> str:
        """The setting with `${A_VARIABLE}` for each key in it. `name` is what the setting is called."""
        wanted = f"{owner}_{name or 'KEY'}"

        def variable(key: str) -> str:
            return key if "${" in key else f"${{{self.variable(key, field, wanted)}}}"

        def part(found: re.Match[str]) -> str:
            start, end = found.span(found.lastgroup or 0)
            return (
                found.string[found.start() : start]
                + variable(found.string[start:end])
                + found.string[end : found.end()]
            )

        if names_a_key(name) and "${" not in text and text.lower() not in ("", "true", "false"):
            scheme = found[0] if (found := re.match(_SCHEME, text)) else ""
            return scheme + variable(text.removeprefix(scheme))
        for key in _known_shapes(text):
            text = text.replace(key, variable(key))
        return KEY_PARTS.sub(part, text)

    def holds_a_key(self, text: str) -> bool:
        return bool(_known_shapes(text) or KEY_PARTS.search(text))

    def hidden(self, text: str) -> str:
        for key in self._keys_in(text):
            text = text.replace(key, REMOVED)
        return text

    def hidden_in_note(self, note: ImportNote) -> ImportNote:
        """Also without control characters, which could steer a terminal."""
        path, message = (
            text if text.isprintable() else "".join(sign if sign.isprintable() else " " for sign in text)
            for text in map(self.hidden, (note.path, note.message))
        )
        return replace(note, path=path, message=message)

    def note_the_rest(self, source: ImportSource) -> None:
        """Keys in prompts, and in other places that take no variable."""
        for path, text in source.texts.items():
            for key in self._keys_in(text):
                for found in re.finditer(re.escape(key), text):
                    line = line_and_column(text, found.start())[0]
                    if (path, line) not in self._reported:
                        message = f"A key is written here. Where this text was copied, `{REMOVED}` stands for it."
                        source.note(path, line, "left out", message)

    def _keys_in(self, text: str) -> list[str]:
        # A password such as `postgres` is also an ordinary word, which must survive elsewhere.
        telling = (key for key in self._variables if len(key) >= 16 or (len(key) >= 8 and not key.isalpha()))
        return sorted({*_known_shapes(text), *(key for key in telling if key in text)}, key=len, reverse=True)
