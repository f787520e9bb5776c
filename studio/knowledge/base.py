"""An agent's references, ready to be searched. All of it blocks, so call it on a thread.

corpus = knowledge_base(root, agent).corpus(agent)
hits = corpus.search("return a lamp")
"""

import logging
import threading
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from studio.documents.sections import Section, UnreadableDocument
from studio.knowledge.digests import text_digest
from studio.knowledge.entries import Entry, Reference, entry_key, make_entry, text_to_embed
from studio.knowledge.index_file import IndexFile
from studio.knowledge.keywords import KeywordIndex, Scores
from studio.knowledge.passages import Hit
from studio.knowledge.vectors import Vector, Vectors, packed
from studio.project.definitions import AgentDef
from studio.util.private_folder import PRIVATE_FOLDER

log = logging.getLogger(__name__)

MAX_HITS = 5
_STORED_AT_ONCE = 200  # documents; so a first indexing that is cut short keeps most of its work
_lock = threading.Lock()


class _Place(NamedTuple):
    """One passage of a corpus."""

    reference: Reference
    about: str
    passage: Section


class Corpus:
    """The passages of one version of the references. A search that has begun keeps it, whatever is edited."""

    def __init__(self, entries: dict[Reference, Entry], unreadable: dict[str, str], file: IndexFile) -> None:
        self.unreadable = unreadable  # by path: why a file is left out
        self.embedding_lock = threading.Lock()  # for callers, so that parallel searches do not each pay for a passage
        self.vector_keys: list[str] = []
        self._file = file
        self._places: list[_Place] = []
        postings = []
        for reference, entry in entries.items():
            self._places += [_Place(reference, entry.about, passage) for passage in entry.passages]
            self.vector_keys += entry.vector_keys
            postings += entry.postings
        self._keywords = KeywordIndex(postings)
        self._vectors: Vectors | None = None

    def __len__(self) -> int:
        return len(self._places)

    def vectors(self, model: str, dimensions: int) -> Vectors:
        """Give the vectors that the index has of that model. Hold `embedding_lock` until none is missing."""
        model = f"{model} {dimensions}"  # a server may have got another model under the same name
        if self._vectors is None or self._vectors.model != model:
            self._vectors = Vectors(model, dimensions, self.vector_keys)
        if self._vectors.missing:
            self._file.read_vectors(model, self._vectors.missing, self._vectors.put)
        return self._vectors

    def texts_to_embed(self, vectors: Vectors) -> dict[str, str]:
        """Give the texts whose vectors are missing, by key."""
        if not vectors.missing:
            return {}
        pairs = zip(self.vector_keys, self._places, strict=True)
        return {key: text_to_embed(place.about, place.passage) for key, place in pairs if key in vectors.missing}

    def add_vectors(self, vectors: Vectors, new: dict[str, Vector]) -> None:
        """Keep the vectors of texts that `texts_to_embed` gave, in memory and on disk."""
        stored = {key: packed(vector) for key, vector in new.items()}
        vectors.put_all(stored)
        self._file.add_vectors(vectors.model, stored)

    def search(self, query: str, similarities: Scores | None = None) -> list[Hit]:
        """Give the best passages, best first. Without `similarities`, a passage needs a word of the query.

        With them, each of the two scores is scaled to run from 0 to 1 over all passages, and the mean decides.
        """
        if not self._places:
            return []
        keyword_scores = self._keywords.scores(query)
        scores = keyword_scores / (keyword_scores.max() or 1)
        if similarities is None:
            candidates = np.flatnonzero(scores)
        else:
            spread = np.ptp(similarities)
            scores = (scores + ((similarities - similarities.min()) / spread if spread else 1)) / 2
            candidates = np.arange(len(scores))
        hits = []
        for number in _best(scores, candidates):
            place = self._places[number]
            hit = Hit(
                path=place.reference.path,
                title=place.reference.title,
                passage=place.passage,
                score=float(scores[number]),
                keyword_score=float(keyword_scores[number]),
                similarity=None if similarities is None else float(similarities[number]),
            )
            hits.append(hit)
        return hits


def _best(scores: Scores, candidates: np.ndarray) -> list[int]:
    """Give the candidates with the highest scores. Of two that are equal, the earlier comes first."""
    if len(candidates) > MAX_HITS:
        lowest = np.partition(scores[candidates], -MAX_HITS)[-MAX_HITS]
        candidates = candidates[scores[candidates] >= lowest]
    order = np.argsort(-scores[candidates], kind="stable")
    return [int(number) for number in candidates[order[:MAX_HITS]]]


class KnowledgeBase:
    """Follows one `References/` folder, and reads only the files that have changed. Safe to share among threads."""

    def __init__(self, root: Path, folder: str) -> None:
        self._root = root
        self._file = IndexFile(root / PRIVATE_FOLDER / f"search-{text_digest(folder)[:12]}.db")
        self._lock = threading.Lock()
        self._references: tuple[Reference, ...] = ()
        self._keys: dict[Reference, str] = {}
        self._entries: dict[str, Entry] = {}  # by key
        self._corpus: Corpus | None = None

    def corpus(self, agent: AgentDef) -> Corpus:
        """Give the passages of the agent's references, and bring the index up to date with them."""
        references: tuple[Reference, ...] = (*agent.references, *agent.reference_files)
        with self._lock:
            if self._corpus is None or references != self._references:
                self._corpus = None  # so that the old and the new need not both be in memory
                self._corpus = self._update(references)
            self._references = references
            return self._corpus

    def _update(self, references: tuple[Reference, ...]) -> Corpus:
        self._keys = {one: self._keys.get(one) or entry_key(self._root, one) for one in references}
        wanted = set(self._keys.values())
        self._entries = {key: entry for key, entry in self._entries.items() if key in wanted}
        self._file.read_documents(wanted - self._entries.keys(), self._take_stored)
        unreadable = self._read_missing()
        entries = {one: self._entries[key] for one, key in self._keys.items() if one.path not in unreadable}
        corpus = Corpus(entries, unreadable, self._file)
        self._file.keep_only(wanted, corpus.vector_keys)
        return corpus

    def _take_stored(self, key: str, data: bytes) -> None:
        try:
            self._entries[key] = msgspec.msgpack.decode(data, type=Entry)
        except ValueError:
            log.info("An entry of the search index is damaged, and is made again.")

    def _read_missing(self) -> dict[str, str]:
        """Make and store the entries that the index lacks. Gives, by path, why a file has none."""
        unreadable = {}
        unstored: dict[str, bytes] = {}
        for reference, key in self._keys.items():
            if key in self._entries:
                continue
            try:
                self._entries[key] = make_entry(self._root, reference)
            except UnreadableDocument as error:
                unreadable[reference.path] = str(error)
                continue
            unstored[key] = msgspec.msgpack.encode(self._entries[key])
            if len(unstored) == _STORED_AT_ONCE:
                self._file.add_documents(unstored)
                unstored = {}
        if unstored:
            self._file.add_documents(unstored)
        return unreadable


def knowledge_base(root: Path, agent: AgentDef) -> KnowledgeBase:
    """Give the knowledge base that the agent shares with the rest of its team."""
    top_level_agent = agent.address.partition("/")[0]
    with _lock:
        return _knowledge_base(root, f"{agent.product_path}/{top_level_agent}")


_knowledge_base = lru_cache(maxsize=32)(KnowledgeBase)
