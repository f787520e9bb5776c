"""Where keys are kept, and how they are kept out of everything else."""

import io
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from studio.errors import StudioError
from studio.secrets.detection import is_distinctive, keys_in, may_hold_a_key, short_passwords_in
from studio.secrets.mask import MASK, holds_mask
from studio.secrets.short_passwords import ShortPasswords, json_forms
from studio.util.atomic import write_atomically
from studio.util.text_files import UnreadableText, encode, read_text

KEYS_FILE = ".env"

SERVICE = "subagent-studio"
_BOM = "\ufeff"
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
# Variables that a running flow was given from its project's .env. They are no other project's keys, and may be stale.
exported_names: set[str] = set()


class Secrets:
    """The keys of one project. Safe to share between threads."""

    def __init__(self, root: Path | None) -> None:
        self._path = Path(root, KEYS_FILE) if root else None
        self._lent: dict[str, str] = {}
        self._stamp: tuple[int, int, int] | None = None
        self._dotenv: dict[str, str] = {}
        self._lock = threading.Lock()
        self._encoded: tuple[bytes, ...] = ()
        self.hidden: tuple[str, ...] = ()  # longest first, so that a key that holds another is masked whole
        self.short_passwords = ShortPasswords({})
        self.masks_imported = False  # a chat came from an export, whose masks a model may copy
        self.variable_of: dict[str, str] = {}  # by key
        self._looked_at: set[tuple[str, str]] = set()
        self.refresh()

    def refresh(self) -> None:
        """Learn what has come into the environment or `.env`, so that masking itself never has to look."""
        self._hide_named((name, os.environ.get(name, "")) for name in list(os.environ) if may_hold_a_key(name))
        try:
            self._reread()
        except StudioError:
            return  # whoever asks for a value is told

    @property
    def dotenv(self) -> Mapping[str, str]:
        self._reread()
        return self._dotenv

    def get(self, name: str, *, keyring: bool = True, is_key: bool = True) -> str | None:
        """From the environment, else `.env`, else the keyring, which can block while it is unlocked."""
        ambient = None if name in exported_names else os.environ.get(name)
        found = self._lent.get(name) or ambient or self.dotenv.get(name)
        value = (found or (keyring and _from_keyring(name)) or "").strip()
        if is_key:
            self._hide(name, value)
        return value or None

    def override(self, name: str, value: str) -> None:
        """Use a key that is being tried out and is not stored anywhere."""
        self._lent[name] = value

    def mask(self, text: str, before: str = "") -> str:
        """Mask keys and short passwords. For a piece of a longer text, `before` is what came first."""
        for secret in self.hidden:
            if secret in text:
                text = text.replace(secret, MASK)
        return self.short_passwords.mask(text, before) if self.short_passwords.forms else text

    def mask_json(self, data: bytes) -> bytes:
        """Mask the values in JSON, so that the result is still JSON."""
        for secret in self._encoded:
            if secret in data:
                return self.short_passwords.mask_members(_JSON_STRING.sub(self._masked_string, data))
        return data

    def masked_argument(self, arguments: Mapping[str, object]) -> str | None:
        """The name of the first argument that holds a mask, at any depth. None in a project with nothing to mask."""
        if not (self.hidden or self.short_passwords.forms or self.masks_imported):
            return None
        return next((name for name, value in arguments.items() if MASK in name or holds_mask(value)), None)

    def _masked_string(self, match: re.Match[bytes]) -> bytes:
        text = json.loads(match[0])
        masked = self.mask(text)
        return match[0] if masked == text else json.dumps(masked).encode()

    def _hide_named(self, variables: Iterable[tuple[str, str]]) -> None:
        for variable in variables:
            if variable not in self._looked_at:
                for key in keys_in(*variable):
                    self._hide(variable[0], key)
                if passwords := frozenset(short_passwords_in(*variable)):
                    self._hide_short(variable[0], passwords)
                self._looked_at.add(variable)

    def _hide(self, name: str, key: str) -> None:
        if key in self.hidden or not is_distinctive(key):
            return
        with self._lock:
            self.variable_of |= dict.fromkeys(json_forms(key), name)
            self.hidden = tuple(sorted(self.variable_of, key=len, reverse=True))
            self._encode()

    def _hide_short(self, name: str, passwords: frozenset[str]) -> None:
        with self._lock:
            known = self.short_passwords.by_variable
            self.short_passwords = ShortPasswords({**known, name: passwords.union(known.get(name, ()))})
            self._encode()

    def _encode(self) -> None:
        self._encoded = tuple(value.encode(errors="replace") for value in (*self.hidden, *self.short_passwords.forms))

    def _reread(self) -> None:
        if not (self._path and self._path.is_file()):  # a virtual environment is sometimes a folder named .env
            self._stamp, self._dotenv = None, {}
            return
        status = self._path.stat()
        stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        if stamp != self._stamp:
            from dotenv import dotenv_values

            text = io.StringIO(_read(self._path).removeprefix(_BOM), newline=None)
            values = dotenv_values(stream=text, interpolate=False)  # a `$` in a key is part of it
            self._dotenv = {name: value for name, value in values.items() if value is not None}
            self._hide_named(self._dotenv.items())
            self._stamp = stamp


def store_key(root: Path, name: str, value: str) -> Literal["keyring", ".env"]:
    """Keep a key in the system keyring or, where there is none, in the project's `.env`."""
    value = value.strip()
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise StudioError(f"`{name}` cannot name a variable. Use letters, digits and `_`, as in OPENAI_API_KEY.")
    check_key(value)
    path = Path(root, KEYS_FILE)
    if _to_keyring(name, value):
        if path.is_file():
            _edit_dotenv(path, name, None)  # .env is asked first, so an old key there would win
        return "keyring"
    _edit_dotenv(path, name, value)
    return ".env"


def check_key(value: str, called: str = "The key") -> None:
    if not re.fullmatch(r"[!-~]+", value):
        raise StudioError(f"{called} is empty, or holds a space, a line break or an unusual character. Paste it again.")


def _from_keyring(name: str) -> str | None:
    try:
        import keyring

        return keyring.get_password(SERVICE, name)
    except Exception:  # each back end has its own way of saying that it is absent or locked
        return None


def _to_keyring(name: str, value: str) -> bool:
    try:
        import keyring

        keyring.set_password(SERVICE, name, value)
    except Exception:
        return False
    return _from_keyring(name) == value  # the null back end takes a key and forgets it


def _read(path: Path) -> str:
    try:
        file = read_text(path)
        return encode(file.text, file.style).decode()
    except UnreadableText as error:
        raise StudioError(f"Cannot read .env. {error}") from None
    except OSError as error:
        raise StudioError(f"Cannot read .env: {error.strerror}.") from None


def _edit_dotenv(path: Path, name: str, value: str | None) -> None:
    """Set or remove one variable, and leave every other byte as it is."""
    from dotenv.parser import parse_stream

    before = _read(path) if path.exists() else ""
    newline = "\r\n" if "\r\n" in before else "\n"
    assignment = re.compile(
        rf"((?:export[ \t]+)?'?{name}'?[ \t]*=[ \t]*)"
        r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.*?(?=[ \t]+#|[\r\n]|$))"""
        r"([^\r\n]*(?:\r\n|\r|\n|$))"
    )
    parts, found = [_BOM if before.startswith(_BOM) else ""], 0
    for binding in parse_stream(io.StringIO(before.removeprefix(_BOM), newline="")):
        text = binding.original.string
        if binding.key == name and (match := assignment.search(text)):
            found += 1
            text = text[: match.start()] + ("" if value is None else match[1] + _quoted(value) + match[2])
        parts.append(text)
    after = "".join(parts)
    if value is not None and not found:
        gap = newline if after.removeprefix(_BOM) and not after.endswith(("\n", "\r")) else ""
        after += f"{gap}{name}={_quoted(value)}{newline}"
    if value is not None or after != before:
        _write_privately(path, after)


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.:/+=@-]+", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _write_privately(path: Path, text: str) -> None:
    try:
        write_atomically(path, text.encode(), private=True)
    except OSError as error:
        raise StudioError(f"Cannot write .env: {error.strerror}.") from None
