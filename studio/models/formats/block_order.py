"""The order of a reply's reasoning, text and calls, which the chat format loses.

The chat format puts all reasoning first, then one text, then the calls. Signed reasoning has to go back where it was,
so a reply in any other order keeps a list such as `["reasoning", 12, "reasoning", "call"]`. A number stands for that
many characters of the text.
"""

from collections.abc import Callable
from typing import Literal

from studio.models.formats.base import Item

Slot = Literal["reasoning", "call"] | int
_USUAL_PLACE: dict[Slot, int] = {"reasoning": 0, "call": 2}


class BlockOrder:
    """Notes the order of a reply's blocks while it streams."""

    def __init__(self) -> None:
        self._slots: list[Slot] = []

    def begin(self, slot: Slot) -> None:
        self._slots.append(slot)

    def add_text(self, text: str) -> None:
        if self._slots and isinstance(self._slots[-1], int):
            self._slots[-1] += len(text)
        else:
            self._slots.append(len(text))

    def unusual(self) -> list[Slot] | None:
        """Give the order, if the reply has reasoning and the chat format would change it."""
        places = [_USUAL_PLACE.get(slot, 1) for slot in self._slots]
        is_usual = places == sorted(places) and places.count(1) < 2
        return None if is_usual or "reasoning" not in self._slots else self._slots


def in_order(
    order: list[Slot], reasoning: list[Item], text: str, calls: list[Item], text_block: Callable[[str], Item]
) -> list[Item]:
    """Put a reply's blocks back in their order. Masking may have changed the text, so the last piece takes the rest."""
    waiting = {"reasoning": iter(reasoning), "call": iter(calls)}
    pieces_left = sum(isinstance(slot, int) for slot in order)
    blocks = []
    for slot in order:
        if isinstance(slot, int):
            pieces_left -= 1
            piece = text[:slot] if pieces_left else text
            text = text[len(piece) :]
            if piece.strip():
                blocks.append(text_block(piece))
        elif block := next(waiting[slot], None):
            blocks.append(block)
    return [*blocks, *waiting["call"]]
