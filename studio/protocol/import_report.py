"""What an import made, and what it could not carry over."""

from typing import Literal

from msgspec import Struct

REPORT_FILE = "import-report.md"
NoteKind = Literal["to do", "left out", "approximated"]


class ImportNote(Struct, frozen=True, order=True):
    """One thing in the source that the import left out, approximated or left for the user to do."""

    path: str  # relative to the source's folder
    line: int
    kind: NoteKind
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.kind}: {self.message}"


class ImportReport(Struct, frozen=True):
    """What one import made."""

    folder: str  # of the new project
    formats: tuple[str, ...]
    agents: tuple[str, ...]  # addresses; the first is the one to talk to
    notes: tuple[ImportNote, ...]
