"""Finds keys inside the files that go into an archive."""

from studio.analysis.diagnostics.families.hardcoded_secrets import check_file
from studio.build.preflight import needed_keys
from studio.project.loading.sources import Source
from studio.project.python.environment import REQUIREMENTS
from studio.project.redaction import secrets_of
from studio.project.snapshot import ProjectSnapshot
from studio.secrets.detection import URL_PASSWORD, keys_in
from studio.secrets.dotenv_file import read_variables
from studio.util.lazy import lazy_pattern

OVERLAP_BYTES = 8192  # chunks overlap by more than any key is long
_PRIVATE_KEY = lazy_pattern(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\[rn])+[A-Za-z0-9+/:-]{9}")
_TO_ASCII = bytes(range(128)) + b"?" * 128  # the shapes of keys are ASCII, and other text is slow to search
# Files that are named like `.env` and hold no keys that could be read.
_SAMPLES = (".example", ".sample", ".template", ".dist")
_NOT_TEXT = (".age", ".enc", ".encrypted", ".gpg", ".pgp", ".secret", ".swo", ".swp", ".un~", ".zip")


class LeakFinder:
    """Knows the project's keys, and what keys look like."""

    def __init__(self, project: ProjectSnapshot) -> None:
        """Raises StudioError when a file of keys cannot be read, since its keys could then be shipped unnoticed."""
        self._variables = {key.encode(errors="replace"): variable for key, variable in _known_keys(project).items()}

    def find(self, name: str, data: bytes, allow_lookalikes: bool) -> str | None:
        """Give a message if this part of a file holds a key. The author can allow only what just looks like one."""
        for key, variable in self._variables.items():
            if key in data:
                return f"{name} holds the value of a key, {variable}. Remove it."
        if not allow_lookalikes and _looks_like_a_key(name, data):
            return f"{name} holds what looks like a key. Move it to .env; if it is none, add `!{name}` to .buildignore."
        return None


def _looks_like_a_key(name: str, data: bytes) -> bool:
    text = data.translate(_TO_ASCII).decode()
    if name == REQUIREMENTS and URL_PASSWORD.search(text):
        return True
    return bool(_PRIVATE_KEY.search(data)) or any(check_file(Source(name, text)))


def _known_keys(project: ProjectSnapshot) -> dict[str, str]:
    """Map each key of the project, also those in files such as `.env.production`, to the name of its variable."""
    secrets = secrets_of(project)
    for variable, _ in needed_keys(project.team):
        secrets.get(variable)
    keys = dict(secrets.variable_of)
    for path in {*project.root.glob(".env*"), *project.root.glob("*.env")}:
        if path.is_file() and not path.name.endswith(_SAMPLES + _NOT_TEXT):
            for name, value in read_variables(path).items():
                keys.update(dict.fromkeys(keys_in(name, value), name))
    return keys
