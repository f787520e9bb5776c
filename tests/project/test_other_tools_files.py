"""Files that were written for AI Fusion or Minion."""

import pytest
import yaml
from jsonschema import Draft7Validator

from studio.analysis.diagnostics import blocking, check, fixes_for
from studio.analysis.edits.changes import apply_change, edited
from studio.analysis.edits.form_edits import set_from_text
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.values import append_item
from studio.analysis.ide.text_search import search
from studio.errors import StudioError
from studio.project.schema import fields
from studio.project.schema.json_schema import json_schema
from studio.project.schema.reader import read_document
from studio.project.yaml.tree import parse_yaml
from tests.support.projects import AGENT, SUB, found, shop

REFUNDS, SKILL = f"{SUB}/refunds.yaml", "shop/AI/Skills/returns.md"
GUIDE = "shop/AI/Agents/desk/References/Pack/guide.markdown"
DOCUMENT = f"=== {GUIDE}\n---\ntitle: Guide\ndescription: How to\n---\nZebras.\n"


@pytest.mark.parametrize("tables", ["A, B", "A,B,", "'A , B'", "[A, B]"])
def test_a_skill_takes_a_title_and_tables_with_commas(tmp_path, tables):
    skill = f"=== {SKILL}\n---\ntitle: Returns\ndescription: a\ntables: {tables}\n---\n"
    project = shop(tmp_path, f"{skill}=== {AGENT}\nskills: [returns]\n").load()
    assert project.team.agents["shop/desk"].skills[0].tables == ("A", "B")
    assert found(project) == []


def test_adding_a_table_keeps_those_with_commas_apart():
    text = "---\ntables: A, B\n---\n"
    assert edited(text, append_item(text, ["tables"], "C", SKILL)) == "---\ntables:\n  - A\n  - B\n  - C\n---\n"


def test_a_context_window_of_zero_means_that_of_the_model(tmp_path):
    setting = "description: a\nsettings:\n  compaction_context_window_tokens:"
    project = shop(tmp_path, f"=== {AGENT}\n{setting} 900\n=== {REFUNDS}\n{setting} 0\n").load()
    assert project.team.agents["shop/desk/refunds"].settings.compaction_context_window_tokens is None
    assert found(project) == []


@pytest.mark.parametrize(
    ("text", "code", "stops"),
    [
        ("fabric: {enabled: false}", "no-effect", False),
        ("settings:\n  fabric:\n    enabled: No\n    tools: [a]", "no-effect", False),
        ("planning: {enabled: true}", "planning-in-sub-agent", False),
        ("fabric: {enabled: true}", "unknown-key", True),
    ],
)
def test_an_unsupported_feature_is_an_error_unless_the_agent_works_without_it(tmp_path, text, code, stops):
    project = shop(tmp_path, f"=== {REFUNDS}\ndescription: a\n{text}\n").load()
    (problem,) = check(project)
    assert problem.code == code
    assert problem.severity == ("error" if stops else "info")
    assert bool(blocking(project, "shop/desk")) == stops
    assert project.team.agents["shop/desk/refunds"].planning is None


@pytest.mark.parametrize(
    ("record", "text", "valid"),
    [
        (fields.SKILL, "{description: a, title: b, tables: 'A, B'}", True),
        (fields.AGENT, "{fabric: {enabled: false}, settings: {compaction_context_window_tokens: 0}}", True),
        (fields.AGENT, "fabric: {enabled: true}", False),
        (fields.AGENT, "tools: [a: {bind: {b: c}, read_only: true, before: none, after: false}]", True),
        (fields.AGENT, "tools: [a: {bind: {b: }}]", False),
        (fields.AGENT, "tools: [a: {bind: [b]}]", False),
    ],
)
def test_the_schema_agrees_with_the_loader(record, text, valid):
    _, problems = read_document(parse_yaml("", text), record)
    assert all(problem.severity != "error" for problem in problems) == valid
    assert Draft7Validator(json_schema(record)).is_valid(yaml.safe_load(text)) == valid


@pytest.mark.parametrize(
    ("before", "advice", "after", "unambiguous"),
    [
        ("max_iterations: 5", "Move it under `settings`.", "settings:\n  max_iterations: 5", True),
        ("max_turns: 5  # few", "`max_iterations`, under `settings`.", "settings:\n  max_iterations: 5  # few", True),
        ("settings: {max_turns: 5}", "called `max_iterations`.", "settings: {max_iterations: 5}", True),
        ("spawners: {a: {max_turns: 5}}", "called `max_iterations`.", "spawners: {a: {max_iterations: 5}}", True),
        ("reasoning_effort: high", "`thinking`, under `settings`.", "settings:\n  thinking: high", True),
        ("reasoning_effort: minimal", "`thinking`, under `settings`.", "settings:\n  thinking: low", False),
        ("settings: {reasoning_effort: none}", "called `thinking`.", "settings: {thinking: off}", False),
        ("settings: {thinking: minimal}", "Did you mean `low`?", "settings: {thinking: low}", False),
        ("model: default", "`llm_interface`, under `settings`.", "settings:\n  llm_interface: default", True),
    ],
)
def test_another_tools_key_gets_a_fix_to_studios_name_and_place(tmp_path, before, advice, after, unambiguous):
    loader = shop(tmp_path, f"=== {AGENT}\ncopies: no\n{before}\n")
    project = loader.load()
    (problem,) = check(project)
    assert problem.message.endswith(advice)
    fix = fixes_for(project, problem)[0]
    apply_change(tmp_path, fix.change)
    assert (tmp_path / AGENT).read_text() == f"copies: no\n{after}\n"
    assert fix.unambiguous == unambiguous
    assert blocking(loader.load(), "shop/desk") == []


def test_a_fix_never_overwrites_a_key_that_is_already_set(tmp_path):
    project = shop(tmp_path, f"=== {AGENT}\nmax_turns: 5\nsettings: {{max_iterations: 9}}\n").load()
    assert [fix.title for fix in fixes_for(project, check(project)[0])] == ["Remove max_turns"]


def test_the_set_command_suggests_studios_name_for_a_key(tmp_path):
    with pytest.raises(StudioError, match=r"Did you mean `settings\.max_iterations`"):
        set_from_text(shop(tmp_path).load(), AGENT, ["max_turns"], "5")


def test_a_markdown_reference_is_read_and_searched(tmp_path):
    project = shop(tmp_path, DOCUMENT).load()
    (reference,) = project.team.agents["shop/desk"].references
    assert reference.pack == "Pack"
    assert reference.title == "Guide"
    assert reference.body == "Zebras."
    assert found(project) == []
    assert [place.path for place in search(project, "Zebras").found] == [GUIDE]


def test_the_front_matter_of_a_markdown_reference_can_be_edited(tmp_path):
    loader = shop(tmp_path, DOCUMENT)
    apply_change(tmp_path, set_from_text(loader.load(), GUIDE, ["title"], "Manual"))
    assert (tmp_path / GUIDE).read_text() == "---\ntitle: Manual\ndescription: How to\n---\nZebras.\n"


@pytest.mark.parametrize("name", ["manual.markdown", "manual.md"])
def test_a_markdown_reference_can_be_renamed(tmp_path, name):
    loader = shop(tmp_path, DOCUMENT)
    apply_change(tmp_path, rename_file(loader.load(), GUIDE, name).change())
    assert loader.load().team.agents["shop/desk"].references[0].path.endswith(f"/Pack/{name}")
