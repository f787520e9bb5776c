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
async def stored(harness):
    """The one turn of a project that has since become read-only."""
    harness.agents(main="")
    harness.respond(main="Hello")
    done = await harness.run()
    await harness.close()
    modes = {path: path.stat().st_mode for path in (harness.root, *harness.root.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    yield done
    assert ({harness.root, *harness.root.rglob("*")}, len(harness.provider.requests)) == (set(modes), 1)
    for path, mode in modes.items():
        path.chmod(mode)


def python(launcher, *words):
    return subprocess.run([*launcher, sys.executable, *words], capture_output=True, text=True)


def test_a_command(harness, stored, launcher):
    refused = python(launcher, "-m", "studio", "run", harness.root, "main", "Again")
    assert (refused.returncode, ADVICE in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    assert "Hello" in python(launcher, "-m", "studio", "trace", harness.root).stdout


def test_a_script(harness, stored, launcher):
    assert ADVICE in python(launcher, "-c", SCRIPT, harness.root).stdout


def test_a_server_does_not_start(harness, stored, launcher):
    refused = python(launcher, "-m", "studio", "serve", harness.root, "--port", "0")
    assert (refused.returncode, refused.stdout, ADVICE in refused.stderr) == (2, "", True)
