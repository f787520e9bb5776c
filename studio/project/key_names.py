"""Which variables hold keys."""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?!\$\{)([^\s/@]+)@")
_DSN_PASSWORD = re.compile(r"\b(?:password|pwd)=([^\s;&]+)", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(?:(?:(?<![A-Z])|API|ACCESS|PRIVATE)KEYS?|TOKEN|SECRETS?|PASSW(?:OR)?D|PASSPHRASE)(?![A-Z])"
)
_SURELY_SECRET = re.compile(r"KEYS?[_\d]*$|API|TOKEN|SECRET|PASS")
_SETTING_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE|LIMIT|BUDGET|TTL)$"
    r"|(?:SORT|PARTITION|PRIMARY|PUBLIC|GIT_CONFIG)_KEY"
)
_ADDRESS_NAME = re.compile(r"URL|URI|DSN|CONN|PROXY")
# Masking such a value would change what models read: a password like `postgres`, or SSH_KEY_PACKAGE=openssh-client.
_ORDINARY_PASSWORD = re.compile(r"[a-z]{,12}|[0-9]{,12}")
_PLAIN_WORDS = re.compile(r"(?!sk-)[A-Za-z][a-z]{,14}(?:[-_. ][A-Za-z][a-z]{,14})*")


@cache
def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper()) and not _SETTING_NAME.search(name.upper()))


@cache
def may_hold_a_key(name: str) -> bool:
    return names_a_secret(name) or bool(_ADDRESS_NAME.search(name.upper()))


def keys_in(name: str, value: str) -> Iterator[str]:
    """The whole value where the name says so, and any password inside an address."""
    value = value.strip()
    if names_a_secret(name) and not _is_ordinary(name.upper(), value):
        yield value
    for password in URL_PASSWORD.findall(value) + _DSN_PASSWORD.findall(value):
        if not _ORDINARY_PASSWORD.fullmatch(password):
            yield from (password, unquote(password))


def _is_ordinary(name: str, value: str) -> bool:
    if "PASSW" in name:
        return bool(_ORDINARY_PASSWORD.fullmatch(value))
    return not _SURELY_SECRET.search(name) and bool(_PLAIN_WORDS.fullmatch(value))
