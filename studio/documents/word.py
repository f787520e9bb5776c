"""The text of a DOCX file, read by python-docx."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from studio.documents.sections import Outline, Section, UnreadableDocument, damaged, too_large
from studio.util.lazy import lazy_pattern

MAX_UNPACKED_BYTES = 200_000_000
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # how a locked DOCX begins, and a file in Word's old format
_MAIN_PART = lazy_pattern(r"word/document\d*\.xml")
_TEXT_ELEMENT = lazy_pattern(rb"<(?:\w+:)?t(?: [^>]*)?>\s*[^<\s]")
_HEADING_STYLE = lazy_pattern(r"(?i)heading (\d)")
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"  # repeats a text box
_BODY_TEXT_LEVEL = 9
_UNSEEN = (f"{_W}vanish", f"{_W}strike", f"{_W}dstrike")  # hidden text, and text that is struck out
_OFF = ("0", "false", "off")

Notes = dict[tuple[str, str], str]  # the text of each footnote and endnote, by the tag and the id that refer to it


def has_text(file: Path) -> bool:
    """Whether the document has any text, told without parsing it. Raises UnreadableDocument."""
    with file.open("rb") as opened:
        if opened.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE:
            message = "The document is locked, or in Word's old format. Save it as DOCX, without a password."
            raise UnreadableDocument("locked", message)
    with _reporting_damage(), zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise too_large(f"{MAX_UNPACKED_BYTES // 10**6} MB once it is unpacked")
        main = next(filter(_MAIN_PART.fullmatch, archive.namelist()), None)
        if main is None:
            raise damaged("DOCX")
        return bool(_TEXT_ELEMENT.search(archive.read(main)))


def word_sections(file: Path) -> list[Section]:
    """Split the document's body at its headings. Raises UnreadableDocument."""
    import docx

    if not has_text(file):
        return []
    with _reporting_damage(), file.open("rb") as opened:
        document = docx.Document(opened)
        levels = {style.style_id: _level_of_style(style) for style in document.styles}
        notes = _notes(document)
    outline = Outline()
    for block in _find(document.element.body, f"{_W}p", f"{_W}tr"):
        if block.tag == f"{_W}tr":
            cells = (" ".join(_text(cell, notes).split()) for cell in _find(block, f"{_W}tc"))
            outline.add_paragraph(" | ".join(cells))
        elif (level := _own_level(block) or levels.get(block.style)) is not None:
            outline.add_heading(level, _text(block, notes))
        else:
            outline.add_paragraph(_text(block, notes))
    return outline.finish()


def _find(element: Any, *tags: str) -> Iterator[Any]:
    """Find the outermost elements with these tags, also in content controls and in tracked insertions."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in (f"{_W}del", f"{_W}moveFrom", _FALLBACK):
            yield from _find(child, *tags)


def _notes(document: Any) -> Notes:
    from docx.oxml import parse_xml

    notes: Notes = {}
    for relation in document.part.rels.values():
        if relation.reltype.endswith(("/footnotes", "/endnotes")) and not relation.is_external:
            for note in parse_xml(relation.target_part.blob):
                notes[f"{note.tag}Reference", note.get(f"{_W}id", "")] = " ".join(_text(note, {}).split())
    return notes


def _text(element: Any, notes: Notes) -> str:
    """Give an element's text as it reads with all tracked changes accepted. A note stands where it is referred to."""
    parts = []
    was_raised = False
    for found in _find(element, f"{_W}r", f"{_W}p"):
        if found.tag == f"{_W}p":
            parts.append(f"{_text(found, notes)}\n")
            continue
        formats = {one.tag: one.get(f"{_W}val") for one in found.iterfind(f"{_W}rPr/*")}
        if any(tag in formats and formats[tag] not in _OFF for tag in _UNSEEN):
            continue
        is_raised = formats.get(f"{_W}vertAlign") == "superscript" and bool(found.text.strip())
        if is_raised and not was_raised:
            parts.append("^")  # 10² must not become 102
        was_raised = is_raised
        parts.append(found.text)
        for child in found:
            if note := notes.get((child.tag, child.get(f"{_W}id"))):
                parts.append(f" [{note}]")
        parts += (f"\n{_text(box, notes)}" for box in _find(found, f"{_W}txbxContent"))
    return "".join(parts)


def _level_of_style(style: Any) -> int | None:
    """Give the heading level of a style, or of one that it is based on. None for body text."""
    seen = set()
    while style is not None and style.style_id not in seen:
        seen.add(style.style_id)
        if named := _HEADING_STYLE.fullmatch(style.name or ""):
            return int(named[1])
        if level := _own_level(style.element):
            return level
        style = getattr(style, "base_style", None)  # a numbering style has none
    return None


def _own_level(element: Any) -> int | None:
    """Give the outline level, from 1, that a paragraph or a style sets itself."""
    setting = element.find(f"{_W}pPr/{_W}outlineLvl")
    value = "" if setting is None else setting.get(f"{_W}val", "")
    return int(value) + 1 if value.isdecimal() and int(value) < _BODY_TEXT_LEVEL else None


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    # lxml's errors are SyntaxErrors. A part that is missing, or of another kind, raises the built-in ones.
    except (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, KeyError, ValueError, RuntimeError, AttributeError):
        raise damaged("DOCX") from None
