import zipfile

import pytest

from studio.build.builder import build
from studio.build.preflight import NotReady
from studio.errors import StudioError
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


async def test_a_build_is_refused_when_a_file_of_keys_is_not_utf8(tmp_path):
    root = write_files(tmp_path / "project", PROJECT)
    (root / ".env.production").write_text("API_KEY=4f9a81c2d7e6", "utf-16")
    with pytest.raises(StudioError, match=r"Cannot read \.env\.production\. The file is UTF-16"):
        await build(root, tmp_path / "app.zip")


async def test_an_encrypted_file_of_keys_does_not_stop_a_build(tmp_path):
    root = write_files(tmp_path / "project", PROJECT)
    (root / ".env.gpg").write_bytes(b"\x85\0\xff")
    assert ".env.gpg" not in (await build(root, tmp_path / "app.zip")).files


async def test_a_package_that_only_a_sub_folder_of_flows_imports_must_be_listed(tmp_path):
    files = f"{PROJECT}    import lib.checks\n=== Flows/lib/checks.py\nimport hypothesis\n"
    root = write_files(tmp_path / "project", files.replace("(arguments): ...", "(arguments):"))
    with pytest.raises(NotReady, match=r"Flows/lib/checks\.py imports `hypothesis`"):
        await build(root, tmp_path / "app.zip")
    (root / "requirements.txt").write_text("Hypothesis[cli] >= 6 ; python_version > '3' \\\n  --hash=sha256:0  # why\n")
    await build(root, tmp_path / "app.zip")
