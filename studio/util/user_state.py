"""What is remembered for the user, outside any project."""

import logging
import os
from pathlib import Path

import msgspec

from studio.util.atomic import write_atomically

log = logging.getLogger(__name__)

_MAX_RECENT = 12


def data_folder() -> Path:
    """Give `$STUDIO_HOME`, or the system's place for application data. It may not exist yet."""
    if chosen := os.environ.get("STUDIO_HOME"):
        return Path(chosen)
    from platformdirs import user_data_path

    return user_data_path("subagent-studio", appauthor=False)


def recent_projects() -> list[Path]:
    """List the recent projects that still exist, latest first."""
    return [Path(path) for path in _read("recent") if Path(path).is_dir()]


def remember_project(root: Path) -> None:
    """Put a project first among the recent ones."""
    paths = dict.fromkeys([str(root.resolve()), *_read("recent")])
    _write("recent", list(paths)[:_MAX_RECENT])


def is_trusted(root: Path) -> bool:
    """Whether the user has agreed to run this project's code."""
    return str(root.resolve()) in _read("trusted")


def trust_project(root: Path) -> None:
    if not is_trusted(root):
        _write("trusted", [*_read("trusted"), str(root.resolve())])


def distrust_project(root: Path) -> None:
    if is_trusted(root):
        _write("trusted", [path for path in _read("trusted") if path != str(root.resolve())])


def _read(name: str) -> list[str]:
    try:
        return msgspec.json.decode((data_folder() / f"{name}.json").read_bytes(), type=list[str])
    except (OSError, ValueError) as error:
        log.debug("No %s projects are remembered: %s", name, error)
        return []


def _write(name: str, paths: list[str]) -> None:
    data_folder().mkdir(parents=True, exist_ok=True)
    write_atomically(data_folder() / f"{name}.json", msgspec.json.encode(paths))
