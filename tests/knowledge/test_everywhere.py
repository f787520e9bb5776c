"""A search by meaning works in Python, on the command line, in a served build, in a rerun and in exports."""

import json
import zipfile

import pytest

import studio
from tests.support.documents import put
from tests.support.embedder import Embedder
from tests.support.harness import echo
from tests.support.knowledge import PASSAGES, REFERENCES, set_up_search
from tests.support.provider import call
from tests.support.serving import serve_process

CITATION = f"[returns] {REFERENCES}/returns.pdf, page 2"


@pytest.fixture
def embedder(harness):
    with Embedder() as embedder:
        set_up_search(harness, embedder)
        yield embedder


async def test_in_python(harness, embedder):
    assert str(await studio.open_project(harness.root).agent("main").run("Hi")).startswith(CITATION)


async def test_on_the_command_line(harness, embedder):
    assert harness.cli("run", "main", "Hi").stdout.startswith(CITATION)


async def test_over_http_from_a_build_that_holds_no_index(harness, embedder, tmp_path_factory):
    put(harness.root / "AI/Agents/main/Skills/a", {"SKILL.md": "---\ndescription: A\n---\nText", "b.md": "From b."})
    await harness.run()
    archive = tmp_path_factory.mktemp("server") / "shop.zip"
    built = harness.cli("build", "-o", archive)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(archive) as files:
        assert not [name for name in files.namelist() if name.endswith(".db")]
    async with serve_process(archive) as (_, caller):
        assert (await caller.turn())[-1]["answer"].startswith(CITATION)
        harness.respond(main=[call("read_skill", name="a", file="b.md"), echo])
        assert (await caller.turn())[-1]["answer"] == "From b."


async def test_a_build_does_not_leave_out_a_reference_that_git_ignores(harness, embedder, tmp_path_factory):
    (harness.root / ".gitignore").write_text("*.pdf\n")
    built = harness.cli("build", "-o", tmp_path_factory.mktemp("server") / "shop.zip")
    assert built.returncode
    assert f"the project reads {REFERENCES}/returns.pdf" in built.stderr


async def test_a_rerun_embeds_only_a_query_that_is_asked_again(harness, embedder):
    done = await harness.run()
    assert harness.cli("fork", f"{done.trace_id}.m2").stdout.startswith(CITATION)
    edited = harness.cli("fork", f"{done.trace_id}.t1-1", "--with", '{"query": "delivery"}')
    assert edited.stdout.startswith("[sending]")
    assert embedder.texts[1 + PASSAGES :] == ["delivery"]


async def test_exports_keep_the_search_and_its_cost(harness, embedder, tmp_path):
    done = await harness.run()
    exported = json.loads(harness.cli("trace", "--otlp").stdout)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    (span,) = [span for span in exported if "search_references" in span["name"]]
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "70"}} in span["attributes"]
    harness.cli("chats", "--export", done.chat_id, tmp_path / "chat.json", check=True)
    harness.cli("chats", "--import", tmp_path / "chat.json", check=True)
    (imported,) = [chat for chat in harness.journal.chats() if chat.id != done.chat_id]
    (turn,) = harness.journal.turns(imported.id)
    assert turn.usage == done.usage
    replayed = harness.cli("replay", turn.id)
    assert replayed.returncode == 0, replayed.stderr
    assert len(embedder.texts) == 1 + PASSAGES
