"""Recordings of searches, and of the reading of a skill's files."""

import shutil
from pathlib import Path

import pytest

from studio.evals.runner import run_tests
from tests.support.documents import pdf, put
from tests.support.embedder import Embedder
from tests.support.files import write_files
from tests.support.harness import echo
from tests.support.knowledge import REFERENCES, set_up_search
from tests.support.provider import call

CASE = "message: Hi\n"
SKILL = "AI/Agents/main/Skills/forms"


@pytest.fixture
async def embedder(suite):
    """A search by meaning is recorded. Nothing may be embedded after that."""
    with Embedder() as embedder:
        set_up_search(suite.harness, embedder)
        await suite.passes(CASE, record=True)
        embedder.requests.clear()
        yield embedder
        assert embedder.requests == []


async def test_a_recorded_search_passes_on_another_machine(suite, embedder, tmp_path):
    suite.root = shutil.copytree(suite.root, tmp_path / "clone", ignore=shutil.ignore_patterns(".studio"))
    (suite.root / "studio.yaml").write_text("llm_interfaces: {}")
    await suite.replays()


async def test_a_changed_pdf_makes_a_search_by_meaning_stale(suite, embedder):
    put(suite.root / REFERENCES, {"returns.pdf": pdf("No refunds.")})
    result = await suite.run()
    assert result.status == "stale"
    assert "references" in result.failures[0]


async def test_a_search_by_keywords_is_stale_only_when_its_result_changes(suite):
    set_up_search(suite.harness, query="refund")
    await suite.record(CASE)
    put(suite.root / REFERENCES, {"hours.txt": "We open at ten."})
    await suite.replays()
    put(suite.root / REFERENCES, {"returns.pdf": pdf("No refunds.")})
    assert (await suite.run()).status == "stale"


async def test_a_chat_with_a_search_by_meaning_is_saved_as_a_test_without_embedding(suite):
    with Embedder() as embedder:
        set_up_search(suite.harness, embedder)
        done = await suite.harness.run()
        embedder.requests.clear()
        await suite.save(done)
        assert embedder.requests == []


async def test_a_replay_counts_the_recorded_embeddings_against_a_budget(suite, embedder):
    suite.edit("AI/Agents/main/agent.yaml", "search_reference", "settings: {max_tokens_total: 50}\nsearch_reference")
    assert (await suite.run()).status == "stale"


@pytest.mark.parametrize("change", [lambda file: file.write_text("Other."), lambda file: file.unlink()])
async def test_a_change_of_a_skills_file_that_was_read_is_stale(suite, change):
    put(suite.root / SKILL, {"SKILL.md": "---\ndescription: Forms\n---\nSee a.md.", "a.md": "Name.", "b.md": "B"})
    suite.harness.respond(main=[call("read_skill", name="forms", file="a.md"), echo])
    await suite.record(CASE)
    put(suite.root / SKILL, {"b.md": "Never read."})
    await suite.replays()
    change(suite.root / SKILL / "a.md")
    assert (await suite.run()).status == "stale"


async def test_released_recordings_pass_beside_files_that_the_release_did_not_read(tmp_path):
    for name in ("team.txt", "team-recordings-1.txt"):
        write_files(tmp_path, (Path(__file__).parent / "stored" / name).read_text("utf-8"))
    (tmp_path / "box.py").touch()
    for references in list(tmp_path.rglob("References")):
        text = " ".join(file.read_text("utf-8") for file in references.rglob("*.md"))
        put(references, {"more.txt": text, "Procedures/more.pdf": pdf("More"), "scan.pdf": pdf("")})
    skills = list(tmp_path.rglob("Skills/*.md"))
    for skill in skills:
        put(skill.with_suffix(""), {"SKILL.md": skill.read_bytes(), "more.md": "More"})
        skill.unlink()
    results = await run_tests(tmp_path)
    assert skills
    assert [(result.name, result.failures) for result in results if result.status != "passed"] == []
