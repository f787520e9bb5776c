"""A harness whose agent searches references of every kind."""

from tests.support.documents import pdf, put, word
from tests.support.harness import echo
from tests.support.provider import call

REFERENCES = "AI/Agents/main/References"
DOCUMENTS = {
    "returns.pdf": pdf("Welcome to the shop.", "A refund takes five days."),
    "sending.docx": word("# Abroad", "A parcel takes two weeks."),
    "care.html": "<h1>Care</h1><h2>Cleaning</h2><p>Dust the lamp.",
    "hours.txt": "We open at nine.",
    "staff.md": "# Team\nAnn and Bo.",
}
PASSAGES = 6


def set_up_search(harness, embedder=None, query="get my money back", interface="", agent=""):
    """`main` searches once and answers with the result. An embedded token costs $0.001."""
    put(harness.root / REFERENCES, DOCUMENTS)
    if embedder:
        keys = f"api_base: '{embedder.url}', price: {{input: 1000, output: 0}}{interface}"
        harness.configure(f"  vectors: {{model: openai/mini, {keys}}}\n")
    harness.agents(main=f"search_reference: {'{embeddings: vectors}' if embedder else 'true'}\n{agent}")
    harness.respond(main=[call("search_references", query=query), echo])
