"""Which variables hold secrets, and which of those can be masked wherever they stand.

OPENAI_API_KEY=sk-4f9a81c2d7           a key: ordinary text would not hold it, so it is masked everywhere
DATABASE_URL=postgres://ops:abc@db     `abc` is a short password: masked only in an address or beside a name
TOKEN_LIMIT=40000000                   a setting
"""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

from studio.util.lazy import lazy_pattern

SHORTEST_SECRET = 8  # shorter values, such as the `ollama` that stands in for a key, turn up in ordinary text

# Parts of patterns, which masking uses too.
PASSWORD_WORDS = r"PASSW(?:OR)?D|PASSPHRASE"
URL_USER = r"://[^\s/:@]"  # to be followed by how often the last part repeats

URL_PASSWORD = lazy_pattern(rf"{URL_USER}*:(?!\$\{{)([^\s/@]+)@")
_DSN_PASSWORD = lazy_pattern(r"\b(?:password|pwd)=([^\s;&]+)", re.IGNORECASE)

# For names, in upper case.
_SECRET_NAME = lazy_pattern(
    rf"(?:(?:(?<![A-Z])|API|ACCESS|PRIVATE)KEYS?|TOKEN|SECRETS?|{PASSWORD_WORDS}|_PASS$|_PWD$)(?![A-Z])"
)
_SURELY_SECRET = lazy_pattern(
    r"(?:ACCESS|PRIVATE|CRYPT[A-Z]*|SIGN[A-Z]*|HMAC|MASTER|AUTH|JWT|LICEN[CS]E)_?KEY|API|TOKEN|SECRET|PASS|PWD"
)
# `DB_PASSWORD` holds a password, and `PASSWORD_POLICY` does not.
_ENDS_IN_SECRET = lazy_pattern(rf"(?:KEY|TOKEN|SECRET|{PASSWORD_WORDS}|PASS|PWD)[_\d]*$")
_SETTING_NAME = lazy_pattern(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE|LIMIT|BUDGET|TTL)$"
    r"|(?:SORT|PARTITION|PRIMARY|FOREIGN|PUBLIC|CACHE|IDEMPOTENCY|GIT_CONFIG)_?KEY"
)
_ADDRESS_NAME = lazy_pattern(r"URL|URI|DSN|CONN|PROXY")
_LOGIN_HEADER = lazy_pattern(r"(?:^|_)(?:AUTH|AUTHORIZATION|AUTHENTICATION|COOKIE|JWT)$")
_LOGIN_SCHEME = lazy_pattern(r"\s*(?:bearer|basic|token)\s", re.IGNORECASE)

# For values. Masking one of these would change what models read, as with SSH_KEY_PACKAGE=openssh-client.
_ONE_WORD = lazy_pattern(r"[A-Za-z][a-z]{,11}")
_CAPITALS = lazy_pattern(r"[A-Z]{,12}")
_NUMERIC_PASSWORD = lazy_pattern(r"[0-9]{,12}")
_PLAIN_WORDS = lazy_pattern(r"(?!sk-)[A-Za-z][a-z]{,14}(?:[-_. :/](?:[A-Za-z][a-z]{,14}|v?[0-9]{1,4}))*")
_WORD = lazy_pattern(r"[A-Za-z]{2,}")
_PASSPHRASE_WORDS = 3
EMPTY_VALUES = ("", "true", "false", "none", "null")
_SWITCHES = (*EMPTY_VALUES, "0", "1", "yes", "no", "on", "off")


@cache
def names_a_secret(name: str) -> bool:
    """Whether the name says that the variable's value is a secret."""
    return bool(_SECRET_NAME.search(name.upper()) and not _SETTING_NAME.search(name.upper()))


@cache
def may_hold_a_key(name: str) -> bool:
    """Whether the name is that of a secret, or of an address, which can hold a password."""
    return names_a_secret(name) or bool(_ADDRESS_NAME.search(name.upper()))


def is_credential_header(name: str, value: str) -> bool:
    """Whether an HTTP header proves who is calling. `Authorization` and `X-Api-Key` do; `X-Tenant` does not."""
    name = name.upper().replace("-", "_")
    if _LOGIN_HEADER.search(name) or _LOGIN_SCHEME.match(value):
        return True
    return names_a_secret(name) and bool(_SURELY_SECRET.search(name))


def is_short_or_a_word(value: str) -> bool:
    """Whether the value could be part of ordinary text, as `test` is of `latest`."""
    return len(value) < SHORTEST_SECRET or bool(_ONE_WORD.fullmatch(value))


def is_distinctive(value: str) -> bool:
    """Whether the value can be masked wherever it stands, because ordinary text would not hold it."""
    return not is_short_or_a_word(value) and not _CAPITALS.fullmatch(value)


def keys_in(name: str, value: str) -> Iterator[str]:
    """Find a variable's distinctive secrets: its whole value where the name says so, and passwords in an address."""
    value = value.strip()
    if names_a_secret(name) and _is_key(name.upper(), value):
        yield value
    yield from filter(_is_distinctive_password, _passwords_in_address(value))


def short_passwords_in(name: str, value: str) -> set[str]:
    """Find a variable's secrets that are too short or too ordinary to be masked wherever they stand."""
    value = value.strip()
    passwords = set(_passwords_in_address(value))
    if names_a_secret(name) and _SURELY_SECRET.search(name.upper()) and _ENDS_IN_SECRET.search(name.upper()):
        passwords.add(value)
    passwords.difference_update(keys_in(name, value))
    return {password for password in passwords if password.lower() not in _SWITCHES}


def _is_key(name: str, value: str) -> bool:
    if "PASS" in name or "PWD" in name:
        return _is_distinctive_password(value)
    if not is_distinctive(value):
        return False
    is_passphrase = _ENDS_IN_SECRET.search(name) and len(_WORD.findall(value)) >= _PASSPHRASE_WORDS
    return bool(_SURELY_SECRET.search(name) or is_passphrase or not _PLAIN_WORDS.fullmatch(value))


def _is_distinctive_password(password: str) -> bool:
    return is_distinctive(password) and not _NUMERIC_PASSWORD.fullmatch(password)


def _passwords_in_address(value: str) -> Iterator[str]:
    for password in URL_PASSWORD.findall(value) + _DSN_PASSWORD.findall(value):
        yield password
        yield unquote(password)
