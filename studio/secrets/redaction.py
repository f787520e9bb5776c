"""Learning the values of named fields, and hiding values wherever they stand."""

import csv
import io
import json as lenient_json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from msgspec import DecodeError, json

from studio.secrets.mask import MASK

_HEAD = 4  # a shorter value is hidden only where it stands alone: `12` is part of too many other things
# Such a secret is hidden only where it stands alone, and never in a name: `test` is part of `latest`.
_WORD_SECRET = re.compile(r".{,7}|[A-Za-z][a-z]{,11}")
_CUT = re.compile(r"…|\s*\[[^\[\]\n]{0,60}cut\]")  # where a summary, a title or a long result was shortened
_JSON_START = re.compile(r"\s*[\[{]")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")
_JOINED_BEFORE = re.compile(r"(?<=[a-z0-9])(?<!\\[nrt])")
_JOINED_AFTER = re.compile(r"[a-z0-9]")
_ASSIGNED = (
    r"""\\*["']?[ \t]*(?P<sign>[:=])\s*(?=\\*"(?P<double>(?:[^"\\\n]|\\[^"])*)|'(?P<single>[^'\n]*)|(?P<bare>%s))"""
)
_BARE = r"""[^\s,;&"'\\)\]}]{1,300}"""
NO_VALUE = ("", "true", "false", "null", "none", MASK)
_REMEMBERED = 4096  # texts: names, prompts and results come again and again in one chat
_decode_start = lenient_json.JSONDecoder().raw_decode


def _lower(text: str) -> str:
    """Letter for letter, so that positions stay the same."""
    return text.replace("İ", "I").replace("Σ", "σ").replace("ς", "σ").lower()


@lru_cache(_REMEMBERED)
def _bare_name(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "")


def parsed_json(text: str) -> Any:
    """The object or array that the text is, or None."""
    try:
        return json.decode(text) if _JSON_START.match(text) else None
    except (DecodeError, RecursionError):
        return None


class FieldValues:
    """Collects the values of the fields. `customerId` also names `customer_id` and `Customer ID`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {_bare_name(name) for name in names} - {""}
        self.values: set[str] = set()
        spellings = "|".join("[-_ ]?".join(map(re.escape, name)) for name in self.names)
        self._assigned = re.compile(rf"(?<![a-z0-9_])(?:{spellings}){_ASSIGNED % _BARE}", re.IGNORECASE)
        self._learn_text = lru_cache(_REMEMBERED)(self._learn_new_text)

    def learn(self, value: Any) -> Any:
        """Returns the value, so that it can stand in for `Masker.data`."""
        if isinstance(value, str):
            self._learn_text(value)
        elif isinstance(value, dict):
            for name, item in value.items():
                (self._keep if self.holds(name, item) else self.learn)(item)
            if isinstance(columns := value.get("columns"), list) and isinstance(rows := value.get("rows"), list):
                self._learn_table(columns, (row for row in rows if isinstance(row, list)))
        elif isinstance(value, (list, tuple)):
            for item in value:
                self.learn(item)
        return value

    def holds(self, name: str, value: Any) -> bool:
        """A schema describes a field, and holds no value of it."""
        return _bare_name(name) in self.names and not (isinstance(value, dict) and value.get("type") in _SCHEMA_TYPES)

    def _learn_new_text(self, text: str) -> None:
        if (parsed := parsed_json(text)) is not None:
            self.learn(parsed)
            return
        for match in self._assigned.finditer(text) if ":" in text or "=" in text else ():
            quoted_name = "'" in (gap := text[match.start() : match.start("sign")]) or '"' in gap
            if quoted_name:
                with suppress(ValueError, RecursionError):
                    value = _decode_start(text[match.end() : match.end() + 10_000])[0]
                    self.learn({next(iter(self.names)): value})
                    continue
            bare = (match["bare"] or "").rstrip(".!?")
            # In prose, a colon is as often followed by an ordinary word.
            if quoted_name or match["sign"] == "=" or not bare or re.search(r"[\d@]", bare):
                self._keep(match["double"] or match["single"] or bare.lstrip("[{"))
        header, newline, _ = text[:10_000].partition("\n")
        if newline and self.names & {_bare_name(name.strip('"\r')) for name in header.split(",")}:
            with suppress(csv.Error):
                rows = csv.reader(io.StringIO(text))
                self._learn_table(next(rows), rows)

    def _learn_table(self, columns: list[Any], rows: Iterable[list[Any]]) -> None:
        named = [index for index, name in enumerate(columns) if _bare_name(str(name)) in self.names]
        for row in rows if named else ():
            self._keep([row[index] for index in named if index < len(row)])

    def _keep(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._keep(item)
        elif (text := str(value).strip()).lower() not in NO_VALUE:
            self.values.add(text)
            if isinstance(value, int | float) and abs(value) < 1e15:
                self.values |= {f"{value:,}", f"{value:,.2f}", f"{value:.2f}", text.removesuffix(".0")}


class Masker:
    """Takes time in step with the text, however many values there are."""

    def __init__(
        self, fields: FieldValues, secrets: Collection[str], mask_passwords: Callable[[str], str] | None = None
    ) -> None:
        """`mask_passwords` masks the passwords that count only in an address or beside a name."""
        self._fields = fields
        self._mask_passwords = mask_passwords
        words = {secret for secret in {*secrets} - fields.values if _WORD_SECRET.fullmatch(secret)}
        self._whole_words = set(map(_lower, words))
        self._values = {_lower(form) for value in {*fields.values, *secrets} for form in _forms(value) if form}
        self._sorted = sorted(self._values)
        lengths: defaultdict[str, set[int]] = defaultdict(set)
        for value in self._values:
            lengths[value[:_HEAD]].add(len(value))
        self._lengths = {head: sorted(sizes, reverse=True) for head, sizes in lengths.items()}
        self._longest = max(map(len, self._values), default=0)
        self._heads = re.compile(_any_of(sorted(lengths)) if lengths else "(?!)")
        self.text = lru_cache(_REMEMBERED)(self._masked_text)
        self._for_names = Masker(fields, {*secrets} - words) if words else None
        self._text_or_json = lru_cache(_REMEMBERED)(self._masked_text_or_json)

    def name(self, name: str) -> str:
        """For the key of a mapping. The input `password` keeps its name when its value is "password"."""
        return (self._for_names if self._for_names and name.isidentifier() else self).text(name)

    def data(self, value: Any) -> Any:
        """For what users, models and flows made."""
        if isinstance(value, str):
            return self._text_or_json(value)
        if isinstance(value, dict):
            holds = self._is_hidden_member
            return {self.name(name): MASK if holds(name, item) else self.data(item) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.data(item) for item in value]
        return MASK if isinstance(value, (int, float)) and str(value) in self._values else value

    def wording(self, value: Any) -> Any:
        """For prompts, schemas and settings, whose names and numbers are no one's data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {name: self.wording(item) for name, item in value.items()}
        return [self.wording(item) for item in value] if isinstance(value, (list, tuple)) else value

    def _is_hidden_member(self, name: str, value: Any) -> bool:
        return self._fields.holds(name, value) or self._is_password(name, value)

    def _is_password(self, name: str, value: Any) -> bool:
        if self._mask_passwords is None or not isinstance(value, str | int):
            return False
        return self._mask_passwords(f"{name}={value}") == f"{name}={MASK}"

    def _masked_text_or_json(self, text: str) -> str:
        parsed = parsed_json(text)
        if parsed is not None and (masked := self.data(parsed)) != parsed:
            return json.encode(masked).decode()  # so that arguments still parse
        return self.text(text)

    def _masked_text(self, text: str) -> str:
        lower = _lower(text)
        parts: list[str] = []
        done, start, cut = 0, -1, -1
        while match := self._heads.search(lower, start + 1):
            start = match.start()
            if cut <= start:
                cut = found.start() if (found := _CUT.search(lower, start + 1)) else len(lower) + 1
            end = max(self._end_of_value(lower, start), cut if self._is_cut_value(lower, start, cut) else 0)
            if end > done:
                parts += (text[done:start], MASK) if start >= done else ()  # else it overlaps the one before
                done = end
        masked = "".join([*parts, text[done:]]) if parts else text
        return self._mask_passwords(masked) if self._mask_passwords else masked

    def _end_of_value(self, text: str, start: int) -> int:
        for length in self._lengths.get(text[start : start + _HEAD], ()):
            if (part := text[start : start + length]) in self._values and len(part) >= _HEAD:
                end = start + len(part)
                is_joined = _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
                if not (is_joined and part in self._whole_words):
                    return end
        if not _JOINED_BEFORE.match(text, start):
            for end in range(min(start + _HEAD - 1, len(text)), start, -1):
                if text[start:end] in self._values and not _JOINED_AFTER.match(text, end):
                    return end
        return 0

    def _is_cut_value(self, text: str, start: int, cut: int) -> bool:
        if cut > len(text) or not _HEAD <= cut - start <= self._longest:
            return False
        index = bisect_left(self._sorted, part := text[start:cut])
        return index < len(self._sorted) and self._sorted[index].startswith(part)


def _forms(value: str) -> set[str]:
    """As it is, in a one-line summary, and in JSON, JSON within JSON, and CSV."""
    in_json = {lenient_json.dumps(value, ensure_ascii=escape)[1:-1] for escape in (False, True)}
    twice = {lenient_json.dumps(form, ensure_ascii=False)[1:-1] for form in in_json}
    return {value, " ".join(value.split()), value.replace('"', '""'), *in_json, *twice}


def _any_of(words: list[str]) -> str:
    """A pattern for the start of any of the sorted words, which tries each letter once."""
    if "" in words:
        return ""
    groups = groupby(words, key=lambda word: word[0])
    return f"(?:{'|'.join(re.escape(first) + _any_of([word[1:] for word in rest]) for first, rest in groups)})"
