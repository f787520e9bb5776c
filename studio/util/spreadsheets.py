"""Writing cells that a spreadsheet shows as text, and never runs as a formula."""

import csv
import io
from collections.abc import Iterable

from studio.util.lazy import lazy_pattern

_FORMULA = lazy_pattern(r"'*\s*[=+\-@]")
_HIDDEN_FORMULA = lazy_pattern(r"[,;\t]\s*[=+\-@]|\r")
_NEGATIVE_NUMBER = lazy_pattern(r"-\d+([.,]\d+)?")


def for_spreadsheet(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula."""
    return f"'{cell}" if _needs_apostrophe(cell) else cell


def from_spreadsheet(cell: str) -> str:
    """Undo `for_spreadsheet`."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell[1:]) else cell


def delimited_text(rows: Iterable[Iterable[str]], delimiter: str = ",") -> str:
    """Write rows as CSV or, with a tab, as the text that a spreadsheet takes from the clipboard."""
    text = io.StringIO()
    for row in rows:
        cells = [for_spreadsheet(cell) for cell in row]
        # A spreadsheet may split at another separator than ours, and so start a cell in the middle of this one.
        quotes_all = any(_HIDDEN_FORMULA.search(cell) for cell in cells)
        csv.writer(
            text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL
        ).writerow(cells)
    return text.getvalue()


def _needs_apostrophe(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NEGATIVE_NUMBER.fullmatch(cell)
