"""Installs a project's packages on a server, apart from Studio's own."""

import os
import subprocess
import sys
from pathlib import Path

from studio.build.preflight import NotReady
from studio.build.requirements import lists_packages
from studio.project.python.environment import REQUIREMENTS, setup_commands


def install_requirements(root: Path) -> None:
    """Install requirements.txt in the project's `.venv`, which is made if need be. Raises NotReady."""
    if not lists_packages(root):
        return
    # With it, pip would skip a package that only Studio's process can see.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for command in setup_commands(root):
        status = subprocess.run(command, cwd=root, env=environment, stdout=sys.stderr, check=False).returncode
        if status:
            raise NotReady(f"{REQUIREMENTS} could not be installed:", [f"{command[2]} exited with status {status}."])
