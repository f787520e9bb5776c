"""The one undo history of a project. Typing, the form, the canvas and renames all add steps to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from studio.analysis.workspace.buffer import Keystroke

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change
    from studio.analysis.edits.removed import Removed

MAX_STEPS = 1000
_MAX_KEYSTROKE_LENGTH = 2  # an emoji takes two of an editor's positions
_MAX_CHARACTERS = 50_000_000


class TextSwap(NamedTuple):
    """The whole text that a file must hold, and the text to put in its place."""

    expected: str
    replacement: str


@dataclass(eq=False)
class UndoStep:
    """Work that is waiting to be done: an undo, or a redo. Doing it gives the step that reverses it."""

    title: str
    texts: dict[str, TextSwap]  # by path
    saved: frozenset[str] = frozenset()  # those of `texts` that go to the disk, and not only to their buffer
    files: "Change | None" = None  # what is then created, moved and deleted
    to_delete: dict[str, int | None] = field(default_factory=dict)  # a hash of each file that may be deleted
    reopen: dict[str, str] = field(default_factory=dict)  # what buffers held when their files were deleted
    lost: "Removed | None" = None  # the agents and tools that it takes off the disk

    def only_edits(self, path: str) -> bool:
        """Whether the step changes this file's text and nothing else."""
        return self.files is None and self.texts.keys() == {path}

    @property
    def size(self) -> int:
        return sum(len(swap.replacement) for swap in self.texts.values())


class UndoHistory:
    """The steps that can be undone and redone, the latest last."""

    def __init__(self) -> None:
        self.undos: list[UndoStep] = []
        self.redos: list[UndoStep] = []
        self.key: object = None  # what the next step must join to be merged with the latest

    def record(self, undo: UndoStep, joins: object = None, key: object = None) -> None:
        """Add an undo step. It is merged with the last if `joins` is the `key` that the last was recorded with."""
        self.redos.clear()
        may_merge = joins is not None and joins == self.key
        self.key = key
        if may_merge and self.undos and _continues(undo, self.undos[-1]):
            self._merge_into_last(undo)
            return
        self.undos.append(undo)
        size = sum(step.size for step in self.undos)
        while len(self.undos) > MAX_STEPS or (size > _MAX_CHARACTERS and len(self.undos) > 1):
            size -= self.undos.pop(0).size

    def _merge_into_last(self, undo: UndoStep) -> None:
        last = self.undos[-1]
        last.texts = {path: TextSwap(swap.expected, last.texts[path].replacement) for path, swap in undo.texts.items()}
        if all(swap.expected == swap.replacement for swap in last.texts.values()):  # the two cancel out
            self.undos.pop()
            self.seal()

    def record_typing(self, path: str, before: str, after: str, keystroke: Keystroke | None) -> None:
        """Add an edit of one file. A run of letters, or of deletions, becomes one step.

        A letter typed at 5 is recorded with the key ("type", 6). The next one joins it only if it is typed at 6.
        """
        joins = key = None
        if keystroke is not None:
            position, removed, added, is_line_break = keystroke
            if 0 < added <= _MAX_KEYSTROKE_LENGTH and not is_line_break:
                key = (path, "type", position + added)
                joins = None if removed else (path, "type", position)
            elif not added and removed <= _MAX_KEYSTROKE_LENGTH:
                key = (path, "erase", position)
                # Delete erases at one position again and again, while Backspace moves left.
                joins = key if key == self.key else (path, "erase", position + removed)
        self.record(UndoStep("Typing", {path: TextSwap(expected=after, replacement=before)}), joins, key)

    def seal(self) -> None:
        """Keep the next step from merging with the last."""
        self.key = None

    def forget(self, path: str, text: str) -> None:
        """Drop a file's latest steps, after the user gave up what it held and went back to this text."""
        self.seal()
        for steps in (self.undos, self.redos):
            for index in reversed(range(len(steps))):
                step = steps[index]
                if path not in step.texts:
                    continue
                if step.texts[path].expected == text or not step.only_edits(path):
                    break
                del steps[index]


def drop_step(steps: list[UndoStep], step: UndoStep, texts: Mapping[str, str]) -> None:
    """Drop the latest step, and those right behind it that edit the same file and do not fit its text either."""
    if not steps or steps[-1] is not step:
        return
    steps.pop()
    for path, text in texts.items():
        if step.only_edits(path):
            while steps and steps[-1].only_edits(path) and steps[-1].texts[path].expected != text:
                steps.pop()


def _continues(undo: UndoStep, last: UndoStep) -> bool:
    """Whether a step edits only the same texts as the last one, starting where that one ended."""
    if undo.files is not None or last.files is not None:
        return False
    if undo.saved != last.saved or undo.texts.keys() != last.texts.keys():
        return False
    return all(swap.replacement == last.texts[path].expected for path, swap in undo.texts.items())
