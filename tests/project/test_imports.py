import pytest

from studio.project.definitions import FlowDef
from studio.project.python.imports import ImportGraph, ImportTarget
from studio.runtime.flows.standalone import call_standalone
from tests.support.files import write_files

FILES = """
=== Flows/calendar.py
import calendar
=== Flows/tax.py
=== Flows/twin.py
=== Flows/twin/__init__.py
=== Flows/plain/deep/leaf.py
=== Flows/json/notes.txt
=== Flows/shop/__init__.py
=== Flows/shop/tax.py
=== Flows/shop/prices.py
import tax
from .. import calendar
=== Flows/shop/stock.py
from . import tax
import twin
"""
MAIN = """
def main():
    sys = __import__('sys')
    return [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
"""


def graph_with(root, code):
    write_files(root, FILES)
    (root / "Flows/main.py").write_text(f"{code}\n{MAIN}")
    return ImportGraph.on_disk(root, "Flows")


@pytest.mark.parametrize(
    "code",
    [
        "import json, tax",
        "import calendar",
        "import twin",
        "import shop.prices",
        "from shop import stock",
        "from shop.tax import __name__",
        "from plain.deep import leaf",
        "from . import tax",
        "from .. import tax",
    ],
)
async def test_the_graph_reaches_the_files_that_running_the_flow_imports(harness, code):
    root = harness.runtime.root
    graph = graph_with(root, code)
    flow = FlowDef("main", "Flows/main.py", 1, "Flows", "", ())
    files = await call_standalone(harness.runtime.services, flow, {}, 30)
    run = {file for file in files if file.startswith(str(root))}
    assert {str(root / path) for path in graph.reachable(["Flows/main.py"])} == run


def test_a_file_that_imports_its_own_name_gets_the_outside_package(tmp_path):
    graph = graph_with(tmp_path, "")
    assert [imported.module for imported in graph.outside_imports("Flows/calendar.py")] == ["calendar"]


def test_a_target_tells_the_module_from_its_member(tmp_path):
    graph = graph_with(tmp_path, "from shop import tax\nimport shop.missing")
    member, missing = (graph.resolve("Flows/main.py", imported) for imported in graph.imports("Flows/main.py"))
    assert member.module_file == "Flows/shop/__init__.py"
    assert member.member_file == "Flows/shop/tax.py"
    assert missing == ImportTarget()


def test_optional_imports_are_followed_only_on_request(tmp_path):
    code = "if TYPE_CHECKING:\n  import tax\ntry:\n  import twin\nexcept ImportError:\n  pass\ndef f():\n  import shop"
    graph = graph_with(tmp_path, code)
    assert graph.reachable(["Flows/main.py"], optional=False) == ["Flows/main.py", "Flows/shop/__init__.py"]
    assert len(graph.reachable(["Flows/main.py"])) == 4


def test_a_broken_file_imports_nothing(tmp_path):
    assert graph_with(tmp_path, "import tax\n(").reachable(["Flows/main.py"]) == ["Flows/main.py"]
