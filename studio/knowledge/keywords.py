"""Keyword scores: BM25 over an inverted index in memory.

SQLite's full-text search is not used. It gives no weight to a word that half of the passages hold, which in a handful
of documents is any word, and it takes longer than a search may when most of 20,000 passages match.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from studio.documents.sections import Section
from studio.knowledge.terms import query_terms, terms_of

Scores = NDArray[np.float32]  # one for each passage

_K1 = 1.2  # BM25's usual constants
_B = 0.75
_HEADING_WEIGHT = 2  # how often a word of the title, the description or a heading counts
_POSTING = np.dtype([("term", "<i8"), ("count", "<u2")])


def postings_of(about: str, passage: Section) -> bytes:
    """Count a passage's terms, in the form that is stored. `about` is its document's title and description."""
    counts = Counter(terms_of(passage.text))
    counts.update(terms_of(" ".join([about, *passage.headings])) * _HEADING_WEIGHT)
    most = np.iinfo(_POSTING["count"]).max
    return np.array([(_term_id(term), min(count, most)) for term, count in counts.items()], _POSTING).tobytes()


class KeywordIndex:
    """For each term, the passages that hold it and how much it weighs in each."""

    def __init__(self, postings: Sequence[bytes]) -> None:
        """Build it from what `postings_of` gave for each passage."""
        self._size = len(postings)
        joined = np.frombuffer(b"".join(postings), _POSTING)
        term_counts = [len(stored) // _POSTING.itemsize for stored in postings]
        order = np.argsort(joined["term"])
        self._passages = np.repeat(np.arange(self._size, dtype=np.int32), term_counts)[order]
        self._terms = joined["term"][order]
        counts = joined["count"][order].astype(np.float32)
        lengths = np.bincount(self._passages, counts, self._size).astype(np.float32)
        average_length = float(lengths.mean()) if counts.size else 1.0
        damping = _K1 * (1 - _B + _B * lengths / average_length)
        self._weights = counts * (_K1 + 1) / (counts + damping[self._passages])

    def scores(self, query: str) -> Scores:
        scores = np.zeros(self._size, np.float32)
        for term in map(_term_id, query_terms(query)):
            start = int(self._terms.searchsorted(term, "left"))
            end = int(self._terms.searchsorted(term, "right"))
            holders = end - start
            rarity = np.log1p((self._size - holders + 0.5) / (holders + 0.5))
            scores[self._passages[start:end]] += rarity * self._weights[start:end]
        return scores


@lru_cache(maxsize=1 << 15)
def _term_id(term: str) -> int:
    """Give a number that is the same in every process, so that no vocabulary has to be stored."""
    return int.from_bytes(blake2b(term.encode(), digest_size=8).digest(), "little", signed=True)
