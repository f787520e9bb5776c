"""Where API keys are stored, and how they are masked in what a run produces."""

import json
import logging
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from studio.errors import StudioError
from studio.secrets.detection import is_distinctive, keys_in, may_hold_a_key, short_passwords_in
from studio.secrets.dotenv_file import read_variables, remove_variable, set_variable
from studio.secrets.mask import MASK, holds_mask, json_forms
from studio.secrets.short_passwords import ShortPasswords
from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

KEYS_FILE = ".env"
SERVICE = "subagent-studio"  # in the system keyring
SIGN_IN_PREFIX = "MCP_OAUTH_"  # of the variables that hold the tokens of a sign-in
_MAX_SIGN_IN_KEYS = 32  # of one variable. Each refresh brings new ones, and masking takes time for every key.
_JSON_STRING = lazy_pattern(rb'"(?:[^"\\]++|\\.)*+"')


class Secrets:
    """The keys of one project. Each one that it has seen is masked from then on. Safe to share between threads."""

    def __init__(self, root: Path | None) -> None:
        self.hidden: tuple[str, ...] = ()  # longest first, so that a key that holds another is masked whole
        self.variable_of: dict[str, str] = {}  # by key
        self.short_passwords = ShortPasswords({})
        self.masks_imported = False  # a chat came from an export, whose masks a model may copy
        self.follows_changes = True  # off for tests, which run on the project as it was when they began
        self._path = Path(root, KEYS_FILE) if root else None
        self._overrides: dict[str, str] = {}
        self._dotenv: dict[str, str] = {}
        self._dotenv_stamp: tuple[int, int, int] | None = None
        self._encoded: tuple[bytes, ...] = ()  # the keys and the short passwords
        self._examined: set[tuple[str, str]] = set()  # variables, each with a value that it had
        self._lock = threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Learn what has come into the environment or `.env`, so that masking itself never has to look."""
        if not self.follows_changes:
            return
        for name in filter(may_hold_a_key, os.environ):
            self._examine(name, os.environ.get(name, ""))
        try:
            self._read_dotenv()
        except StudioError:
            log.debug("%s cannot be read", self._path)  # whoever asks for a value gets the error

    @property
    def dotenv(self) -> Mapping[str, str]:
        """The variables of `.env` as it is now. Raises StudioError when it cannot be read."""
        self._read_dotenv()
        return self._dotenv

    def get(self, name: str, *, keyring: bool = True, is_key: bool = True) -> str | None:
        """Look a variable up in the environment, then `.env`, then the keyring, which can block while locked."""
        value = self._overrides.get(name) or os.environ.get(name) or self.dotenv.get(name)
        if not value and keyring:
            value = _from_keyring(name)
        value = (value or "").strip()
        if is_key:
            self._add_key(name, value)
        return value or None

    def override(self, name: str, value: str) -> None:
        """Use a key that is being tried out and is not stored anywhere."""
        self._overrides[name] = value

    def hide(self, name: str, key: str) -> None:
        """Mask a key that came from elsewhere, such as a token inside the variable `name`."""
        self._add_key(name, key)

    def mask(self, text: str, before: str = "") -> str:
        """Mask keys and short passwords. For a piece of a longer text, `before` is what came first."""
        for secret in self.hidden:
            if secret in text:
                text = text.replace(secret, MASK)
        return self.short_passwords.mask(text, before) if self.short_passwords.forms else text

    def mask_json(self, data: bytes) -> bytes:
        """Mask the values in JSON, so that the result is still JSON."""
        for key in self._encoded:
            if key in data:
                break
        else:
            if not self.short_passwords.may_be_in(data):
                return data
        return self.short_passwords.mask_members(_JSON_STRING.sub(self._mask_json_string, data))

    def masked_argument(self, arguments: Mapping[str, object]) -> str | None:
        """Name the first argument that holds a mask, at any depth. None in a project with nothing to mask."""
        if not (self.hidden or self.short_passwords.forms or self.masks_imported):
            return None
        return next((name for name, value in arguments.items() if MASK in name or holds_mask(value)), None)

    def _mask_json_string(self, match: re.Match[bytes]) -> bytes:
        text = json.loads(match[0])
        masked = self.mask(text)
        return match[0] if masked == text else json.dumps(masked, ensure_ascii=False).encode(errors="replace")

    def _examine(self, name: str, value: str) -> None:
        """Learn the secrets that a variable holds."""
        if (name, value) in self._examined:
            return
        for key in keys_in(name, value):
            self._add_key(name, key)
        if passwords := short_passwords_in(name, value):
            self._add_short_passwords(name, frozenset(passwords))
        self._examined.add((name, value))

    def _add_key(self, name: str, key: str) -> None:
        if key in self.hidden or not is_distinctive(key):
            return
        with self._lock:
            self.variable_of |= dict.fromkeys(json_forms(key), name)
            if name.startswith(SIGN_IN_PREFIX):
                own = [each for each, variable in self.variable_of.items() if variable == name]
                for expired in own[:-_MAX_SIGN_IN_KEYS]:
                    del self.variable_of[expired]
            self.hidden = tuple(sorted(self.variable_of, key=len, reverse=True))
            self._encoded = tuple(value.encode(errors="replace") for value in self.hidden)

    def _add_short_passwords(self, name: str, passwords: frozenset[str]) -> None:
        with self._lock:
            known = self.short_passwords.by_variable
            self.short_passwords = ShortPasswords({**known, name: passwords.union(known.get(name, ()))})

    def _read_dotenv(self) -> None:
        """Read `.env` again, if it has changed."""
        if not (self._path and self._path.is_file()):  # a virtual environment is sometimes a folder named .env
            self._dotenv_stamp = None
            self._dotenv = {}
            return
        status = self._path.stat()
        stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        if stamp != self._dotenv_stamp:
            self._dotenv = read_variables(self._path)
            for name, value in self._dotenv.items():
                self._examine(name, value)
            self._dotenv_stamp = stamp


def store_key(root: Path, name: str, value: str) -> Literal["keyring", ".env"]:
    """Store a key in the system keyring or, where there is none, in the project's `.env`. Tells which it was."""
    value = value.strip()
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise StudioError(f"`{name}` cannot name a variable. Use letters, digits and `_`, as in OPENAI_API_KEY.")
    check_key(value)
    path = Path(root, KEYS_FILE)
    if _to_keyring(name, value):
        if path.is_file():
            remove_variable(path, name)  # .env is asked first, so an old key there would win
        return "keyring"
    set_variable(path, name, value)
    return ".env"


def stored_key(root: Path, name: str) -> str | None:
    """Give what `store_key` stored, whatever the environment says. The keyring can block while it is locked."""
    path = Path(root, KEYS_FILE)
    from_file = read_variables(path).get(name) if path.is_file() else None
    return from_file or _from_keyring(name)


def delete_key(root: Path, name: str) -> None:
    """Remove a key from the keyring and from the project's `.env`."""
    path = Path(root, KEYS_FILE)
    if path.is_file():
        remove_variable(path, name)
    if _from_keyring(name) is not None:
        import keyring

        keyring.delete_password(SERVICE, name)


def without_sign_ins(variables: Mapping[str, str]) -> dict[str, str]:
    """Leave out the tokens of sign-ins. They are for Studio alone, and change at each refresh."""
    return {name: value for name, value in variables.items() if not name.startswith(SIGN_IN_PREFIX)}


def check_key(value: str, called: str = "The key") -> None:
    """Raise StudioError unless the value could go into an HTTP header. `called` starts the message."""
    if not re.fullmatch(r"[!-~]+", value):
        raise StudioError(f"{called} is empty, or holds a space, a line break or an unusual character. Paste it again.")


def _from_keyring(name: str) -> str | None:
    try:
        import keyring

        return keyring.get_password(SERVICE, name)
    except Exception as error:  # each back end has its own way of saying that it is absent or locked
        log.debug("The keyring did not give %s: %s", name, type(error).__name__)
        return None


def _to_keyring(name: str, value: str) -> bool:
    """Try to store a key in the keyring, and tell whether it is there now."""
    try:
        import keyring

        keyring.set_password(SERVICE, name, value)
    except Exception as error:
        log.debug("The keyring did not take %s: %s", name, type(error).__name__)
        return False
    return _from_keyring(name) == value  # the null back end takes a key and forgets it
