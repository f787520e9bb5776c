"""Keys inside the files that go into an archive."""

import re
from pathlib import Path

from dotenv import dotenv_values

from studio.checks.written_keys import check_file
from studio.hosts.readiness import needed_keys
from studio.project.environment import REQUIREMENTS
from studio.project.secrets import SHORTEST_SECRET, Secrets, names_a_secret
from studio.project.snapshot import Project
from studio.project.sources import Source

OVERLAP_BYTES = 8192  # chunks overlap by more than any key is long
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\[rn])+[A-Za-z0-9+/:-]{9}")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?!\$\{)([^\s/@]+)@")
_TO_ASCII = bytes(range(128)) + b"?" * 128  # the shapes of keys are ASCII, and other text is slow to search
_STAND_IN = re.compile(r"[a-z]{1,11}")  # such as `postgres` or `changeme`, which any text may hold
_SAMPLES = (".example", ".sample", ".template", ".dist")


class LeakFinder:
    def __init__(self, project: Project) -> None:
        self._values = [value.encode(errors="replace") for value in _known_keys(project)]

    def fault(self, name: str, data: bytes, vouched: bool) -> str | None:
        """The author can vouch for what only looks like a key, but never for a real one."""
        if any(value in data for value in self._values):
            return f"{name} holds the value of a key from the environment, a .env file or the keyring. Remove it."
        if vouched:
            return None
        text = data.translate(_TO_ASCII).decode()
        if (
            _PRIVATE_KEY.search(data)
            or any(check_file(Source(name, text)))
            or (name == REQUIREMENTS and _URL_PASSWORD.search(text))
        ):
            return f"{name} holds what looks like a key. Move it to .env; if it is none, add `!{name}` to .buildignore."
        return None


def _known_keys(project: Project) -> set[str]:
    secrets = Secrets(project.root)
    for variable, _ in needed_keys(project.team):
        secrets.get(variable)
    for interface in project.team.config.llm_interfaces.values():
        if interface.api_key_env:
            secrets.get(interface.api_key_env)
    passwords = []
    for path in {*project.root.glob(".env*"), *project.root.glob("*.env")}:
        if path.is_file() and not path.name.endswith(_SAMPLES):
            for name, value in _variables(path).items():
                passwords += _URL_PASSWORD.findall(value)
                if names_a_secret(name):
                    passwords.append(value.strip())
    found = {*secrets.hidden, *passwords}
    return {value for value in found if len(value) >= SHORTEST_SECRET and not _STAND_IN.fullmatch(value)}


def _variables(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return {name: value for name, value in dotenv_values(stream=file, interpolate=False).items() if value}
