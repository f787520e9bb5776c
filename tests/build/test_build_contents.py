import zipfile

import pytest

from studio.build.builder import build
from studio.build.preflight import NotReady
from tests.support.files import write_files

PROJECT = """
=== studio.yaml
llm_interfaces: {default: {script: script.yaml}}
=== script.yaml
rules: [{reply: Hello}]
=== AI/Agents/main/agent.yaml
tools: [current_datetime: {enabled: false, before: Check}]
=== AI/Agents/main/Subagents/clerk.yaml
description: Clerk
=== AI/Agents/main/References/guide.markdown
Zebras.
=== Flows/guards.py
def Check(arguments): ...
"""


async def test_a_build_holds_a_markdown_reference_and_an_inherited_guard(tmp_path):
    await build(write_files(tmp_path / "project", PROJECT), tmp_path / "app.zip")
    with zipfile.ZipFile(tmp_path / "app.zip") as archive:
        assert {"AI/Agents/main/References/guide.markdown", "Flows/guards.py"} <= set(archive.namelist())


async def test_a_build_is_refused_when_a_guard_that_is_only_inherited_cannot_be_imported(tmp_path):
    root = write_files(tmp_path / "project", f"{PROJECT}raise RuntimeError('No licence')\n")
    with pytest.raises(NotReady, match="No licence"):
        await build(root, tmp_path / "app.zip")
