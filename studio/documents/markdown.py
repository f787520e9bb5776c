"""Markdown, split at its headings."""

from studio.documents.sections import Outline, Section
from studio.util.lazy import lazy_pattern

_HEADING = lazy_pattern(r" {0,3}(#{1,6})[ \t](.*)")
_UNDERLINE = lazy_pattern(r" {0,3}(?:(=+)|-{2,})[ \t]*")
_FENCE = lazy_pattern(r"\s*(`{3,}(?!.*`)|~{3,})")


def markdown_sections(text: str) -> list[Section]:
    """Split Markdown at its `#` and underlined headings. A `#` in fenced code begins none. The markup stays."""
    outline = Outline()
    lines: list[str] = []  # of the current paragraph
    fence = ""

    def end_paragraph() -> None:
        outline.add_paragraph("\n".join(lines))
        lines.clear()

    for line in text.split("\n"):
        if fence:
            lines.append(line)
            if line.strip().startswith(fence):
                fence = ""
        elif opening := _FENCE.match(line):
            fence = opening[1]
            lines.append(line)
        elif heading := _HEADING.match(line):
            end_paragraph()
            outline.add_heading(len(heading[1]), _without_closing_marks(heading[2]))
        elif len(lines) == 1 and (underline := _UNDERLINE.fullmatch(line)):
            outline.add_heading(1 if underline[1] else 2, lines.pop())
        elif line.strip():
            lines.append(line)
        else:
            end_paragraph()
    end_paragraph()
    return outline.finish()


def _without_closing_marks(heading: str) -> str:
    """Give `Fees` for `Fees ##`, and leave `C#` as it is."""
    before, _, last_word = heading.rstrip().rpartition(" ")
    return heading if last_word.strip("#") else before
