"""A model's reasoning: its text for the trace, and the signed state that must go back to it unchanged."""

from typing import Any

from studio.core.messages import ReasoningPart, ToolCallPart
from studio.models.chunks import Delta
from studio.models.wire import BLOCK_ORDER, BOUND_TO

_STATE_FIELDS = ("thinking_blocks", "reasoning_items", "reasoning_details")
_TEXT_FIELDS = ("thinking", "text", "summary")
_DETAIL_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_SIGNED_FIELDS = ("signature", "data", "encrypted_content")


class ReasoningAssembler:
    """Collects the reasoning of one reply, in whichever form its provider streams it."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._taken = 0
        self._wants_text_back = False
        self._blocks: list[dict[str, Any]] = []
        self._block_index: int | None = None
        self._items: list[dict[str, Any]] = []
        self._details: list[dict[str, Any]] = []
        self.block_order: list[Any] | None = None
        self.characters = 0
        self.signed_characters = 0  # of signatures and encrypted state, which are not tokens

    @property
    def text(self) -> str:
        return "".join(self._text)

    def take_new_text(self) -> str:
        """Give the text that came since the last call."""
        if not self._text:
            return ""
        new = self._text[self._taken :]
        self._taken = len(self._text)
        return "".join(new)

    def add(self, delta: Delta) -> None:
        text = delta.reasoning_content or delta.reasoning or ""
        self._text.append(text)
        pieces = [*(delta.thinking_blocks or ()), *(delta.reasoning_items or ()), *(delta.reasoning_details or ())]
        # Most providers send the text twice: by itself, and inside these pieces.
        self.characters += len(text) or _length(pieces, _TEXT_FIELDS) or 1
        self.signed_characters += _length(pieces, _SIGNED_FIELDS)
        self._wants_text_back |= bool(delta.reasoning_content)
        for block in delta.thinking_blocks or ():
            self._add_block(block)
        self._items += delta.reasoning_items or ()
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)

    def part(self, model: str, calls: list[ToolCallPart], bound_to: str | None) -> ReasoningPart | None:
        """Give the state that must go back to the model with its reply, if the reply or its calls have any."""
        state = self._state(model, bool(calls), bound_to) if self.characters else {}
        if state or any(call.signatures for call in calls):
            return ReasoningPart(model, state)
        return None

    def _state(self, model: str, has_calls: bool, bound_to: str | None) -> dict[str, Any]:
        blocks = [block for block in self._blocks if block.get("signature") or block.get("data")]
        signed = zip(_STATE_FIELDS, (blocks, self._items, self._details), strict=True)
        state: dict[str, Any] = {field: value for field, value in signed if value}
        if state and self.block_order:
            state[BLOCK_ORDER] = self.block_order
        if state and bound_to:
            state[BOUND_TO] = bound_to
        # DeepSeek and Kimi refuse a call that comes back without it, and DeepSeek wants it with its answers too.
        if self._wants_text_back and not state and (has_calls or "deepseek" in model.lower()):
            state["reasoning_content"] = self.text
        return state

    def _add_block(self, piece: dict[str, Any]) -> None:
        """Add a piece of an Anthropic thinking block. Its text comes in pieces, and its signature ends it."""
        piece = dict(piece)
        index = piece.pop("index", None)
        last = self._blocks[-1] if self._blocks else {}
        goes_on = not last.get("signature") if index is None else index == self._block_index
        self._block_index = index
        if goes_on and last.get("type") == piece.get("type") == "thinking":
            joined = {key: _joined(last, piece, key) for key in ("thinking", "signature")}
            last.update(piece, **joined)
        else:
            self._blocks.append(piece)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """Add a piece of OpenRouter's details. Text joins the last one of its type and index, if that is unsigned."""
        last = self._details[-1] if self._details else {}
        field = _DETAIL_TEXT_FIELDS.get(str(detail.get("type")))
        is_same_detail = last.get("type") == detail.get("type") and last.get("index") == detail.get("index")
        if field and is_same_detail and not last.get("signature"):
            text = _joined(last, detail, field)
            last.update({key: value for key, value in detail.items() if value})
            last[field] = text
        else:
            self._details.append(dict(detail))


def _length(pieces: list[dict[str, Any]], fields: tuple[str, ...]) -> int:
    length = 0
    for piece in pieces:
        length += sum(len(str(piece.get(field) or "")) for field in fields)
    return length


def _joined(first: dict[str, Any], second: dict[str, Any], key: str) -> str:
    return f"{first.get(key) or ''}{second.get(key) or ''}"
