"""Reasoning that a model writes at the start of its text, between `<think>` and `</think>`."""

from typing import Literal, NamedTuple

_OPENING = "<think>"
_CLOSING = "</think>"
_LONGEST_LEAD = 64  # of white space before the opening tag


class Split(NamedTuple):
    reasoning: str
    answer: str


class ThinkTags:
    """Parts reasoning from the answer, holding back only what may be the start of a tag.

    The pieces `<th`, `ink>Hm</t` and `hink>\\n\\nYes` give nothing, the reasoning `Hm`, and the answer `Yes`.
    """

    def __init__(self) -> None:
        self._place: Literal["start", "inside", "after", "answer"] = "start"
        self._held = ""

    @property
    def held_characters(self) -> int:
        return len(self._held)

    def add(self, piece: str) -> Split:
        if self._place == "answer":
            return Split("", piece)
        text = self._held + piece
        self._held = ""
        reasoning = ""
        if self._place == "start":
            start = text.lstrip()
            if start.startswith(_OPENING):
                self._place = "inside"
                text = start.removeprefix(_OPENING)
            elif _OPENING.startswith(start) and len(text) < _LONGEST_LEAD:
                self._held = text
                return Split("", "")
            else:
                self._place = "answer"
        if self._place == "inside":
            reasoning, closing, text = text.partition(_CLOSING)
            if closing:
                self._place = "after"
            elif (tag := reasoning.rfind("<")) >= 0 and _CLOSING.startswith(reasoning[tag:]):
                self._held = reasoning[tag:]
                reasoning = reasoning[:tag]
        if self._place == "after" and (text := text.lstrip()):
            self._place = "answer"
        return Split(reasoning, text)

    def finish(self) -> Split:
        """Give what was held back. Reasoning that was never closed is still reasoning."""
        held = self._held
        self._held = ""
        return Split(held, "") if self._place == "inside" else Split("", held)
