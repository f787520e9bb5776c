"""A project that cannot be written, under a command, a script and a server."""

import os
import subprocess
import sys

import pytest

from tests.support.processes import linux_only

pytestmark = linux_only
ADVICE = "Make its folder writable"
SCRIPT = "import sys, studio; print(studio.open_project(sys.argv[1]).agent('main')('Again').error)"


@pytest.fixture
def launcher():
    """Root may write anywhere, unless it gives up that right."""
    return ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override") if os.getuid() == 0 else ()


@pytest.fixture
async def stored(lab):
    """The one turn of a project that has since become read-only."""
    lab.agents(main="")
    lab.respond(main="Hello")
    done = await lab.run()
    await lab.close()
    modes = {path: path.stat().st_mode for path in (lab.root, *lab.root.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    yield done
    assert ({lab.root, *lab.root.rglob("*")}, len(lab.provider.requests)) == (set(modes), 1)
    for path, mode in modes.items():
        path.chmod(mode)


def python(launcher, *words):
    return subprocess.run([*launcher, sys.executable, *words], capture_output=True, text=True)


def test_a_command(lab, stored, launcher):
    refused = python(launcher, "-m", "studio", "run", lab.root, "main", "Again")
    assert (refused.returncode, ADVICE in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    assert "Hello" in python(launcher, "-m", "studio", "trace", lab.root).stdout


def test_a_script(lab, stored, launcher):
    assert ADVICE in python(launcher, "-c", SCRIPT, lab.root).stdout


def test_a_server_does_not_start(lab, stored, launcher):
    refused = python(launcher, "-m", "studio", "serve", lab.root, "--port", "0")
    assert (refused.returncode, refused.stdout, ADVICE in refused.stderr) == (2, "", True)
