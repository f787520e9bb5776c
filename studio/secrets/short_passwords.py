"""Masking passwords that ordinary text may hold too, such as `abc` or `postgres`."""

import json
import re
from collections.abc import Mapping

from studio.secrets.mask import MASK

LONGEST_LEAD = 300  # characters before a password that can tell that it is one
_PASSWORD_NAMES = ("passw(?:or)?d", "passphrase", "pwd", "(?<![a-z])pass")
_QUOTES = r"""[\\"'`*]{0,8}"""  # also those of JSON inside JSON, and of Markdown
_ASSIGNMENT = rf"{_QUOTES}[ \t]{{0,20}}(?:=>|[:=]){_QUOTES}[ \t]{{0,20}}{_QUOTES}"
_ADDRESS_START = r"://[^\s/:@]{0,200}:"


class ShortPasswords:
    """Masks each one in an address (`://ops:abc@`) and beside a name (`DB_PASSWORD=abc`), and nowhere else."""

    def __init__(self, by_variable: Mapping[str, frozenset[str]]) -> None:
        self.by_variable = by_variable
        passwords = {password for own in by_variable.values() for password in own}
        forms = {form for password in passwords for form in json_forms(password)}
        self.forms = tuple(sorted(forms, key=len, reverse=True))
        if not forms:
            return
        any_name = "(?i:{})".format("|".join([*map(re.escape, by_variable), *_PASSWORD_NAMES]))
        any_form = "|".join(map(re.escape, self.forms))
        starts = {form[:length] for form in forms for length in range(1, len(form) + 1)}
        self._in_text = re.compile(
            rf"{any_name}{_ASSIGNMENT}(?P<named>{any_form})(?!\w)|{_ADDRESS_START}(?P<in_address>{any_form})(?=@)"
        )
        self._unfinished = re.compile(
            rf"(?:{any_name}{_ASSIGNMENT}|{_ADDRESS_START})({'|'.join(map(re.escape, starts))})\Z"
        )
        strings = [json.dumps(password, ensure_ascii=escape) for password in passwords for escape in (False, True)]
        values = "|".join(map(re.escape, [*strings, *filter(str.isdecimal, passwords)]))
        self._json_member = re.compile(rf'({any_name}"\s*:\s*)(?:{values})(?![\w.])'.encode(errors="replace"))

    def mask(self, text: str, before: str = "") -> str:
        """`before` is the text that came first, which may hold the name."""
        if not any(form in text for form in self.forms):
            return text
        whole, done = before + text, len(before)
        parts: list[str] = []
        for match in self._in_text.finditer(whole):
            start, end = match.span(match.lastgroup or 0)
            if start >= done:
                parts += (whole[done:start], MASK)
                done = end
        return "".join([*parts, whole[done:]])

    def mask_members(self, data: bytes) -> bytes:
        """Mask the members of JSON objects, where the name and the password are separate values."""
        return self._json_member.sub(rb'\1"%b"' % MASK.encode(), data) if self.forms else data

    def unfinished_length(self, text: str) -> int:
        """How many characters at the end of the text may turn out to be a password when more text follows."""
        if not self.forms:
            return 0
        match = self._unfinished.search(text[-LONGEST_LEAD - len(self.forms[0]) :])
        return len(match[1]) if match else 0


def json_forms(secret: str) -> set[str]:
    """The secret as it is, and as it is written inside a JSON string."""
    return {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
