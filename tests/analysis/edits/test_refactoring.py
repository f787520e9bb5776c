import shutil
import subprocess
import sys

import pytest

from studio.analysis.diagnostics import check
from studio.analysis.edits import structure
from studio.analysis.edits.changes import Change, apply_change
from studio.analysis.edits.form_edits import set_from_text
from studio.analysis.edits.preview import FilePreview, Hunk, preview
from studio.analysis.edits.refactor import move, rename
from studio.analysis.edits.undo import inverse
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from studio.util.resources import RESOURCES
from tests.support.files import write_files
from tests.support.projects import AGENT, SUB, shop


def disk(root):
    paths = (path for path in root.rglob("*") if ".studio" not in path.parts)
    return {path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def errors(project):
    return [str(problem) for problem in check(project) if problem.severity == "error"]


def do(loader, function, *arguments, chosen=False):
    """Applies it, checks that it breaks nothing and that undo and redo are exact, and gives the texts."""
    root, project = loader.root, loader.load()
    work, before = function(project, *arguments), disk(root)
    change = work if isinstance(work, Change) else work.change(work.mentions if chosen else ())
    undo = inverse(root, change)
    apply_change(root, change)
    after, redo = disk(root), inverse(root, undo)
    apply_change(root, undo)
    assert disk(root) == before
    apply_change(root, redo)
    assert disk(root) == after
    assert len(errors(loader.load())) <= len(errors(project)), errors(loader.load())
    return {path: data.decode(errors="replace") for path, data in after.items() if data is not False}


@pytest.fixture
def bank(tmp_path):
    return ProjectLoader(shutil.copytree(RESOURCES / "examples" / "banking", tmp_path / "bank"))


def studio(*words):
    return subprocess.run([sys.executable, "-m", "studio", *map(str, words)], capture_output=True, encoding="utf-8")


def test_the_example_still_passes_its_tests_after_renames(bank):
    for agent, name in [("banking/credit-card", "cards"), ("support", "helpdesk"), ("banking", "front")]:
        do(bank, rename.rename_agent, agent, name)
    do(bank, rename.rename_product, "customer_crm", "crm")
    do(bank, rename.rename_skill, "customer_bank/AI/Agents/front/Skills/lost-card.md", "stolen")
    files = disk(bank.root)
    assert b"read_skill: {name: stolen}" in files["demo-script.yaml"]
    assert b"{agent: helpdesk, lu: crm," in files["demo-script.yaml"]
    assert b"- &starter\n    agent: front\n" in files["demo-script.yaml"]
    result = studio("test", bank.root, "--record")
    assert result.returncode == 0, result.stdout + result.stderr


def test_mute_and_route_leave_no_trace_when_taken_back(tmp_path):
    loader = shop(tmp_path)
    files = do(loader, structure.set_muted, "desk", "desk/refunds", True)
    assert files[AGENT] == "description: Front desk\nsub_agents:\n  - name: refunds\n    enabled: false\n"
    do(loader, structure.set_route, "desk", "desk/refunds", "task", True)
    files = do(loader, structure.set_muted, "desk", "desk/refunds", False)
    assert files[AGENT].endswith("  - name: refunds\n    invoke: task\n    as_tool: true\n")
    assert do(loader, structure.set_route, "desk", "desk/refunds", "both", False)[AGENT] == "description: Front desk\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- {name: refunds, invoke: task}\n- support: {lu: crm}", "- support: {lu: crm}"),
        ("- refunds: {invoke: task}\n- gifts", "- gifts"),
        ("- refunds: {invoke: task}\n- gifts\n- loans", "- refunds\n- gifts\n- loans"),
        ("- refunds: {invoke: task}  # why", "- refunds  # why"),
        ("- refunds: {invoke: task, as_tool: yes}", "- refunds: {as_tool: yes}"),
    ],
)
@pytest.mark.parametrize(
    "reset",
    [
        (structure.set_route, "desk", "desk/refunds", "both"),
        (set_from_text, AGENT, ["sub_agents", "refunds", "invoke"], ""),
        (set_from_text, AGENT, ["sub_agents", "0", "invoke"], ""),
    ],
)
def test_resetting_a_route_removes_an_entry_without_options(tmp_path, reset, before, after):
    others = f"=== {SUB}/gifts.yaml\ndescription: Gifts\n=== {SUB}/loans.yaml\ndescription: Loans\n"
    loader = shop(tmp_path, f"{others}=== {AGENT}\nsub_agents:\n{before}\n")
    assert do(loader, *reset)[AGENT] == f"sub_agents:\n{after}\n"


def test_a_link_is_written_like_its_neighbours_and_can_be_removed(tmp_path):
    text = "sub_agents:\n- {name: refunds, invoke: task}  # why\n"
    loader = shop(tmp_path, f"=== {AGENT}\n{text}")
    assert do(loader, structure.link_agent, "desk", "support")[AGENT] == f"{text}- {{name: support, lu: crm}}\n"
    with pytest.raises(StudioError, match="already"):
        structure.link_agent(loader.load(), "desk", "support")
    assert do(loader, structure.remove_entry, "desk", "support", "crm")[AGENT] == text


TREE = f"""
=== {AGENT}
system_prompt: Ask refunds, not refunds-team.
sub_agents:
  - name: refunds  # money
    invoke: task
=== {SUB}/refunds.yaml
system_prompt_file: refunds/prompt.md
tools: [refund]
allow_sub_agents: {{tools: [refund]}}
=== {SUB}/refunds/prompt.md
You do refunds.
=== {SUB}/refunds/Subagents/cash.yaml
system_prompt_file: ../../../shared.md
=== {SUB}/sales.yaml
description: Sales
=== shop/AI/Agents/desk/shared.md
Shared.
=== shop/AI/Agents/desk/Evals/one.yaml
message: Hi
expect:
  went_to: [desk/refunds/cash, refunds: {{route: task}}]
"""
CASE = "shop/AI/Agents/desk/Evals/one.yaml"


def test_rename_follows_references_and_offers_mentions(tmp_path):
    loader = shop(tmp_path, TREE)
    work = rename.rename_agent(loader.load(), "desk/refunds", "money")
    assert [(one.path, one.line_text) for one in work.mentions] == [
        (f"{SUB}/refunds/prompt.md", "You do refunds."),
        (AGENT, "system_prompt: Ask refunds, not refunds-team."),
    ]
    hunk = Hunk(3, ("  - name: refunds  # money",), ("  - name: money  # money",))
    assert FilePreview(AGENT, "edit", hunks=(hunk,)) in preview(loader.load(), work.change())
    files = do(loader, rename.rename_agent, "desk/refunds", "money", chosen=True)
    assert files[AGENT].startswith("system_prompt: Ask money, not refunds-team.")
    assert files[f"{SUB}/money.yaml"].startswith("system_prompt_file: money/prompt.md\n")
    assert "[desk/money/cash, money: {route: task}]" in files[CASE]


def test_only_the_case_of_a_name_changes(tmp_path):
    loader = shop(tmp_path, TREE)
    assert "name: Refunds " in do(loader, rename.rename_agent, "desk/refunds", "Refunds")[AGENT]
    assert "shop/AI/Agents/Desk/agent.yaml" in do(loader, rename.rename_agent, "desk", "Desk")


def test_a_move_takes_route_children_and_paths_along(tmp_path):
    loader = shop(tmp_path, TREE)
    assert move.move_agent(loader.load(), "desk/refunds", "desk/sales").notes[0].startswith(CASE)
    files = do(loader, move.move_agent, "desk/refunds", "desk/sales")
    assert "sub_agents" not in files[AGENT]
    assert files[f"{SUB}/sales.yaml"].endswith("  - name: refunds\n    invoke: task\n")
    assert files[f"{SUB}/sales/Subagents/refunds/Subagents/cash.yaml"].endswith(" ../../../../../shared.md\n")
    assert "desk/sales/refunds/cash" in files[CASE]
    do(loader, move.move_agent, "desk/sales/refunds", "desk")
    assert not (tmp_path / SUB / "sales").exists()


def test_in_another_product_an_agent_keeps_its_flows_and_its_caller(tmp_path):
    loader = shop(tmp_path, TREE)
    files = do(loader, move.move_to_product, "desk/refunds", "crm")
    moved = "system_prompt_file: prompt.md\ntools: [LU__shop__refund]\nallow_sub_agents: {tools: [LU__shop__refund]}\n"
    assert files["crm/AI/Agents/refunds/agent.yaml"] == moved
    assert "  - name: refunds  # money\n    lu: crm\n    invoke: task\n" in files[AGENT]
    files = do(loader, rename.rename_product, "shop", "store")
    assert files["crm/AI/Agents/refunds/agent.yaml"] == moved.replace("shop", "store")
    files = do(loader, rename.move_product, "store", "units/retail")
    assert "../units/retail/store/AI/Agents/desk/shared.md" in files["crm/AI/Agents/refunds/Subagents/cash.yaml"]


def test_a_duplicate_keeps_bytes_and_route(tmp_path):
    loader = shop(tmp_path, TREE)
    (tmp_path / SUB / "refunds.yaml").write_bytes(b"\xef\xbb\xbfsystem_prompt_file: refunds/prompt.md\r\n")
    files = do(loader, structure.duplicate_agent, "desk/refunds")
    assert files[f"{SUB}/refunds-copy.yaml"] == "\ufeffsystem_prompt_file: refunds-copy/prompt.md\r\n"
    assert files[AGENT].endswith("  - name: refunds-copy\n    invoke: task\n")
    assert "shop/desk/refunds-copy/cash" in loader.load().team.agents
    assert structure.copy_name(loader.load(), "desk/refunds") == "refunds-copy-2"
    assert not [path for path in do(loader, structure.duplicate_agent, "desk") if "desk-copy/Evals" in path]


def test_a_delete_says_what_refers_to_it_and_comes_back_with_binary_files(tmp_path):
    loader = shop(tmp_path, TREE.replace("went_to", "x-went_to"))
    (tmp_path / SUB / "refunds" / "logo.png").write_bytes(bytes(range(256)))
    (tmp_path / SUB / "refunds" / "empty").mkdir()
    files = do(loader, structure.delete_agent, "desk/refunds")
    assert files[AGENT] == "system_prompt: Ask refunds, not refunds-team.\n"
    assert not [path for path in files if "refunds" in path]
    notes = structure.delete_agent(shop(tmp_path, TREE).load(), "desk/refunds").notes
    assert ["cash" in notes[0], "`desk`" in notes[1], CASE in notes[2]] == [True] * 3


def test_a_deleted_file_comes_back_with_its_unsaved_text(tmp_path):
    buffers = {f"{SUB}/refunds.yaml": "description: Unsaved\n"}
    change = structure.delete_agent(shop(tmp_path).load(buffers), "desk/refunds").change()
    undo = inverse(tmp_path, change, buffers)
    apply_change(tmp_path, change)
    apply_change(tmp_path, undo)
    assert (tmp_path / SUB / "refunds.yaml").read_text() == "description: Unsaved\n"


SKILLS = f"""
=== {AGENT}
description: Desk
=== {SUB}/refunds.yaml
skills: [returns, tone: {{auto_load: true}}]
=== shop/AI/Agents/desk/Skills/tone/SKILL.md
---
name: tone
description: Tone
---
=== SharedObjects/AI/Skills/law.md
---
description: Law
---
"""
TONE = "shop/AI/Agents/desk/Skills/tone/SKILL.md"


def test_agents_keep_a_skill_that_is_renamed_or_moved(tmp_path):
    loader = shop(tmp_path, SKILLS)
    files = do(loader, rename.rename_skill, TONE, "voice")
    assert files[f"{SUB}/refunds.yaml"] == "skills: [returns, voice: {auto_load: true}]\n"
    assert "name: voice" in files[TONE.replace("tone", "voice")]
    files = do(loader, move.move_skill, TONE.replace("tone", "voice"), "SharedObjects")
    assert files[AGENT] == "description: Desk\nskills:\n  - voice\n"


SCRIPTED = """
=== studio.yaml
llm_interfaces: {default: {script: script.yaml}}
=== crm/AI/Agents/support/Subagents/refunds.yaml
description: Another
=== shop/AI/Agents/desk/agent.yaml
sub_agents: [{name: refunds, as_tool: true}]
=== script.yaml
rules:
  - {agent: refunds, reply: Done}
  - {agent: support, calls: [task: {agent: refunds}]}
  - {agent: desk, calls: [task: {agent: refunds}, refunds: {input: x}]}
  - {agent: desk, after: refunds, reply: "{refunds}"}
"""


def test_rules_tell_two_agents_of_one_name_apart(tmp_path):
    assert do(shop(tmp_path, SCRIPTED), rename.rename_agent, "desk/refunds", "money")["script.yaml"] == (
        "rules:\n  - {agent: [refunds, money], reply: Done}\n  - {agent: support, calls: [task: {agent: refunds}]}\n"
        "  - {agent: desk, calls: [task: {agent: money}, money: {input: x}]}\n"
        '  - {agent: desk, after: money, reply: "{money}"}\n'
    )


SIBLING = f"=== {SUB}/sales.yaml\nsub_agents: [{{name: refunds, sibling: true}}]\n"


def test_a_sibling_entry_follows_its_agent(tmp_path):
    loader = shop(tmp_path, SIBLING)
    assert "name: money, sibling" in do(loader, rename.rename_agent, "desk/refunds", "money")[f"{SUB}/sales.yaml"]
    assert do(loader, move.move_agent, "desk/money", "desk/sales")[f"{SUB}/sales.yaml"] == "sub_agents: [money]\n"


@pytest.mark.parametrize(
    ("files", "function", "arguments", "words"),
    [
        (TREE, rename.rename_agent, ("desk/refunds", "Sales"), "taken"),
        (TREE, rename.rename_agent, ("desk/refunds", "a b"), "starts with a letter"),
        (TREE, rename.rename_agent, ("desk/refunds/cash", "refunds"), "two agents"),
        (SCRIPTED, rename.rename_agent, ("desk/refunds", "support"), "two agents"),
        (SCRIPTED, rename.rename_agent, ("desk/refunds", "task"), "already has a tool"),
        (f"=== {AGENT}\nsub_agents: [refunds\n", rename.rename_agent, ("desk/refunds", "x"), "cannot be read"),
        (f"=== {AGENT}\nsubagents:\n- refunds\n", rename.rename_agent, ("desk/refunds", "x"), "cannot be read"),
        (f"=== {AGENT}\ninputs: [&n refunds]\nsub_agents: [*n]\n", rename.rename_agent, ("desk/refunds", "x"),
         "anchor"),
        (SKILLS, rename.rename_skill, (TONE, "returns"), "another skill"),
        (SKILLS, move.move_skill, (TONE, "crm"), "would not find"),
        (SKILLS, move.move_agent, ("desk/refunds", "support"), "uses the skill `returns`"),
        (SIBLING, move.move_agent, ("desk/refunds", "support"), "as a sibling"),
        (SIBLING, move.move_agent, ("desk/sales", "support"), "sibling `refunds`"),
        (TREE, move.move_agent, ("desk/refunds", "desk/refunds/cash"), "under itself"),
        (TREE, rename.rename_product, ("shop", "CRM"), "taken"),
        (TREE, rename.move_product, ("shop", "crm/AI"), "inside `crm`"),
    ],
)  # fmt: skip
def test_a_refactoring_that_would_break_a_reference_is_refused(tmp_path, files, function, arguments, words):
    with pytest.raises(StudioError, match=words):
        function(shop(tmp_path, files).load(), *arguments)


def test_the_rename_command(tmp_path):
    write_files(shop(tmp_path).root, TREE)
    before = disk(tmp_path)
    assert "+   - name: money" in studio("rename", tmp_path, "desk/refunds", "money", "--dry-run").stdout
    assert disk(tmp_path) == before
    result = studio("rename", tmp_path, "desk/refunds", "money")
    assert result.returncode == 0
    assert f"{SUB}/money/prompt.md:1: mention" in result.stderr
    assert (tmp_path / SUB / "money.yaml").exists()


@pytest.mark.parametrize(
    ("key", "typed", "added"),
    [
        ("settings.thinking", "Off", "settings:\n  thinking: off\n"),
        ("settings.max_tokens_total", "8,000", "settings:\n  max_tokens_total: 8000\n"),
        ("delegate", "Yes", "delegate: true\n"),
        ("response_prompt", "1.10", 'response_prompt: "1.10"\n'),
        ("constraints", "Never: this", 'constraints: "Never: this"\n'),
        ("tools", "refund, query", "tools:\n  - refund\n  - query\n"),
        ("tools", "[]", "tools: []\n"),
        ("sub_agents.refunds.invoke", "task", "sub_agents:\n  - name: refunds\n    invoke: task\n"),
        ("output_schema", '{"type": "object"}', "output_schema:\n  type: object\n"),
        ("widget", "", ""),
    ],
)
def test_entered_text_is_read_by_the_type_of_its_key(tmp_path, key, typed, added):
    assert do(shop(tmp_path), set_from_text, AGENT, key.split("."), typed)[AGENT] == f"description: Front desk\n{added}"


@pytest.mark.parametrize(
    ("key", "typed", "words"),
    [
        ("thinking", "low", "`settings.thinking`"),
        ("settings.thinking", "lots", "takes `off`"),
        ("settings.timeout", "-1", "above 0"),
        ("system_prompt_file", "a.md", "exclude each other"),
    ],
)
def test_entered_text_that_does_not_fit_its_key_is_refused(tmp_path, key, typed, words):
    with pytest.raises(StudioError, match=words):
        set_from_text(shop(tmp_path, TREE).load(), AGENT, key.split("."), typed)


def test_the_set_command_keeps_bom_and_line_ends(tmp_path):
    file = shop(tmp_path).root / AGENT
    file.write_bytes("\ufeffdescription: 'Café'  # mine\r\n".encode())
    assert studio("set", tmp_path, "desk", "system_prompt", "One\n😀\n").returncode == 0
    assert file.read_bytes().decode() == "\ufeffdescription: 'Café'  # mine\r\nsystem_prompt: |\r\n  One\r\n  😀\r\n"
