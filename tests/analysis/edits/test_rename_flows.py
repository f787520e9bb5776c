import shutil

import pytest

from studio.analysis.edits import create
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.util.resources import RESOURCES
from tests.analysis.edits.test_refactoring import do, errors, studio
from tests.support.files import write_files

DESK, RENEW, CASE = "lib/AI/Agents/desk/agent.yaml", "lib/Flows/renew.py", "lib/AI/Agents/desk/Evals/one.yaml"
OTHER, SKILL = "post/AI/Agents/mail/agent.yaml", "lib/AI/Skills/rules.md"
LIBRARY = f'''
=== studio.yaml
llm_interfaces:
  default: {{script: script.yaml}}
=== script.yaml
rules:
  - {{agent: desk, after: renew, reply: "Due {{renew.due}}"}}
  - {{agent: desk, calls: [renew: {{title: x}}]}}
=== {DESK}
description: Desk
system_prompt_file: prompt.md
tools:
  - renew: {{approve: true}}  # asks
skills: [rules]
allow_sub_agents: {{tools: [renew, query]}}
spawners: {{clerk: {{tools: ["renew"]}}}}
settings: {{database: books.db}}
=== lib/AI/Agents/desk/prompt.md
Call renew.
=== lib/books.db
=== lib/books.db-wal
latest
=== {SKILL}
---
description: Rules
tools: [renew]
---
Rules.
=== {CASE}
message: Hello
mocks: [renew: {{returns: 1}}]
expect: {{called: [renew]}}
=== lib/AI/Agents/desk/Evals/one.recording.json
{{}}
=== {OTHER}
description: Mail
tools: [LU__lib__renew, renew]
=== post/Flows/own.py
def renew(title: str):
    """Another."""
=== {RENEW}
async def renew(title: str = ""):
    """Renew."""
    return title and ("é", f"{{await renew()}}", dict(renew=open("books.db").renew))
'''


@pytest.fixture
def library(tmp_path):
    return ProjectLoader(write_files(tmp_path, LIBRARY))


def test_a_flow_is_renamed_wherever_its_name_stands_for_it(library):
    before = (library.root / DESK).read_text()
    files = do(library, rename_flow, RENEW, "renew", "extend")
    assert RENEW not in files
    assert files["lib/Flows/extend.py"].startswith("async def extend(")
    assert '("é", f"{await extend()}", dict(renew=open("books.db").renew))' in files["lib/Flows/extend.py"]
    assert files[DESK] == before.replace("renew", "extend")
    assert "[LU__lib__extend, renew]" in files[OTHER]
    assert not [path for path in ("script.yaml", CASE, SKILL) if "renew" in files[path]]
    assert "def renew" in files["post/Flows/own.py"]
    assert files["lib/AI/Agents/desk/prompt.md"] == "Call renew.\n"


def test_renaming_a_flow_updates_importers_and_guards(library):
    guard = 'from renew import renew\ndef guard(tool_name):\n    return renew and tool_name == "renew"\n'
    (library.root / "lib/Flows/guards.py").write_text(guard)
    assert [it.line for it in rename_flow(library.load(), RENEW, "renew", "extend").advised] == [3]
    files = do(library, rename_flow, RENEW, "renew", "extend", chosen=True)
    assert files["lib/Flows/guards.py"] == guard.replace("import ", "import extend as ").replace('"renew"', '"extend"')
    assert "def extend" in files[RENEW]


@pytest.mark.parametrize(
    ("path", "added", "name", "cause"),
    [
        (RENEW, "def _other(renew): ...\n", "extend", "also names something else"),
        (RENEW, "import json as extend\n", "extend", "already uses the name"),
        (RENEW, "x = (\n", "extend", "Mend line 4"),
        (RENEW, "", "query", "is taken"),
        (RENEW, "", "spawn_clerk", "already has a tool"),
        ("lib/Flows/b.py", "def renew(): ...\n", "extend", "also defines"),
        ("lib/Flows/b.py", "import renew\nrenew.renew()\n", "extend", "cannot follow"),
        ("lib/Flows/b.py", "from renew import *\n", "extend", "cannot follow"),
        ("lib/Flows/inner/b.py", "from renew import renew\n", "extend", "cannot follow"),
        ("SharedObjects/Flows/b.py", "def extend(): ...\n", "extend", "hides"),
        (CASE, "real: [ren*]\n", "extend", "fits only one"),
        (OTHER, "a: [b\n", "extend", "cannot be read"),
    ],
)
def test_a_flow_rename_that_would_change_a_meaning_is_refused(library, path, added, name, cause):
    (file := library.root / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_text((file.read_text() if file.exists() else "") + added)
    with pytest.raises(StudioError, match=cause):
        rename_flow(library.load(), RENEW, "renew", name)


def test_the_example_passes_its_tests_with_every_flow_renamed(tmp_path):
    bank = ProjectLoader(shutil.copytree(RESOURCES / "examples" / "banking", tmp_path / "bank"))
    for flow in [flow for product in bank.load().products for flow in product.flows]:
        do(bank, rename_flow, flow.path, flow.name, f"{flow.name}Now", chosen=flow.name[0].isupper())
    assert not errors(bank.load())
    done = studio("test", bank.root, "--record")
    assert done.returncode == 0, done.stdout + done.stderr


def test_renaming_a_file_updates_what_names_it(library):
    files = do(library, rename_file, "lib/books.db", "loans.db", chosen=True)
    assert "{database: loans.db}" in files[DESK]
    assert '"loans.db"' in files[RENEW]
    assert files["lib/loans.db-wal"] == "latest\n"
    assert "file: say.md" in do(library, rename_file, "lib/AI/Agents/desk/prompt.md", "say.md")[DESK]
    assert "demo.yaml" in do(library, rename_file, "script.yaml", "demo.yaml")["studio.yaml"]
    assert "lib/AI/Agents/desk/Evals/two.recording.json" in do(library, rename_file, CASE, "two.yaml")


@pytest.mark.parametrize(
    ("path", "name", "cause"),
    [
        ("studio.yaml", "a.yaml", "found by its name"),
        (RENEW, "json.py", "would hide"),
        (RENEW, "renew.txt", "no longer read"),
        (RENEW, "other.py", "imports this file"),
        ("script.yaml", "Studio.yaml", "already exists"),
        ("script.yaml", "../a.yaml", "cannot hold"),
        ("script.yaml", ".env", "hidden"),
    ],
)
def test_a_file_that_cannot_be_renamed_says_why(library, path, name, cause):
    (library.root / "lib/Flows/b.py").write_text("import renew\n")
    with pytest.raises(StudioError, match=cause):
        rename_file(library.load(), path, name)


@pytest.mark.parametrize("path", ["", "a/", "/a", "../a", "C:\\a", "a//b", "nul.csv", "a?", "SCRIPT.yaml", "x" * 300])
def test_a_new_file_needs_a_plain_free_path(library, path):
    assert create.file_path_error(library.load(), path)


def test_a_new_project_keeps_its_builds_out_of_git(tmp_path):
    assert "dist/" in (create.new_project(tmp_path / "new") / ".gitignore").read_text().split()
