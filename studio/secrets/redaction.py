"""Hiding private values in what leaves a project: exports, recordings and errors that a caller sees.

It takes two passes. With `redact: [card]`, and a chat in which a tool returned `{"card": "4111 1111"}`:

1. `FieldValues.learn` goes over all of the chat, and finds that `4111 1111` is a value of `card`.
2. `Masker` hides that value wherever it stands, also in "Card 4111 1111 is blocked" and in the title "Card 4111 1…".
"""

import csv
import io
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

import msgspec

from studio.secrets.detection import EMPTY_VALUES, is_short_or_a_word
from studio.secrets.mask import MASK, json_forms, mask_spans
from studio.util.lazy import lazy_pattern

NO_VALUE = (*EMPTY_VALUES, MASK)
# Values are looked up by this many first characters. A shorter one, such as `12`, is hidden only where it stands alone.
_PREFIX_LENGTH = 4
_CACHED_TEXTS = 4096  # names, prompts and results come again and again in one chat
_LOOK_AHEAD = 10_000  # characters, for a JSON value or the header of a table
_TRUNCATION = lazy_pattern(r"…|\s*\[[^\[\]\n]{0,60}cut\]")  # where a summary, a title or a long result was shortened
_JSON_START = lazy_pattern(r"\s*[\[{]")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")
_WORD_BEFORE = lazy_pattern(r"(?<=[a-z0-9])(?<!\\[nrt])")
_WORD_AFTER = lazy_pattern(r"[a-z0-9]")
# What follows a field's name in `card: 4111`, `card='4111'` or `\"card\": \"4111\"`. It ends where the value starts.
_ASSIGNMENT = (
    r"""\\*["']?[ \t]*(?P<sign>[:=])\s*"""
    r"""(?=\\*"(?P<double>(?:[^"\\\n]|\\[^"])*)|'(?P<single>[^'\n]*)|(?P<bare>[^\s,;&"'\\)\]}]{1,300}))"""
)
_decode_first_value = json.JSONDecoder().raw_decode


def parsed_json(text: str) -> Any:
    """Give the object or array that the text is, or None."""
    if not _JSON_START.match(text):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None


class FieldValues:
    """Collects the values of named fields. `customerId` also names `customer_id` and `Customer ID`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {_normal_name(name) for name in names} - {""}
        self.values: set[str] = set()
        spellings = "|".join("[-_ ]?".join(map(re.escape, name)) for name in self.names)
        self._assignment = re.compile(rf"(?<![a-z0-9_])(?:{spellings}){_ASSIGNMENT}", re.IGNORECASE)
        self._learn_text = lru_cache(_CACHED_TEXTS)(self._learn_new_text)

    def learn(self, value: Any) -> Any:
        """Collect the fields' values from JSON data or text. Returns it, so that it can stand in for `Masker.data`."""
        if isinstance(value, str):
            self._learn_text(value)
        elif isinstance(value, dict):
            self._learn_object(value)
        elif isinstance(value, (list, tuple)):
            for item in value:
                self.learn(item)
        return value

    def holds(self, name: str, value: Any) -> bool:
        """Whether an object's member holds a value of one of the fields. A schema only describes one."""
        if _normal_name(name) not in self.names:
            return False
        return not (isinstance(value, dict) and value.get("type") in _SCHEMA_TYPES)

    def _learn_object(self, members: dict[str, Any]) -> None:
        for name, item in members.items():
            if self.holds(name, item):
                self._add(item)
            else:
                self.learn(item)
        columns = members.get("columns")
        rows = members.get("rows")
        if isinstance(columns, list) and isinstance(rows, list):
            self._learn_table(columns, (row for row in rows if isinstance(row, list)))

    def _learn_new_text(self, text: str) -> None:
        parsed = parsed_json(text)
        if parsed is not None:
            self.learn(parsed)
            return
        if ":" in text or "=" in text:
            for match in self._assignment.finditer(text):
                self._learn_assignment(text, match)
        self._learn_csv(text)

    def _learn_assignment(self, text: str, match: re.Match[str]) -> None:
        name = text[match.start() : match.start("sign")]
        is_quoted = "'" in name or '"' in name
        if is_quoted:
            with suppress(ValueError, RecursionError):  # no JSON follows, so the value is taken as text
                value, _ = _decode_first_value(text[match.end() : match.end() + _LOOK_AHEAD])
                self._learn_object({next(iter(self.names)): value})
                return
        bare = (match["bare"] or "").rstrip(".!?")
        # In prose, a colon is as often followed by an ordinary word.
        if is_quoted or match["sign"] == "=" or not bare or re.search(r"[\d@]", bare):
            self._add(match["double"] or match["single"] or bare.lstrip("[{"))

    def _learn_csv(self, text: str) -> None:
        header, newline, _ = text[:_LOOK_AHEAD].partition("\n")
        if newline and self.names & {_normal_name(name.strip('"\r')) for name in header.split(",")}:
            with suppress(csv.Error):  # the rest is no table
                rows = csv.reader(io.StringIO(text))
                self._learn_table(next(rows), rows)

    def _learn_table(self, columns: list[Any], rows: Iterable[list[Any]]) -> None:
        indexes = [index for index, name in enumerate(columns) if _normal_name(str(name)) in self.names]
        if indexes:
            for row in rows:
                self._add([row[index] for index in indexes if index < len(row)])

    def _add(self, value: Any) -> None:
        """Add a value or all that it holds. A number is also added as a reply would write it."""
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list):
            for item in value:
                self._add(item)
            return
        text = str(value).strip()
        if text.lower() in NO_VALUE:
            return
        self.values.add(text)
        if isinstance(value, int | float) and abs(value) < 1e15:
            self.values |= {f"{value:,}", f"{value:,.2f}", f"{value:.2f}", text.removesuffix(".0")}


class Masker:
    """Hides the values of fields, and secrets, in any letter case."""

    def __init__(
        self, fields: FieldValues, secrets: Collection[str], mask_passwords: Callable[[str], str] | None = None
    ) -> None:
        """`mask_passwords` masks the passwords that count only in an address or beside a name."""
        self._fields = fields
        self._mask_passwords = mask_passwords
        # Such a secret is hidden only where it stands alone, and never in a name.
        words = set(filter(is_short_or_a_word, set(secrets) - fields.values))
        self._finder = _ValueFinder({*fields.values, *secrets}, words)
        self._for_names = Masker(fields, set(secrets) - words) if words else None
        self.text = lru_cache(_CACHED_TEXTS)(self._masked_text)
        self._text_or_json = lru_cache(_CACHED_TEXTS)(self._masked_text_or_json)

    def name(self, name: str) -> str:
        """Mask the key of a mapping. The input `password` keeps its name when its value is "password"."""
        if self._for_names and name.isidentifier():
            return self._for_names.text(name)
        return self.text(name)

    def data(self, value: Any) -> Any:
        """Mask what users, models and flows made: names, numbers and JSON inside text too."""
        if isinstance(value, str):
            return self._text_or_json(value)
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, (list, tuple)):
            return [self.data(item) for item in value]
        if isinstance(value, (int, float)) and str(value) in self._finder.values:
            return MASK
        return value

    def wording(self, value: Any) -> Any:
        """Mask only the texts in prompts, schemas and settings, whose names and numbers are no one's data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {name: self.wording(item) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.wording(item) for item in value]
        return value

    def _object(self, members: dict[str, Any]) -> dict[str, Any]:
        masked = {}
        for name, value in members.items():
            is_hidden = self._fields.holds(name, value)
            if self._mask_passwords and not is_hidden and isinstance(value, (str, int)):
                is_hidden = self._mask_passwords(f"{name}={value}") == f"{name}={MASK}"
            masked[self.name(name)] = MASK if is_hidden else self.data(value)
        return masked

    def _masked_text_or_json(self, text: str) -> str:
        parsed = parsed_json(text)
        if parsed is not None:
            masked = self.data(parsed)
            if masked != parsed:
                return msgspec.json.encode(masked).decode()  # so that arguments still parse
        return self.text(text)

    def _masked_text(self, text: str) -> str:
        masked = mask_spans(text, self._finder.spans(text))
        return self._mask_passwords(masked) if self._mask_passwords else masked


class _ValueFinder:
    """Finds any of many values, in time that grows with the text and not with their number.

    One pattern finds where the first four characters of any value stand. For `4111 1111` and `4111 22`, it stops at
    `4111`, and the next nine and seven characters are looked up in a set.
    """

    def __init__(self, values: Iterable[str], whole_words: Iterable[str]) -> None:
        self.values: set[str] = set()  # in lower case, in every form
        for value in values:
            self.values.update(_lower(form) for form in _forms(value) if form)
        self._whole_words = set(map(_lower, whole_words))
        self._sorted = sorted(self.values)
        self._max_length = max(map(len, self.values), default=0)
        lengths: defaultdict[str, set[int]] = defaultdict(set)
        for value in self.values:
            lengths[value[:_PREFIX_LENGTH]].add(len(value))
        self._lengths = {prefix: sorted(sizes, reverse=True) for prefix, sizes in lengths.items()}
        self._prefixes = re.compile(_trie_pattern(sorted(lengths)) if lengths else "(?!)")

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Give the start and end of each value in the text, in order. They may overlap."""
        text = _lower(text)
        start = -1
        truncation = -1  # where the next mark of a shortened text stands
        while match := self._prefixes.search(text, start + 1):
            start = match.start()
            if truncation <= start:
                mark = _TRUNCATION.search(text, start + 1)
                truncation = mark.start() if mark else len(text) + 1
            end = self._end_of_value(text, start)
            if self._is_truncated_value(text, start, truncation):
                end = max(end, truncation)
            if end:
                yield start, end

    def _end_of_value(self, text: str, start: int) -> int:
        """Find the end of the longest value that starts here. 0 when none does."""
        for length in self._lengths.get(text[start : start + _PREFIX_LENGTH], ()):
            part = text[start : start + length]
            if part in self.values and len(part) >= _PREFIX_LENGTH:
                end = start + len(part)
                is_inside_word = _WORD_BEFORE.match(text, start) or _WORD_AFTER.match(text, end)
                if not (is_inside_word and part in self._whole_words):
                    return end
        if not _WORD_BEFORE.match(text, start):
            for end in range(min(start + _PREFIX_LENGTH - 1, len(text)), start, -1):
                if text[start:end] in self.values and not _WORD_AFTER.match(text, end):
                    return end
        return 0

    def _is_truncated_value(self, text: str, start: int, truncation: int) -> bool:
        """Whether the text from `start` to where it was shortened is the beginning of a value."""
        if truncation > len(text) or not _PREFIX_LENGTH <= truncation - start <= self._max_length:
            return False
        part = text[start:truncation]
        index = bisect_left(self._sorted, part)
        return index < len(self._sorted) and self._sorted[index].startswith(part)


def _lower(text: str) -> str:
    """Put a text in lower case letter for letter, so that positions stay the same."""
    return text.replace("İ", "I").replace("Σ", "σ").replace("ς", "σ").lower()


@lru_cache(_CACHED_TEXTS)
def _normal_name(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "")


def _forms(value: str) -> set[str]:
    """Give a value as it is, and as a one-line summary, CSV, JSON, and JSON within JSON write it."""
    in_json = json_forms(value)
    in_nested_json = {json.dumps(form, ensure_ascii=False)[1:-1] for form in in_json}
    return {" ".join(value.split()), value.replace('"', '""'), *in_json, *in_nested_json}


def _trie_pattern(words: list[str]) -> str:
    """Make a pattern for the start of any of the sorted words that tries each letter once: `ab`, `ac` give `a(b|c)`."""
    if "" in words:
        return ""
    branches = []
    for first, group in groupby(words, key=lambda word: word[0]):
        branches.append(re.escape(first) + _trie_pattern([word[1:] for word in group]))
    return f"(?:{'|'.join(branches)})"
