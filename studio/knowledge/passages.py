"""Passages: the pieces of a document that a search ranks and cites."""

from collections.abc import Iterator

from msgspec import Struct

from studio.documents.sections import Section

PASSAGE_CHARS = 1200
_BREAKS = (("\n\n",), (". ", ".\n", "? ", "! ", "。"), ("\n",), (" ",))  # where to cut, the best first


class Hit(Struct, frozen=True):
    """A passage that a search has found."""

    path: str
    title: str
    passage: Section
    score: float  # from 0 to 1; it compares the passages of one search
    keyword_score: float  # BM25; 0 when it has no word of the query
    similarity: float | None  # the cosine of its embedding and the query's

    @property
    def citation(self) -> str:
        """The passage's source, such as `[returns] References/returns.pdf, page 2`."""
        source = f"[{self.title}] {self.path}"
        return f"{source}, {self.passage.place}" if self.passage.place else source


def passages_of(sections: list[Section]) -> list[Section]:
    """Cut the long sections, so that a passage never spans two pages or two headings."""
    passages = []
    for section in sections:
        passages += [Section(text, section.headings, section.page) for text in _pieces(section.text)]
    return passages


def _pieces(text: str) -> Iterator[str]:
    """Cut a text into pieces of at most PASSAGE_CHARS: between paragraphs, or else sentences, lines or words."""
    start = 0
    while start < len(text):
        end = start + PASSAGE_CHARS
        if end < len(text):
            end = _best_break(text, start + PASSAGE_CHARS // 3, end)
        if piece := text[start:end].strip():
            yield piece
        start = end


def _best_break(text: str, earliest: int, latest: int) -> int:
    for marks in _BREAKS:
        position = max(text.rfind(mark, earliest, latest) for mark in marks)
        if position >= 0:
            return position + 1
    return latest
