import pytest

from studio.project.python.flow_code import FlowCode
from tests.support.files import write_files

FILES = """
=== Flows/hooks.py
import json, patches
from tools_only import client

def Guard():
    from pack import inner
    return globals()["_by_name"]()

def _by_name(): return f"{1:>{2}}"

@patches.register
def decorated(): ...

def tool(): return client, json
=== Flows/patches.py
import hooks_log
=== Flows/hooks_log.py
import patches
=== Flows/tools_only.py
client = 1
=== Flows/pack/__init__.py
=== Flows/pack/inner.py
from . import sibling
from ..top import x
=== Flows/pack/sibling.py
=== Flows/top.py
x = 1
"""
GUARD = "Flows/hooks.py:Guard"


@pytest.fixture
def code(tmp_path):
    return FlowCode.on_disk(write_files(tmp_path, FILES))


def test_a_hook_reaches_its_imports_but_not_the_other_flows_of_its_file(code):
    files = ["hooks", "hooks_log", "pack/__init__", "pack/inner", "pack/sibling", "patches", "top"]
    assert sorted(code.files(GUARD)) == [f"Flows/{name}.py" for name in files]
    own = [unit.removeprefix("hooks.py: ") for unit in code.digests(GUARD) if unit.startswith("hooks.py")]
    assert own == ["its other statements", "Guard", "_by_name", "decorated"]


def test_a_digest_is_the_same_in_every_python(code):
    assert code.digests(GUARD)["hooks.py: _by_name"] == "0e7cfc4d5e08"
