"""What checks may read beyond the snapshot: the disk, environment variables and installed packages."""

import os
import sys
from contextlib import suppress
from datetime import date
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from studio.project.loading.disk import Disk
from studio.project.python.environment import site_packages
from studio.project.python.imports import python_files

if TYPE_CHECKING:
    from studio.secrets.keys import Secrets


class Environment:
    """The machine and the process in which a project is checked. Paths are relative to the project."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self._root / path)  # noqa: PTH113 (unlike Path.is_file, it never raises)

    def python_files(self, folder: str) -> list[str]:
        """List the files that can be imported from a folder, at any depth."""
        return python_files(self._root, folder)

    def read_text(self, path: str) -> str | None:
        """Read a file under the loader's limits. One that is absent or unreadable gives None."""
        text = Disk(self._root).text(path)
        return text if isinstance(text, str) else None

    def has_key(self, variable: str) -> bool:
        """Whether the variable is set in the environment or in `.env`. Raises StudioError if `.env` is unreadable."""
        return bool(self._secrets.get(variable, keyring=False))  # the keyring may open a dialog

    def today(self) -> date:
        """Give today's date, or the one in `STUDIO_TODAY`, with which a check gives the same result on any day."""
        with suppress(ValueError):
            return date.fromisoformat(os.environ.get("STUDIO_TODAY", ""))
        return date.today()

    def uses_litellm_proxy(self) -> bool:
        return bool(os.environ.get("USE_LITELLM_PROXY"))

    def has_venv(self) -> bool:
        return site_packages(self._root) is not None

    def venv_has_other_python(self) -> bool:
        """Whether the project has a `.venv` that may be of another Python version than Studio's."""
        folder = site_packages(self._root)
        own = f"python{sys.version_info.major}.{sys.version_info.minor}"
        return folder is not None and folder.parent.name != own

    def studio_has_module(self, module: str) -> bool:
        """Whether Studio's own Python can import the top-level module. Nothing is imported to find out."""
        return _is_importable(module)

    @cached_property
    def _secrets(self) -> "Secrets":
        from studio.secrets.keys import Secrets

        return Secrets(self._root)


@cache
def _is_importable(module: str) -> bool:
    return module in sys.stdlib_module_names or module in sys.modules or find_spec(module) is not None
