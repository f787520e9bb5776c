"""Which variables hold keys."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

SHORTEST_SECRET = 8  # shorter values, such as the `ollama` that stands in for a key, turn up in ordinary text
URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?!\$\{)([^\s/@]+)@")
_DSN_PASSWORD = re.compile(r"\b(?:password|pwd)=([^\s;&]+)", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(?:(?:(?<![A-Z])|API|ACCESS|PRIVATE)KEYS?|TOKEN|SECRETS?|PASSW(?:OR)?D|PASSPHRASE|_PASS$|_PWD$)(?![A-Z])"
)
_SURELY_SECRET = re.compile(r"(?:ACCESS|PRIVATE)_?KEY|API|TOKEN|SECRET|PASS|PWD")
# `DB_PASSWORD` holds a password, and `PASSWORD_POLICY` does not.
_ENDS_IN_SECRET = re.compile(r"(?:KEY|TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|PASS|PWD)[_\d]*$")
_SETTING_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE|LIMIT|BUDGET|TTL)$"
    r"|(?:SORT|PARTITION|PRIMARY|FOREIGN|PUBLIC|CACHE|IDEMPOTENCY|GIT_CONFIG)_?KEY"
)
_ADDRESS_NAME = re.compile(r"URL|URI|DSN|CONN|PROXY")
# Masking such a value would change what models read: a password like `postgres`, or SSH_KEY_PACKAGE=openssh-client.
_ONE_WORD = re.compile(r"[A-Za-z][a-z]{,11}|[A-Z]{,12}")
_NUMERIC_PASSWORD = re.compile(r"[0-9]{,12}")
_PLAIN_WORDS = re.compile(r"(?!sk-)[A-Za-z][a-z]{,14}(?:[-_. :/](?:[A-Za-z][a-z]{,14}|v?[0-9]{1,4}))*")
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null")


@cache
def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper()) and not _SETTING_NAME.search(name.upper()))


@cache
def may_hold_a_key(name: str) -> bool:
    return names_a_secret(name) or bool(_ADDRESS_NAME.search(name.upper()))


def is_distinctive(value: str) -> bool:
    """Whether the value can be masked wherever it stands, because ordinary text would not hold it."""
    return len(value) >= SHORTEST_SECRET and not _ONE_WORD.fullmatch(value)


def keys_in(name: str, value: str) -> Iterator[str]:
    """The distinctive secrets of a variable: its whole value where the name says so, and passwords in an address."""
    value = value.strip()
    if names_a_secret(name) and _is_key(name.upper(), value):
        yield value
    yield from filter(_is_distinctive_password, _passwords_in_address(value))


def short_passwords_in(name: str, value: str) -> set[str]:
    """The secrets of a variable that are too short or too ordinary to be masked wherever they stand."""
    value = value.strip()
    passwords = set(_passwords_in_address(value))
    if names_a_secret(name) and _SURELY_SECRET.search(name.upper()) and _ENDS_IN_SECRET.search(name.upper()):
        passwords.add(value)
    return {password for password in passwords.difference(keys_in(name, value)) if password.lower() not in _SWITCHES}


def _is_key(name: str, value: str) -> bool:
    if "PASS" in name or "PWD" in name:
        return _is_distinctive_password(value)
    return is_distinctive(value) and bool(_SURELY_SECRET.search(name) or not _PLAIN_WORDS.fullmatch(value))


def _is_distinctive_password(password: str) -> bool:
    return is_distinctive(password) and not _NUMERIC_PASSWORD.fullmatch(password)


def _passwords_in_address(value: str) -> Iterator[str]:
    for password in URL_PASSWORD.findall(value) + _DSN_PASSWORD.findall(value):
        yield from (password, unquote(password))
