"""Keys inside the files that go into an archive."""

import re
from pathlib import Path

from dotenv import dotenv_values

from studio.analysis.diagnostics.families.hardcoded_secrets import check_file
from studio.build.preflight import needed_keys
from studio.project.loading.sources import Source
from studio.project.python.environment import REQUIREMENTS
from studio.project.snapshot import Project
from studio.secrets.detection import SHORTEST_SECRET, URL_PASSWORD, keys_in
from studio.secrets.keys import Secrets

OVERLAP_BYTES = 8192  # chunks overlap by more than any key is long
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\[rn])+[A-Za-z0-9+/:-]{9}")
_TO_ASCII = bytes(range(128)) + b"?" * 128  # the shapes of keys are ASCII, and other text is slow to search
_STAND_IN = re.compile(r"[a-z]{1,11}")  # such as `postgres` or `changeme`, which any text may hold
_SAMPLES = (".example", ".sample", ".template", ".dist")


class LeakFinder:
    def __init__(self, project: Project) -> None:
        self._variables = {key.encode(errors="replace"): variable for key, variable in _known_keys(project).items()}

    def fault(self, name: str, data: bytes, vouched: bool) -> str | None:
        """The author can vouch for what only looks like a key, but never for a real one."""
        for key, variable in self._variables.items():
            if key in data:
                return f"{name} holds the value of a key, {variable}. Remove it."
        if vouched:
            return None
        text = data.translate(_TO_ASCII).decode()
        if (
            _PRIVATE_KEY.search(data)
            or any(check_file(Source(name, text)))
            or (name == REQUIREMENTS and URL_PASSWORD.search(text))
        ):
            return f"{name} holds what looks like a key. Move it to .env; if it is none, add `!{name}` to .buildignore."
        return None


def _known_keys(project: Project) -> dict[str, str]:
    """Each with the name of its variable."""
    secrets = Secrets(project.root)
    for variable, _ in needed_keys(project.team):
        secrets.get(variable)
    for interface in project.team.config.llm_interfaces.values():
        if interface.api_key_env:
            secrets.get(interface.api_key_env)
    found = dict(secrets.variable_of)
    for path in {*project.root.glob(".env*"), *project.root.glob("*.env")}:
        if path.is_file() and not path.name.endswith(_SAMPLES):
            found |= {key: name for name, value in _variables(path).items() for key in keys_in(name, value)}
    return {key: name for key, name in found.items() if len(key) >= SHORTEST_SECRET and not _STAND_IN.fullmatch(key)}


def _variables(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return {name: value for name, value in dotenv_values(stream=file, interpolate=False).items() if value}
