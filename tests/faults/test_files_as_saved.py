"""Files in the ways that editors save them, and names that would lead out of the project."""

import os

import pytest

from studio.analysis.diagnostics import check
from studio.analysis.edits import create
from studio.analysis.edits.refactor import rename
from studio.errors import StudioError
from studio.project.eval_cases import cases_of
from tests.support.projects import AGENT, shop

SKILL, CASE = "shop/AI/Skills/tone.md", "shop/AI/Agents/desk/Evals/greets.yaml"
TEXTS = {
    AGENT: "description: 受付\nskills:\n  - tone\nsettings:\n  max_iterations: 3\n",
    "studio.yaml": "llm_interfaces:\n  default:\n    model: ollama_chat/a\n",
    CASE: "message: Hi\nexpect:\n  contains: Hello\n",
    SKILL: "---\ndescription: How to speak\n---\nBe kind.\n",
}
FOR_ANY_FILE = {
    "BOM": lambda text: f"\ufeff{text}",
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "blank lines": lambda text: f"\n\n{text}\n\n",
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "four spaces": lambda text: text.replace("  ", "    "),
    "a tab after the colon": lambda text: text.replace(": ", ":\t"),
}
FOR_YAML = {
    "document marks": lambda text: f"%YAML 1.2\n---\n{text}...\n",
    "all indented": lambda text: "".join(f"  {line}" for line in text.splitlines(keepends=True)),
    "a schema comment": lambda text: f"# yaml-language-server: $schema=schema.json\n{text}",
}


def loaded(root, path=AGENT, save=str, encoding="utf-8"):
    loader = shop(root, "".join(f"=== {name}\n{text}" for name, text in TEXTS.items()))
    (root / path).write_bytes(save(TEXTS[path]).encode(encoding))
    return loader.load()


def meaning(project):
    desk, interface = project.team.agents["shop/desk"], project.team.config.interface("default")
    (skill,), (case,) = desk.skills, cases_of(project)
    said = (desk.description, desk.settings, interface.model, skill.description, skill.body.strip(), case.source.values)
    return said, [problem.code for problem in check(project)]


@pytest.mark.parametrize("path", TEXTS)
def test_how_a_file_is_saved_makes_no_difference(tmp_path, path):
    clean = meaning(loaded(tmp_path))
    ways = FOR_ANY_FILE | (FOR_YAML if path != SKILL else {})
    assert [name for name, save in ways.items() if meaning(loaded(tmp_path, path, save)) != clean] == []


@pytest.mark.parametrize("path", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "shift-jis"])
def test_another_encoding_is_named(tmp_path, path, encoding):
    project = loaded(tmp_path, path, lambda text: f"{text}# 受付\n", encoding)
    assert any("UTF-8" in problem.message for problem in check(project) if problem.path == path)


def test_an_edit_keeps_wide_characters_under_a_locale_that_is_not_utf8(harness):
    harness.agents(main="# 残高 🙂")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert harness.cli("set", "main", "description", "受付 😀", env=plain).returncode == 0
    saved = (harness.root / "AI/Agents/main/agent.yaml").read_text("utf-8")
    assert saved == "description: 受付 😀\nsystem_prompt: main\n# 残高 🙂\n"


@pytest.mark.parametrize(
    ("edit", "subject"),
    [
        (create.new_agent, "shop"),
        (create.new_sub_agent, "shop/desk"),
        (create.new_skill, "shop"),
        (create.new_flow, "shop"),
        (rename.rename_agent, "shop/desk"),
        (rename.rename_skill, SKILL),
        (rename.rename_product, "shop"),
        (rename.move_product, "shop"),
    ],
)
def test_no_name_leads_out_of_the_project(tmp_path, edit, subject):
    project = loaded(tmp_path / "project")
    edit(project, subject, "fresh")
    for name in ("..", "../out", "a/../../out", "..\\out", "C:\\out"):
        with pytest.raises(StudioError):
            edit(project, subject, name)
