import re
from datetime import datetime, timedelta
from pathlib import Path

NOTES = Path(__file__).parents[1] / "notes"
FIGURE = re.compile(r"\d+(?:[.,:]\d+)*")


def listNotes() -> list[str]:
    """The names of the reporters' notes."""
    return sorted(path.name for path in NOTES.glob("*.md"))


def readNote(name: str) -> str:
    """The text of one note. `name` is its file name."""
    if name not in listNotes():  # a model's argument never becomes a path unchecked
        raise LookupError(f"There is no note {name!r}. The notes are: {', '.join(listNotes())}.")
    return (NOTES / name).read_text(encoding="utf-8-sig")


def checkFigures(text: str) -> dict[str, int | list[str]]:
    """Count the figures in a text, and list those that appear in no note."""
    known = {figure for name in listNotes() for figure in FIGURE.findall(readNote(name))}
    figures = FIGURE.findall(text)
    return {"checked": len(figures), "unsupported": [figure for figure in figures if figure not in known]}


def timeFromNow(minutes: float) -> str:
    """The time that many minutes from now, ready to be used as `run_at`."""
    return (datetime.now().astimezone() + timedelta(minutes=minutes)).isoformat(timespec="seconds")
