"""The project's own `.venv`, whose packages its flows may import."""

import os
import sys
from pathlib import Path

from studio.errors import StudioError

REQUIREMENTS = "requirements.txt"


def site_packages(root: Path) -> Path | None:
    """The folder of installed packages, on any system. One made for this Python comes first."""
    venv = root / ".venv"
    if not venv.is_dir():
        return None
    own = venv / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    if own.is_dir():
        return own
    others = [venv / "Lib/site-packages", *sorted(venv.glob("lib/python*/site-packages"), reverse=True)]
    return next((folder for folder in others if folder.is_dir()), None)


def means_project_python(program: str) -> bool:
    """Whether a command's first word stands for the project's Python: that of `.venv`, or else Studio's own."""
    return program in ("python", "python3")


def project_python(root: Path) -> Path:
    """Give the path of the interpreter in `.venv`, which may not exist yet."""
    return root / (".venv/Scripts/python.exe" if os.name == "nt" else ".venv/bin/python")


def setup_commands(root: Path) -> list[list[str]]:
    """The commands that make or update `.venv` from requirements.txt, to be run in order in the project folder."""
    if not (root / REQUIREMENTS).is_file():
        raise StudioError(f"The project has no {REQUIREMENTS}. Create it, with one package a line.")
    python = project_python(root)
    return [
        # Flows run in this Python, so compiled packages must be built for it.
        [sys.executable, "-m", "venv", str(root / ".venv")],
        [str(python), "-m", "pip", "install", "--disable-pip-version-check", "-r", str(root / REQUIREMENTS)],
    ]


def typed_commands() -> tuple[str, str]:
    """`setup_commands`, as a person types them."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    python = f"py -{version}" if os.name == "nt" else f"python{version}"
    return f"{python} -m venv .venv", f"{project_python(Path())} -m pip install -r {REQUIREMENTS}"


def installed_modules(root: Path) -> dict[str, str]:
    """The top-level names that `.venv` offers, editable installs too, with `package==version` where known.

    Nothing in it is run.
    """
    site = site_packages(root)
    if site is None:
        return {}
    folders = [site, *(site / line for file in site.glob("*.pth") for line in _lines(file) if line[0] != "#")]
    names = {entry.name.partition(".")[0] for folder in folders if os.path.isdir(folder) for entry in folder.glob("*")}  # noqa: PTH112
    found = dict.fromkeys(names, "")
    for folder in site.glob("*-*.dist-info"):
        package, _, version = folder.stem.partition("-")
        for name in _lines(folder / "top_level.txt") or {package.lower()} & names:
            found[name] = f"{package}=={version}"
    return found


def _lines(file: Path) -> list[str]:
    try:
        return [line.strip() for line in file.read_text("utf-8", "replace").splitlines() if line.strip()]
    except OSError:
        return []
