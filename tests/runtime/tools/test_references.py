"""`search_references`, by keywords and by meaning."""

import json

import pytest

from studio.models.prices import cost_of
from studio.project.definitions import LlmInterface
from studio.runtime.debug.replay import replay
from studio.traces.statistics import statistics
from tests.support.documents import put
from tests.support.embedder import TOKENS_PER_TEXT, Embedder
from tests.support.harness import echo
from tests.support.knowledge import PASSAGES, REFERENCES, set_up_search
from tests.support.provider import call

REFUND = f"[returns] {REFERENCES}/returns.pdf, page 2\nA refund takes five days."
TRANSPORTS = pytest.mark.parametrize("transport", ["direct", "litellm"])


@pytest.fixture
def embedder():
    with Embedder() as embedder:
        yield embedder


async def search_step(harness):
    (step,) = harness.steps(await harness.run(), "search_references")
    return step


@pytest.mark.parametrize(
    ("query", "result"),
    [
        ("refunds", REFUND),
        ("parcels", f"[sending] {REFERENCES}/sending.docx, Abroad\nA parcel takes two weeks."),
        ("dusting", f"[care] {REFERENCES}/care.html, Care > Cleaning\nDust the lamp."),
        ("When do you open?", f"[hours] {REFERENCES}/hours.txt\nWe open at nine."),
        ("Ann", f"[staff] {REFERENCES}/staff.md, Team\nAnn and Bo."),
        ("get my money back", "No passage matches. Try other words."),
    ],
)
async def test_a_result_cites_its_file_and_its_page_or_heading(harness, query, result):
    set_up_search(harness, query=query)
    assert (await harness.run()).answer == result


@TRANSPORTS
async def test_meaning_finds_a_passage_that_shares_no_word(harness, embedder, transport):
    set_up_search(harness, embedder, interface=f", transport: {transport}")
    assert (await harness.run()).answer.startswith(REFUND)


async def test_a_keyword_still_counts_beside_meaning(harness, embedder):
    set_up_search(harness, embedder, query="Bo")
    assert (await harness.run()).answer.startswith("[staff]")


async def test_an_edit_embeds_only_the_passages_that_it_changes(harness, embedder):
    set_up_search(harness, embedder)
    await harness.run()
    embedder.requests.clear()
    put(harness.root / REFERENCES, {"staff.md": "# Team\nAnn and Bo.\n# Boss\nCy."})
    await harness.run()
    assert embedder.texts == ["get my money back", "staff\nBoss\nCy."]


async def test_another_process_embeds_only_its_query(harness, embedder):
    set_up_search(harness, embedder)
    await harness.run()
    embedder.requests.clear()
    ran = harness.cli("tool", "main", "search_references", "--with", json.dumps({"query": "money"}))
    assert ran.stdout.startswith(REFUND)
    assert embedder.texts == ["money"]


async def test_parallel_searches_embed_each_passage_once(harness, embedder):
    set_up_search(harness, embedder)
    harness.respond(main=[[call("search_references", query=f"money {number}") for number in range(4)], echo])
    await harness.run()
    assert len(embedder.texts) == PASSAGES + 4


async def test_a_model_with_other_vectors_embeds_everything_again(harness, embedder):
    set_up_search(harness, embedder)
    await harness.run()
    three = embedder.vector_of
    embedder.vector_of = lambda text: [*three(text), 0]
    assert (await harness.run()).answer.startswith(REFUND)
    assert len(embedder.texts) == 2 * (PASSAGES + 1)


@TRANSPORTS
async def test_embeddings_count_in_the_turn_and_in_the_statistics(harness, embedder, transport):
    set_up_search(harness, embedder, interface=f", transport: {transport}")
    done = await harness.run()
    (step,) = harness.steps(done, "search_references")
    tokens = TOKENS_PER_TEXT * (PASSAGES + 1)
    assert (step.span.usage.tokens, step.span.usage.cost) == (tokens, pytest.approx(tokens / 1000))
    figures = statistics(harness.journal)
    assert figures.total.usage.tokens == done.usage.tokens == tokens + 30
    assert figures.by_model["openai/mini"].usage.tokens == tokens


async def test_a_budget_stops_the_embedding_and_what_was_paid_for_is_kept(harness, embedder):
    set_up_search(harness, embedder, agent="settings: {max_tokens_total: 100}")
    put(harness.root / REFERENCES, {f"n{number}.txt": "Note" for number in range(150)})
    done = await harness.run()
    assert (done.failure.code, len(embedder.texts)) == ("limit_reached", 1 + 64)
    assert done.usage.tokens == 15 + 65 * TOKENS_PER_TEXT
    set_up_search(harness, embedder)
    await harness.run()
    assert len(embedder.texts) == 2 + 150 + PASSAGES


@TRANSPORTS
async def test_a_busy_server_is_asked_again(harness, embedder, transport):
    set_up_search(harness, embedder, interface=f", transport: {transport}")
    embedder.replies = [(429, {"error": "Slow down"}), (503, {})]
    assert (await harness.run()).answer.startswith(REFUND)
    assert len(embedder.requests) == 4


@TRANSPORTS
async def test_a_refused_key_is_sent_once_and_never_shown(harness, embedder, monkeypatch, transport):
    monkeypatch.setenv("VECTOR_KEY", key := "sk-planted-0123456789abcdef")
    set_up_search(harness, embedder, interface=f", api_key_env: VECTOR_KEY, transport: {transport}")
    embedder.replies = [(401, {"error": {"message": f"Wrong key {key}"}})]
    failure = (await search_step(harness)).failure
    assert [headers["authorization"] for headers in embedder.headers] == [f"Bearer {key}"]
    assert failure.code == "model_failed"
    assert "VECTOR_KEY" in failure.message
    assert key not in failure.message


async def test_the_proxy_of_the_environment_is_used(harness, embedder, monkeypatch):
    set_up_search(harness, embedder)
    harness.configure("  vectors: {model: openai/mini, api_base: 'http://vectors.invalid/v1'}\n")
    monkeypatch.setenv("http_proxy", embedder.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await harness.run()).answer.startswith(REFUND)
    assert embedder.headers[0]["host"] == "vectors.invalid"


async def test_a_fallback_embeds_the_passages_for_itself(harness, embedder):
    set_up_search(harness, embedder)
    with Embedder() as spare:
        harness.configure(
            f"  vectors: {{model: openai/mini, api_base: '{embedder.url}', fallback: [spare]}}\n"
            f"  spare: {{model: openai/spare, api_base: '{spare.url}'}}\n"
        )
        await harness.run()
        embedder.replies = [(404, {})]
        assert (await harness.run()).answer.startswith(REFUND)
        assert len(spare.texts) == PASSAGES + 1


@pytest.mark.parametrize("reply", [{"choices": []}, {"data": []}, {"data": [{"embedding": []}]}, "text"])
async def test_a_reply_without_embeddings_fails_the_search(harness, embedder, reply):
    set_up_search(harness, embedder)
    embedder.replies = [(200, reply)]
    assert "no usable embeddings" in (await search_step(harness)).error


async def test_a_replay_takes_the_recorded_result_and_embeds_nothing(harness, embedder):
    set_up_search(harness, embedder)
    done = await harness.run()
    embedder.requests.clear()
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)
    put(harness.root / REFERENCES, {"hours.txt": "We open at ten."})
    _, divergence = await replay(harness.runtime, done.trace_id, lambda event: None)
    assert "references" in divergence.what
    assert embedder.requests == []


async def test_a_replay_searches_by_keywords_again_after_an_edit(harness):
    set_up_search(harness, query="open")
    done = await harness.run()
    put(harness.root / REFERENCES, {"staff.md": "Cy."})
    assert (await replay(harness.runtime, done.trace_id, lambda event: None))[1] is None
    put(harness.root / REFERENCES, {"hours.txt": "We open at ten."})
    assert "ten" in str((await replay(harness.runtime, done.trace_id, lambda event: None))[1])


def test_an_embedding_model_has_a_price_without_one_for_output():
    assert cost_of(LlmInterface("vectors", "mistral/mistral-embed"), 1000, 0) > 0


async def test_an_embedding_model_is_no_choice_for_a_chat(harness, embedder):
    set_up_search(harness, embedder)
    assert list(harness.runtime.source.team().chat_interfaces) == ["default", "small"]
