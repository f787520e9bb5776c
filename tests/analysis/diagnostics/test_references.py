"""Ordinary documents have no Problem, and those that give no text have one that stops no run."""

import pytest

from studio.analysis.diagnostics import blocking, check
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.documents import reading
from studio.errors import StudioError
from studio.project.loading.loader import ProjectLoader
from tests.support.documents import pdf, put, word

AGENT = "AI/Agents/desk/agent.yaml"
CONFIG = """llm_interfaces:
  default: {script: script.yaml}
  vectors: {model: openai/text-embedding-3-small}
"""


@pytest.fixture
def load(tmp_path):
    def load(files, search="true", config=""):
        agent = f"description: Desk\nsystem_prompt: Help.\nsearch_reference: {search}\n"
        put(tmp_path, {AGENT: agent, "studio.yaml": CONFIG + config, "script.yaml": "rules: [reply: Hi]"})
        put(tmp_path / "AI/Agents/desk/References", files)
        return ProjectLoader(tmp_path).load()

    return load


def found(project, **options):
    return [(problem.path.rpartition("/")[2], problem.code) for problem in check(project, **options)]


def test_ordinary_files_have_no_problem(load):
    files = {
        "plain.md": "# Fees\nNone.",
        "blog.md": "---\nlayout: post\ntags: [a]\ndate: 2024-01-02\n---\nText",
        "rule.md": "---\n\nA line after a rule.\n",
        "a.pdf": pdf("Text"),
        "a.docx": word("Text"),
        "~$a.docx": b"Word's lock",
        "Pack/a.html": "<p>Text",
        "a.txt": "Text",
    }
    project = load(files)
    assert found(project) == []
    assert len(project.reference_files) == 4


def test_a_misspelt_key_of_the_front_matter_is_still_marked(load):
    assert found(load({"a.md": "---\ntitel: Fees\n---\nText"})) == [("a.md", "unknown-key")]


def test_silencing_the_former_warning_about_front_matter_is_no_problem(load):
    assert found(load({"a.md": "Text"}, config="ignore_problems: [reference-front-matter]")) == []


def test_scanned_locked_and_damaged_files_are_warnings(load):
    project = load({"scan.pdf": pdf(""), "locked.pdf": pdf("A", locked=True), "cut.docx": b"PK"})
    assert found(project) == [
        ("cut.docx", "unreadable-reference"),
        ("locked.pdf", "unreadable-reference"),
        ("scan.pdf", "reference-without-text"),
    ]
    assert blocking(project, "desk") == []


def test_a_markdown_file_stands_for_the_original_of_the_same_name(load):
    project = load({"scan.pdf": pdf(""), "scan.md": "Typed from the scan."})
    assert (found(project), project.reference_files) == ([("scan.pdf", "unread-reference")], [])


def test_a_replaced_scan_loses_its_problem(load):
    assert found(load({"scan.pdf": pdf("")}))
    assert found(load({"scan.pdf": pdf("Recognised")})) == []


def test_loading_running_and_typing_open_no_document(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reading, "check_document", pytest.fail)
        project = load({"scan.pdf": pdf("")})
        assert blocking(project, "desk") == found(project, file_seconds=0) == []
    assert found(project) == found(project, file_seconds=0) == [("scan.pdf", "reference-without-text")]


def test_a_link_that_leads_out_of_the_project_is_not_searched(load, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.txt"
    outside.write_text("Private")
    load({"a.md": "Text"})
    (tmp_path / "AI/Agents/desk/References/link.txt").symlink_to(outside)
    project = load({})
    assert (found(project), project.reference_files) == ([("link.txt", "outside-project")], [])


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("vectors", ("studio.yaml", "unset-key")),
        ("openai/text-embedding-3-small", ("agent.yaml", "unset-key")),
        ("vector", ("agent.yaml", "missing-interface")),
        ("default", ("agent.yaml", "scripted-embeddings")),
    ],
)
def test_the_embedding_model_is_checked_like_any_other(load, name, problem):
    assert found(load({"a.txt": "Text"}, search=f"{{embeddings: {name}}}")) == [problem]


def test_a_renamed_pdf_must_stay_a_pdf(load):
    project = load({"a.pdf": pdf("Text")})
    (file,) = project.reference_files
    assert rename_file(project, file.path, "b.pdf").change().edits[-1].to.endswith("References/b.pdf")
    with pytest.raises(StudioError, match="no longer read"):
        rename_file(project, file.path, "b.md")
