"""Buffers, undo, drafts and checking, with no window."""

import asyncio
import subprocess
import sys

import pytest

from studio.analysis.edits.changes import Change, MoveFile
from studio.analysis.workspace.buffer import Keystroke
from studio.analysis.workspace.drafts import Drafts
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.util import user_state
from tests.support.files import write_files

LEAD = "AI/Agents/lead/agent.yaml"
TEXT = "description: Leads\nsystem_prompt: You are lead.\n"

# Types into a buffer, and dies once the draft is stored.
TYPE_AND_DIE = f"""
import asyncio, os, pathlib, sys
from studio.util import user_state
from studio.analysis.workspace.drafts import Drafts
from studio.analysis.workspace.workspace import Workspace
async def main():
    workspace = Workspace(pathlib.Path(sys.argv[1]))
    workspace.open_buffer({LEAD!r}).replace_text("description: Unsaved")
    keeping = asyncio.create_task(Drafts(workspace).keep())
    while not list(user_state.data_folder().glob("drafts/*.json")):
        await asyncio.sleep(0.01)
    os._exit(9)
asyncio.run(main())
"""


@pytest.fixture
async def workspace(tmp_path):
    workspace = Workspace(write_files(tmp_path / "team", f"=== {LEAD}\n{TEXT}"))
    await workspace.start()
    return workspace


def type_at_end(buffer, text):
    for letter in text:
        buffer.replace_text(buffer.text + letter, Keystroke(len(buffer.text), 0, 1, letter == "\n"))


def test_the_package_needs_no_qt():
    code = "import sys; from studio.analysis.workspace import apply, drafts; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_each_line_of_typing_is_one_undo_step(workspace):
    buffer = workspace.open_buffer(LEAD)
    type_at_end(buffer, "# one\n# two")
    workspace.undo()
    assert buffer.text == f"{TEXT}# one\n"
    workspace.undo()
    workspace.undo()
    assert not buffer.dirty
    workspace.redo()
    assert buffer.text == f"{TEXT}# one"


def test_a_run_of_backspaces_is_one_undo_step(workspace):
    buffer = workspace.open_buffer(LEAD)
    for _ in range(3):
        buffer.replace_text(buffer.text[:-1], Keystroke(len(buffer.text) - 1, 1, 0))
    workspace.undo()
    assert buffer.text == TEXT


def test_a_moved_file_takes_its_unsaved_text_along_and_back(workspace):
    buffer = workspace.open_buffer(LEAD)
    type_at_end(buffer, "# mine")
    workspace.apply(Change("Move", (MoveFile(LEAD, "AI/Agents/chief/agent.yaml"),)))
    assert list(workspace.buffers) == ["AI/Agents/chief/agent.yaml"]
    workspace.undo()
    assert workspace.buffers[LEAD].text == f"{TEXT}# mine"
    assert (workspace.root / LEAD).read_text() == TEXT


async def test_a_clean_buffer_follows_its_file(workspace):
    buffer = workspace.open_buffer(LEAD)
    (workspace.root / LEAD).write_text("description: Theirs\n")
    await workspace.rescan()
    assert buffer.text == "description: Theirs\n"


def test_saving_never_writes_over_an_outside_change(workspace):
    buffer = workspace.open_buffer(LEAD)
    type_at_end(buffer, "# mine")
    (workspace.root / LEAD).write_text("description: Theirs\n")
    with pytest.raises(StudioError):
        buffer.save()
    assert buffer.conflict == "changed"
    assert (workspace.root / LEAD).read_text() == "description: Theirs\n"


async def test_unsaved_text_is_checked_after_a_pause(workspace):
    checked = asyncio.Event()
    workspace.project_changed.connect(checked.set)
    watching = asyncio.create_task(workspace.watch(lambda: True))
    type_at_end(workspace.open_buffer(LEAD), "tools: [")
    await checked.wait()
    watching.cancel()
    assert "yaml-syntax" in [problem.code for problem in workspace.problems_in(LEAD)]


def test_a_listener_that_fails_does_not_stop_an_edit(workspace, monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: reported.append(kind))
    buffer = workspace.open_buffer(LEAD)
    buffer.edited.connect(lambda: 1 / 0)
    buffer.replace_text("description: New\n")
    assert reported == [ZeroDivisionError]
    assert workspace.fresh().sources[LEAD].text == "description: New\n"


async def test_a_draft_comes_back_after_a_crash_and_leaves_no_file(workspace):
    assert subprocess.run([sys.executable, "-c", TYPE_AND_DIE, workspace.root], check=False).returncode == 9
    drafts = Drafts(workspace)
    assert drafts.recover() == [LEAD]
    assert workspace.buffers[LEAD].text == "description: Unsaved"
    await drafts.discard()
    assert not list(user_state.data_folder().glob("drafts/*"))
