"""The steps of the deployment guide, for a project whose pins conflict with Studio's."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.environments import make_venv
from tests.support.harness import echo
from tests.support.provider import call
from tests.support.serving import serve_process

WHEEL = "wheels/msgspec-0.0.1-py3-none-any.whl"  # Studio cannot run on this version of a package that it needs
WHEEL_FILES = {
    "msgspec/__init__.py": "__version__ = '0.0.1'\n",
    "msgspec-0.0.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: msgspec\nVersion: 0.0.1\n",
    "msgspec-0.0.1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "msgspec-0.0.1.dist-info/RECORD": "msgspec/__init__.py,,\n",
}


def studio(*words):
    return subprocess.run([sys.executable, "-m", "studio", *words], capture_output=True, text=True, check=False)


@pytest.fixture
def archive(harness, tmp_path_factory):
    (harness.root / "wheels").mkdir()
    with zipfile.ZipFile(harness.root / WHEEL, "w") as wheel:
        for name, text in WHEEL_FILES.items():
            wheel.writestr(name, text)
        wheel.extractall(make_venv(harness.root))
    harness.write("=== requirements.txt\n--no-index\n--find-links wheels\nmsgspec==0.0.1\n")
    harness.flows('''
        import msgspec
        from pathlib import PurePath

        def version(file: PurePath = PurePath()) -> str:
            """Name the version."""
            return msgspec.__version__
    ''')
    harness.agents(main="tools: [version]")
    harness.respond(main=[call("version"), echo])
    path = tmp_path_factory.mktemp("server") / "shop.zip"
    built = harness.cli("build", "-o", path)
    assert built.returncode == 0, built.stderr
    return path


async def test_a_server_runs_flows_on_their_own_pins_once_they_are_installed(archive):
    refused = studio("serve", archive, "--check")
    assert (refused.returncode, "lists `msgspec==0.0.1`, but" in refused.stderr) == (1, True)
    assert "--install" in refused.stderr
    installed = studio("serve", archive, "--install", "--check")
    assert (installed.returncode, installed.stdout) == (0, "The project is ready to be served.\n"), installed.stderr
    async with serve_process(archive) as (_, caller):
        assert (await caller.turn())[-1]["answer"] == "0.0.1"


def test_a_server_needs_no_venv_while_studios_packages_fit_the_pins(harness):
    harness.agents(main="")
    harness.write("=== requirements.txt\nmsgspec>0.0.1\npyyaml==1; python_version < '3'\n")
    assert harness.cli("serve", "--check").returncode == 0
