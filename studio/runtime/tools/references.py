"""Ranked search in an agent's reference documents."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from functools import lru_cache

from studio.project.definitions import ReferenceDef
from studio.util.self_closing import SelfClosing

MAX_PASSAGES = 5
_PASSAGE_CHARS = 1200
# These scripts put no spaces between words, so each character is indexed by itself.
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # compiled late: it takes 3 ms
_lock = threading.Lock()


def search(references: tuple[ReferenceDef, ...], query: str) -> list[str]:
    """Give the passages that best match any word of the query, best first, each under its source."""
    words = dict.fromkeys(re.findall(r"\w+", _spaced(query)))
    if not words:
        return []
    sql = "SELECT shown FROM passages WHERE passages MATCH ? ORDER BY bm25(passages, 2, 1) LIMIT ?"
    any_word = " OR ".join(f'"{word}"' for word in words)
    with _lock:
        rows = _index(references).execute(sql, (any_word, MAX_PASSAGES))
        return [shown for (shown,) in rows]


@lru_cache(maxsize=16)
def _index(references: tuple[ReferenceDef, ...]) -> sqlite3.Connection:
    """Build a full-text index of the documents in memory, with one row for each passage."""
    connection = sqlite3.connect(":memory:", check_same_thread=False, factory=SelfClosing)
    connection.execute("CREATE VIRTUAL TABLE passages USING fts5(about, text, shown UNINDEXED, tokenize='porter')")
    for document in references:
        about = _spaced(f"{document.title} {document.description}")
        source = f"[{document.title}] {document.path}"
        rows = ((about, _spaced(text), f"{source}\n{text}") for text in _passages(document.body))
        connection.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
    return connection


def _passages(body: str) -> Iterator[str]:
    """Split Markdown into passages of about `_PASSAGE_CHARS` characters at most.

    Paragraphs are joined while they fit. A heading starts a new passage, and stays with what follows it:

        "# Fees", "Cards are free.", "# Loans", "Ask us."   gives   "# Fees, Cards are free." and "# Loans, Ask us."
    """
    passage = ""
    for block in re.split(r"\n\s*\n|\n(?=#)", body.strip()):
        for start in range(0, len(block), _PASSAGE_CHARS):
            piece = block[start : start + _PASSAGE_CHARS]
            is_only_heading = passage.startswith("#") and "\n" not in passage
            starts_new = piece.startswith("#") or len(passage) + len(piece) > _PASSAGE_CHARS
            if passage and starts_new and not is_only_heading:
                yield passage
                passage = ""
            passage = f"{passage}\n\n{piece}" if passage else piece
    if passage:
        yield passage


def _spaced(text: str) -> str:
    return re.sub(_UNSPACED, r" \g<0> ", text)
