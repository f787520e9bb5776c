"""A loader that watches the disk sees every change at once, as a new loader does."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from studio.project.loading.disk import Disk
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

DESK = "shop/AI/Agents/desk"
FILES = f"""
=== studio.yaml
=== {DESK}/agent.yaml
system_prompt_file: ../../../../prompts/deep/desk.md
=== {DESK}/References/faq.md
Ask.
=== prompts/deep/desk.md
Be kind.
=== shop/Flows/orders.py
def refund(): ...
=== out/first.txt
"""
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems look at each file")


@pytest.fixture
def loader(tmp_path):
    root = write_files(tmp_path / "above/project", FILES)
    for number in range(60):
        (root / f"data/{number}").mkdir(parents=True)
    loader = ProjectLoader(root)
    for _ in range(6):
        loader.load()
    return loader


def prompt(loader):
    return loader.load().team.agents["shop/desk"].system_prompt


def assert_up_to_date(loader):
    seen = loader.load()
    fresh = ProjectLoader(loader.root).load()
    assert seen.team == fresh.team
    assert seen.layout == fresh.layout
    assert seen.problems == fresh.problems


@only_on_linux
def test_a_file_written_beside_the_project_files_makes_nothing_be_read(loader, monkeypatch):
    before = loader.load()
    (loader.root / "out/second.txt").touch()
    looked_at = []
    monkeypatch.setattr(Disk, "_stamp", lambda self, path: looked_at.append(path))
    assert loader.load() is before
    assert looked_at == []


def test_each_of_many_quick_edits_is_seen(loader):
    for number in range(50):
        (loader.root / "prompts/deep/desk.md").write_text(f"{number:02}")
        assert prompt(loader) == f"{number:02}"


def test_an_edit_through_a_hard_link_is_seen(loader, tmp_path):
    os.link(loader.root / "prompts/deep/desk.md", tmp_path / "other")
    loader.load()
    (tmp_path / "other").write_text("Be brief.")
    assert prompt(loader) == "Be brief."


def test_a_new_agent_in_a_data_folder_is_seen(loader):
    write_files(loader.root, "=== data/7/crm/AI/Agents/support/agent.yaml\n")
    assert "crm/support" in loader.load().team.agents


def test_a_swap_of_the_folder_above_the_project_is_seen(loader, tmp_path):
    shutil.copytree(tmp_path / "above", tmp_path / "next")
    (tmp_path / "next/project/prompts/deep/desk.md").write_text("Be brief.")
    (tmp_path / "above").rename(tmp_path / "old")
    (tmp_path / "next").rename(tmp_path / "above")
    assert prompt(loader) == "Be brief."


@only_on_linux
def test_an_edit_after_more_events_than_the_queue_holds_is_seen(loader):
    for _ in range(9000):
        (loader.root / "out/first.txt").rename(loader.root / "out/second.txt")
        (loader.root / "out/second.txt").rename(loader.root / "out/first.txt")
    (loader.root / "prompts/deep/desk.md").write_text("Be brief.")
    assert prompt(loader) == "Be brief."


@only_on_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_and_its_parent_both_see_an_edit(loader):
    (loader.root / "prompts/deep/desk.md").write_text("Be brief.")
    child = os.fork()
    if not child:
        try:
            os._exit(0 if prompt(loader) == "Be brief." else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert prompt(loader) == "Be brief."


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_checkout_is_seen(loader):
    def git(*words):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *author, *words], cwd=loader.root, check=True, capture_output=True)

    git("init", "-b", "first")
    git("add", ".")
    git("commit", "-m", "First")
    git("checkout", "-b", "second")
    write_files(loader.root, "=== prompts/deep/desk.md\nBe brief.\n=== crm/AI/Agents/support/agent.yaml\n")
    git("add", ".")
    git("commit", "-m", "Second")
    for branch, agents in [("first", 1), ("second", 2)] * 2:
        git("checkout", branch)
        assert len(loader.load().team.agents) == agents
        assert_up_to_date(loader)


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_changes_is_seen(loader, tmp_path, seed):
    chance = random.Random(seed)
    files = [f"{DESK}/References/faq.md", f"{DESK}/References/a/b.md", f"{DESK}/Subagents/aide.yaml"]
    files += ["prompts/deep/desk.md", "out/pyvenv.cfg", "out/crm/AI/Agents/support/agent.yaml", "data/1/deep/desk.md"]
    folders = ["prompts", "prompts/deep", f"{DESK}/References", f"{DESK}/Subagents", "out", "out/crm", "data/1"]

    def write(path, step):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"description: {step:03}")

    for step in range(120):
        file = loader.root / chance.choice(files)
        folder, other = (loader.root / name for name in chance.sample(folders, 2))
        try:
            match chance.choice(["write", "write", "replace", "delete", "move away", "move", "link"]):
                case "write":
                    write(file, step)
                case "replace":
                    write(tmp_path / "new", step)
                    (tmp_path / "new").replace(file)
                case "delete":
                    file.unlink()
                case "move away":
                    folder.rename(tmp_path / str(step))
                case "move":
                    folder.rename(other)
                case "link":
                    folder.symlink_to(other)
        except OSError:
            continue  # the change is not possible after those before it
        assert_up_to_date(loader)
