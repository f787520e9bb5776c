"""A document as a list of sections, and why a document may be unreadable."""

from typing import Literal

from msgspec import Struct

from studio.errors import StudioError

MAX_DOCUMENT_BYTES = 50_000_000
MAX_DOCUMENT_CHARS = 5_000_000
_MAX_HEADING_CHARS = 200

Cause = Literal["no_text", "locked", "damaged", "too_large", "unreadable"]


class Section(Struct, frozen=True, array_like=True):
    """A page, or the text under one heading. An empty line separates paragraphs."""

    text: str
    headings: tuple[str, ...] = ()  # from the outermost to its own
    page: int | None = None  # from 1

    @property
    def place(self) -> str:
        """Its page or its headings, as they are cited. Empty where the document has neither."""
        return f"page {self.page}" if self.page else " > ".join(dict.fromkeys(self.headings))  # a title may repeat one


class UnreadableDocument(StudioError):
    """No text can be taken from a file. The message says why and what to do, and `code` is a `Cause`."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message, code=cause)


def damaged(kind: str) -> UnreadableDocument:
    return UnreadableDocument("damaged", f"The file is damaged, or is not a {kind} file. Save it again.")


def too_large(limit: str) -> UnreadableDocument:
    return UnreadableDocument("too_large", f"The file holds more than {limit}. Split it.")


def too_much_text() -> UnreadableDocument:
    return too_large(f"{MAX_DOCUMENT_CHARS:,} characters")


class Outline:
    """Collects headings and paragraphs, in reading order, into sections."""

    def __init__(self) -> None:
        self._sections: list[Section] = []
        self._headings: dict[int, str] = {}  # those above the current place, by level
        self._paragraphs: list[str] = []

    def add_heading(self, level: int, text: str) -> None:
        """Begin a section. Level 1 is the outermost."""
        text = " ".join(text.split())
        if len(text) > _MAX_HEADING_CHARS:  # a paragraph in a heading's style, which would bloat each citation
            self.add_paragraph(text)
        elif text:
            self._end_section(has_subsection=level > max(self._headings, default=0))
            self._headings = {above: heading for above, heading in self._headings.items() if above < level}
            self._headings[level] = text

    def add_paragraph(self, text: str) -> None:
        if text.strip():
            self._paragraphs.append(text.strip("\n").rstrip())

    def finish(self) -> list[Section]:
        self._end_section(has_subsection=False)
        return self._sections

    def _end_section(self, has_subsection: bool) -> None:
        headings = tuple(self._headings.values())
        if self._paragraphs:
            self._sections.append(Section("\n\n".join(self._paragraphs), headings))
        elif headings and not has_subsection:  # no other section would hold its words
            self._sections.append(Section(headings[-1], headings))
        self._paragraphs = []
