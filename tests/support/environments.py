"""Virtual environments for a project, made without the network."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from studio.project.python.environment import site_packages


def make_venv(root, python=sys.executable):
    """Make the project's `.venv`, and give its folder of packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    return site_packages(root)


def python_of(version):
    """Find an interpreter such as 3.10, or skip the test."""
    candidates = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", ""], capture_output=True, check=False).returncode == 0:
            return python
    return pytest.skip(f"Python {version} is not installed")
