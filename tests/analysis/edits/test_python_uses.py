"""A rename finds the Python files that import a flow's file by the rules that flows run under."""

import pytest

from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader

IMPORTS_THE_FLOW = b"from orders import find\n"


def rename_with(root, files):
    files = {
        "AI/Agents/a/agent.yaml": b"tools: [find]\n",
        "Flows/orders.py": b'def find() -> str:\n    """Find an order."""\n',
        **files,
    }
    for path, data in files.items():
        (root / "shop" / path).parent.mkdir(parents=True, exist_ok=True)
        (root / "shop" / path).write_bytes(data)
    return rename_flow(ProjectLoader(root).load(), "shop/Flows/orders.py", "find", "search")


def edited_paths(plan):
    return {edit.path for edit in plan.change().edits}


def test_an_importer_that_is_not_utf8_stops_the_rename(tmp_path):
    with pytest.raises(StudioError, match=r"shop/Flows/lib/old\.py is not UTF-8"):
        rename_with(tmp_path, {"Flows/lib/old.py": IMPORTS_THE_FLOW + b"\n\n# caf\xe9\n"})


def test_an_importer_is_read_in_the_encoding_that_it_declares(tmp_path):
    with pytest.raises(StudioError, match=r"old\.py, line 2, imports `find`"):
        rename_with(tmp_path, {"Flows/lib/old.py": b"# coding: latin-1\n" + IMPORTS_THE_FLOW + b"# caf\xe9\n"})


def test_an_unrelated_file_that_is_not_utf8_does_not_stop_the_rename(tmp_path):
    plan = rename_with(tmp_path, {"Flows/lib/old.py": b"# caf\xe9\n"})
    assert edited_paths(plan) == {"shop/AI/Agents/a/agent.yaml", "shop/Flows/orders.py"}


def test_an_import_of_a_nearer_module_with_the_same_name_is_left_alone(tmp_path):
    plan = rename_with(tmp_path, {"Flows/lib/orders.py": b"find = 1\n", "Flows/lib/user.py": IMPORTS_THE_FLOW})
    assert edited_paths(plan) == {"shop/AI/Agents/a/agent.yaml", "shop/Flows/orders.py"}
