"""The one undo history of a project. Typing, the form, the canvas and renames all add steps to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from studio.analysis.workspace.buffer import Keystroke

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change
    from studio.analysis.edits.removed import Removed

MAX_STEPS = 1000
_LONGEST_KEY = 2  # an emoji takes two of an editor's positions
_MOST_CHARACTERS = 50_000_000


@dataclass(eq=False)
class UndoStep:
    """Work that is waiting to be done: an undo, or a redo. Doing it gives the step that reverses it."""

    title: str
    texts: dict[str, tuple[str, str]]  # by path: the text that must be there, and the text to put in its place
    saved: frozenset[str] = frozenset()  # those of `texts` that go to the disk, and not only to their buffer
    files: "Change | None" = None  # what is then created, moved and deleted
    to_delete: dict[str, int | None] = field(default_factory=dict)  # a hash of each file that may be deleted
    reopen: dict[str, str] = field(default_factory=dict)  # what buffers held when their files were deleted
    lost: "Removed | None" = None  # the agents and tools that it takes off the disk

    def only_edits(self, path: str) -> bool:
        return self.files is None and self.texts.keys() == {path}

    @property
    def size(self) -> int:
        return sum(len(new) for _, new in self.texts.values())


class UndoHistory:
    def __init__(self) -> None:
        self.undos: list[UndoStep] = []
        self.redos: list[UndoStep] = []
        self.key: object = None

    def record(self, undo: UndoStep, joins: object = None, key: object = None) -> None:
        """Add an undo step. It is merged with the last if `joins` is the `key` that the last was recorded with."""
        self.redos.clear()
        last = self.undos[-1] if joins is not None and joins == self.key and self.undos else None
        self.key = key
        if last and _continues(undo, last):
            last.texts = {path: (now, last.texts[path][1]) for path, (now, _) in undo.texts.items()}
            if all(now == before for now, before in last.texts.values()):
                self.undos.pop()
                self.seal()
            return
        self.undos.append(undo)
        size = sum(step.size for step in self.undos)
        while len(self.undos) > MAX_STEPS or (size > _MOST_CHARACTERS and len(self.undos) > 1):
            size -= self.undos.pop(0).size

    def record_typing(self, path: str, before: str, after: str, keystroke: Keystroke | None) -> None:
        """Add an edit of one file. A run of letters, or of deletions, becomes one step."""
        joins = key = None
        if keystroke is not None:
            position, removed, added, is_line_break = keystroke
            if 0 < added <= _LONGEST_KEY and not is_line_break:
                key = (path, "type", position + added)
                joins = None if removed else (path, "type", position)
            elif not added and removed <= _LONGEST_KEY:
                key = (path, "erase", position)
                joins = key if key == self.key else (path, "erase", position + removed)  # Delete, or Backspace
        self.record(UndoStep("Typing", {path: (after, before)}), joins, key)

    def seal(self) -> None:
        """Keep the next step from merging with the last."""
        self.key = None

    def forget(self, path: str, text: str) -> None:
        """The user gave up what the file held and went back to this text, so its latest steps go too."""
        self.seal()
        for steps in (self.undos, self.redos):
            for index in reversed(range(len(steps))):
                if path in (step := steps[index]).texts:
                    if step.texts[path][0] == text or not step.only_edits(path):
                        break
                    del steps[index]


def drop_step(steps: list[UndoStep], step: UndoStep, texts: Mapping[str, str]) -> None:
    """Drops the latest step, and those right behind it that edit the same file and do not fit its text either."""
    if steps and steps[-1] is step:
        steps.pop()
        for path in filter(step.only_edits, step.texts):
            while path in texts and steps and steps[-1].only_edits(path) and steps[-1].texts[path][0] != texts[path]:
                steps.pop()


def _continues(undo: UndoStep, last: UndoStep) -> bool:
    alike = undo.files is last.files is None and undo.saved == last.saved and undo.texts.keys() == last.texts.keys()
    return alike and all(before == last.texts[path][0] for path, (_, before) in undo.texts.items())
