"""The project's own `.venv`, whose Python runs its flows."""

import logging
import os
import re
import sys
from pathlib import Path

from studio.errors import StudioError

log = logging.getLogger(__name__)

REQUIREMENTS = "requirements.txt"


def site_packages(root: Path) -> Path | None:
    """Find the folder of installed packages, on any system. One made for this Python comes first."""
    venv = root / ".venv"
    if not venv.is_dir():
        return None
    own = venv / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    if own.is_dir():
        return own
    others = [venv / "Lib/site-packages", *sorted(venv.glob("lib/python*/site-packages"), reverse=True)]
    return next((folder for folder in others if folder.is_dir()), None)


def has_own_packages_only(root: Path) -> bool:
    """Whether the project has a `.venv`, and that does not take packages from the Python that made it."""
    settings = _lines(root / ".venv/pyvenv.cfg")
    is_open = any(re.fullmatch(r"include-system-site-packages\s*=\s*true", line) for line in settings)
    return site_packages(root) is not None and not is_open


def means_project_python(program: str) -> bool:
    """Whether a command's first word stands for the project's Python: that of `.venv`, or else Studio's own."""
    return program in ("python", "python3")


def project_python(root: Path) -> Path:
    """Give the path of the interpreter in `.venv`, which may not exist yet."""
    return root / (".venv/Scripts/python.exe" if os.name == "nt" else ".venv/bin/python")


def setup_commands(root: Path) -> list[list[str]]:
    """Give the commands that make or update `.venv` from requirements.txt. They run in order, in the project."""
    if not (root / REQUIREMENTS).is_file():
        raise StudioError(f"The project has no {REQUIREMENTS}. Create it, with one package a line.")
    python = project_python(root)
    install = [str(python), "-m", "pip", "install", "--disable-pip-version-check", "-r", str(root / REQUIREMENTS)]
    if not python.exists():
        return [[sys.executable, "-m", "venv", str(root / ".venv")], install]
    # It may be of another Python version, and may have been made without pip.
    has_pip = "pip" in installed_modules(root)
    return [install] if has_pip else [[str(python), "-m", "ensurepip"], install]


def typed_commands() -> tuple[str, str]:
    """Give the commands that make `.venv` and install requirements.txt, as a person types them."""
    python = "py" if os.name == "nt" else "python3"
    return f"{python} -m venv .venv", f"{project_python(Path())} -m pip install -r {REQUIREMENTS}"


def installed_modules(root: Path) -> dict[str, str]:
    """Map each top-level name that `.venv` offers to `package==version`, or to "" where that is not known.

    Editable installs count too. Nothing in `.venv` is run.
    """
    site = site_packages(root)
    if site is None:
        return {}
    folders = [site]
    for path_file in site.glob("*.pth"):
        folders += [site / line for line in _lines(path_file) if not line.startswith("#")]
    names: set[str] = set()
    for folder in filter(os.path.isdir, folders):  # a line of a .pth file may also be code
        names.update(entry.name.partition(".")[0] for entry in folder.glob("*"))
    modules = dict.fromkeys(names, "")
    for metadata in site.glob("*-*.dist-info"):
        package, _, version = metadata.stem.partition("-")
        for name in _lines(metadata / "top_level.txt") or ({package.lower()} & names):
            modules[name] = f"{package}=={version}"
    return modules


def _lines(file: Path) -> list[str]:
    """Give the lines of a file that are not blank. None at all when it cannot be read."""
    try:
        return [line.strip() for line in file.read_text("utf-8", "replace").splitlines() if line.strip()]
    except OSError as error:
        log.debug("Skipped %s: %s", file, error.strerror)
        return []
