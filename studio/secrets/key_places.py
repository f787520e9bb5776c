"""Where a variable is set, for a person who stores and removes keys."""

import os
import re
from pathlib import Path
from typing import Literal

from studio.errors import StudioError
from studio.secrets.dotenv_file import remove_variable, set_variable
from studio.secrets.keys import KEYS_FILE, Secrets, delete_key, stored_key

KeyPlace = Literal["environment", ".env", "keyring"]


def key_place(root: Path, name: str) -> KeyPlace | None:
    """Tell where a run would find the variable. None if it is not set. The keyring can block while it is locked."""
    if os.environ.get(name):
        return "environment"
    if Secrets(root).dotenv.get(name):
        return ".env"
    return "keyring" if stored_key(root, name) else None


def store_for_flows(root: Path, name: str, value: str) -> KeyPlace:
    """Store a variable in the project's `.env`. Flows are given that file, and nothing of the keyring."""
    check_variable_name(name)
    set_variable(root / KEYS_FILE, name, value)
    return ".env"


def remove_key(root: Path, name: str) -> None:
    """Remove the stored key that a run would find. One in `.env` goes alone, since other projects use the keyring."""
    if name in Secrets(root).dotenv:
        remove_variable(root / KEYS_FILE, name)
    else:
        delete_key(root, name)


def check_variable_name(name: str) -> None:
    """Raise StudioError unless a variable can have that name."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise StudioError(f"`{name}` cannot name a variable. Use letters, digits and `_`, as in SHOP_TOKEN.")
