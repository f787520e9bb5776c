"""The text of an HTML page, read by lxml."""

from typing import Any

from studio.documents.sections import Outline, Section

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_UNSEEN = frozenset({"head", "script", "style", "template", "noscript", "svg", "nav", "iframe"})
_CELLS = ("td", "th")
_BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "body", "caption", "dd", "details", "div", "dl", "dt", "fieldset",
    "figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "ol", "option", "p", "pre", "section",
    "summary", "table", "tr", "ul", *_LEVELS,
})  # fmt: skip


def html_sections(data: bytes) -> list[Section]:
    """Split a page at its headings. Its `<title>` stands above them all."""
    from lxml import etree

    parser = etree.HTMLParser(encoding=_encoding(data), remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(data, parser) if data.strip() else None
    if root is None:
        return []
    reader = _Reader()
    title = " ".join((root.findtext("head/title") or "").split())
    first_heading = root.find(".//h1")
    if first_heading is None or title != " ".join(map(str, first_heading.itertext())).strip():
        reader.outline.add_heading(0, title)
    walk: Any = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if element.tag not in _UNSEEN:
            reader.begin(element) if event == "start" else reader.end(element)
        elif event == "start":
            walk.skip_subtree()
        if event == "end":
            reader.add_text(element.tail)
    reader.end_block()
    return reader.outline.finish()


def _encoding(data: bytes) -> str | None:
    """Give UTF-8 for bytes that are valid in it. Otherwise lxml goes by the page's own declaration."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return None
    return "utf-8"


class _Reader:
    """Joins inline text into paragraphs and headings. A table's row is one paragraph."""

    def __init__(self) -> None:
        self.outline = Outline()
        self._parts: list[str] = []
        self._heading: Any = None  # the element that is being read, as are the next two
        self._preformatted: Any = None
        self._row: Any = None

    def begin(self, element: Any) -> None:
        tag = element.tag
        if tag in _LEVELS or tag == "table":  # a row that holds these only lays the page out
            self._row = None
        if tag in _BLOCKS:
            self._end_or_separate()
        if tag in _LEVELS:
            self._heading = element
        elif tag == "pre":
            self._preformatted = element
        elif tag == "tr":
            self._row = element
        elif tag == "br":
            self._parts.append("\n")
        elif tag in _CELLS and element.getprevious() is not None:
            self._parts.append(" | ")
        self.add_text(element.text)

    def end(self, element: Any) -> None:
        if element is self._heading:
            self.outline.add_heading(_LEVELS[element.tag], "".join(self._parts))
            self._parts = []
            self._heading = None
        elif element is self._row:
            self._row = None
        if element.tag in _BLOCKS:
            self._end_or_separate()
        if element is self._preformatted:
            self._preformatted = None

    def add_text(self, text: str | None) -> None:
        if text:
            self._parts.append(text.replace("\n", " ") if self._preformatted is None else text)

    def end_block(self) -> None:
        text = "".join(self._parts)
        self._parts = []
        if self._preformatted is None:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        self.outline.add_paragraph(text)

    def _end_or_separate(self) -> None:
        if self._heading is None and self._row is None:
            self.end_block()
        else:
            self._parts.append(" ")
