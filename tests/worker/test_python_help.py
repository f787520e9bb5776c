"""jedi reads a project's environment, and runs none of it."""

import sys

import pytest

from studio.protocol.python_help import HelpRequest
from studio.worker.python_help import PythonHelp
from tests.support.files import write_files

SITE = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
MARK = "open({mark!r}, 'w').close()"


@pytest.fixture
def root(tmp_path):
    mark = MARK.format(mark=str(tmp_path / "ran"))
    root = write_files(
        tmp_path / "shop",
        f'''
=== Flows/helpers.py
{mark}
def total(prices: list, tax: float = 0.2) -> float:
    """Add up the prices.

    More words.
    """
=== {SITE}/parcels/__init__.py
{mark}
def track(number: str): ...
=== {SITE}/gi.py
{mark}
=== {SITE}/start.pth
import os; {mark}
{tmp_path / "linked"}
=== .venv/bin/python
#!/bin/sh
touch {tmp_path / "ran"}
''',
    )
    (root / ".venv/bin/python").chmod(0o755)
    write_files(tmp_path / "linked", "=== editable.py\nVERSION = 1\n")
    return root


@pytest.fixture
def ask(root, tmp_path):
    (tmp_path / "scratch").mkdir()
    python_help = PythonHelp(root, tmp_path / "scratch")

    def ask(kind, text):
        request = HelpRequest(kind, "Flows/lib/new.py", text.replace("|", ""), text.index("|"), "Flows")
        return python_help.answer(request)

    return ask


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("import parcels\nparcels.|", "track"),
        ("import helpers\nhelpers.|", "total"),
        ("import editable\neditable.|", "VERSION"),
        ("import json\n# 🙂\x0c\njson.|", "dumps"),
        ("import math\nmath.|", "sqrt"),
        ("from studio import Context\ndef f(context: Context):\n    context.|", "use_database"),
        ("from helpers import total\ntotal([], |)", "tax="),
    ],
)
def test_names_come_from_all_that_a_flow_can_import(ask, text, name):
    assert name in ask("names", text).names


def test_with_a_venv_studios_own_packages_are_not_offered(ask):
    names = ask("names", "import |").names
    assert "parcels" in names
    assert "litellm" not in names


def test_without_a_venv_studios_packages_are_offered(ask, root):
    (root / ".venv").rename(root / "gone")
    assert "safe_load" in ask("names", "import yaml\nyaml.|").names
    assert "use_database" in ask("names", "from studio import Context\nContext.|").names


@pytest.mark.parametrize("text", ["# see js|", "# see |js", "x = 'a |b'", 'def f():\n    """Say |what."""'])
def test_comments_and_strings_get_no_names(ask, text):
    assert ask("names", text).names == []


def test_a_signature_marks_the_parameter_that_is_being_given(ask):
    signature = ask("signature", "from helpers import total\ntotal([1], |").signature
    assert signature.parameters[signature.current] == "tax: float=0.2"
    assert signature.summary == "Add up the prices."


@pytest.mark.filterwarnings("ignore:Module gi not importable")
def test_nothing_of_the_project_is_run(ask, tmp_path):
    for module in ("helpers", "parcels", "gi"):  # jedi imports `gi` where it can, instead of reading it
        ask("names", f"import {module}\n{module}.|")
        ask("documentation", f"import {module}|")
    assert not (tmp_path / "ran").exists()
