"""Which inputs of a chat are secrets.

The history keeps them as they were given, because flows need them in later turns. Whatever reads the history for
someone else masks their values.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from studio.core.records import Chat
from studio.core.steps import AgentRun, Step, inputs_of
from studio.secrets.mask import MASK
from studio.secrets.redaction import NO_VALUE, FieldValues, Masker, parsed_json
from studio.store.journal import Journal
from studio.util.lazy import lazy_pattern

_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These match a name's words in small letters, joined by `_`. The last word decides: `token_type` is no secret.
_SECRET_NAME = lazy_pattern(
    r"(?:token|(?:access|refresh|api|auth)_tokens|secrets?|pass_?w(?:or)?ds?|pass_?phrase|passcode|credentials?"
    r"|(?:api|access|secret|private|signing|encryption|session|license|subscription|master|auth)_?keys?"
    r"|(?<![a-z])(?:pwd|pin|otp|jwt|bearer|cookies?|authorization|auth_header)|(?:db|user|smtp)_pass)"
    r"(?:_(?:value|header|string|json|pem|base|b))?$"  # `_b` and `_base` are what is left of `b64` and `base64`
)
_ORDINARY_NAME = lazy_pattern(
    r"(?:^|_)(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|idempotency|stop|eos|max)"
    r"_?token$|^(?:is|has|use|needs?|requires?|show|include)_"
)
# `stripe_key` may be a key or a name, so its value decides. These are always names.
_ORDINARY_KEY_NAME = lazy_pattern(
    r"(?:sort|partition|primary|foreign|public|publishable|cache|idempotency|object|row|customer|tenant|user)_key$"
)
_RANDOM_RUN = lazy_pattern(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z0-9]{16}|^sk[-_]\S{8}")
_URL_PASSWORD = lazy_pattern(r"://[^\s/:@]*:([^\s/@]+)@")
_SCHEME = lazy_pattern(r"(?:bearer|basic|token) +", re.IGNORECASE)


@lru_cache(1024)
def _words_of(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()


def is_secret_name(name: str) -> bool:
    """Whether an input of this name is a secret: `access_token` and `apiKey` are, `page_token` and `sort_key` not."""
    words = _words_of(name)
    return bool(_SECRET_NAME.search(words)) and not _ORDINARY_NAME.search(words)


def secrets_by_name(inputs: Any) -> Iterator[tuple[str, str]]:
    """Yield each secret in the inputs, at any depth, with the name that it stands under."""
    pending: list[tuple[str, Any, bool]] = [("", inputs, False)]
    while pending:
        name, value, is_secret = pending.pop()
        if isinstance(value, dict):
            for key, item in value.items():
                if is_secret:
                    pending.append((name, item, True))
                else:
                    pending.append((str(key), item, is_secret_name(str(key))))
        elif isinstance(value, list | tuple):
            pending += [(name, item, is_secret) for item in value]
        elif isinstance(value, str) and (parsed := parsed_json(value)) is not None:
            pending.append((name, parsed, is_secret))  # the window and the command line give a mapping as JSON text
        elif (text := str(value).strip()).lower() in NO_VALUE:
            continue
        elif is_secret or _looks_like_a_key(name, text):
            yield name, text
        elif name:
            yield from ((name, password) for password in _URL_PASSWORD.findall(text) if password != MASK)


def _looks_like_a_key(name: str, text: str) -> bool:
    words = _words_of(name)
    is_named_key = words.rpartition("_")[2] in ("key", "auth") and not _ORDINARY_KEY_NAME.search(words)
    return is_named_key and bool(_RANDOM_RUN.search(text))


def secret_values(inputs: Any) -> set[str]:
    """List the secrets in the inputs, also without `Bearer` and as an address would spell them."""
    values = set()
    for _, text in secrets_by_name(inputs):
        scheme = _SCHEME.match(text)
        bare = text[scheme.end() :] if scheme else text
        encoded = bare.encode(errors="replace")
        values |= {bare, unquote(bare), quote(encoded), quote(encoded, safe=""), quote_plus(encoded)}
    return values


def inputs_of_runs(steps: Iterable[Step]) -> list[Any]:
    """List every set of inputs that the steps were given."""
    found: list[Any] = []
    for step in steps:
        if inputs := inputs_of(step):
            found.append(inputs)
        if isinstance(step, AgentRun):
            found += step.renewed_inputs
    return found


def chat_secrets(journal: Journal, chat: Chat) -> set[str]:
    """Collect the values that the chat's secret inputs have now or had before, and those of its sub-agents."""
    return secret_values([chat.inputs, journal.run_inputs(chat.id)])


def input_masker(secrets: set[str]) -> Masker | None:
    """Make a masker for the secrets, or None when there are none."""
    return Masker(FieldValues(()), secrets) if secrets else None
