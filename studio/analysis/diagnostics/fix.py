"""A way to mend one Problem."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change


class Fix:
    """An unambiguous fix does only what the author plainly meant: it drops no guard and invents no behaviour."""

    def __init__(self, title: str, make: Callable[[], "Change"], unambiguous: bool = False) -> None:
        self.title = title
        self.unambiguous = unambiguous
        self._make = make

    @staticmethod
    def of(change: "Change", title: str = "") -> "Fix":
        return Fix(title or change.title, lambda: change)

    @cached_property
    def change(self) -> "Change":
        """Worked out on first use. Raises StudioError where the file's layout allows no clean edit."""
        return self._make()

    def __repr__(self) -> str:
        return f"Fix({self.title!r}, unambiguous={self.unambiguous})"
