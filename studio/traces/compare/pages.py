"""Which turns to compare, and a comparison in pieces that are small enough to hand to a window."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal

from msgspec import Struct, msgpack

from studio.core.records import Chat, Turn
from studio.core.step_path import trace_id_of
from studio.core.usage import Usage
from studio.errors import StudioError
from studio.store.journal import Journal
from studio.traces.compare.comparison import Change, Comparison, Pair
from studio.traces.compare.texts import DiffLine, shared_start
from studio.util.wording import one_line

RECENT_CHATS = 30
SHOWN_LINES = 200
SHOWN_CHARS = 12_000
_LONGEST_LINE = 1200
_LEAD_IN = 200


class Candidate(Struct, frozen=True):
    trace_id: str
    label: str
    started: float


class Choice(Struct, frozen=True):
    candidates: list[Candidate]
    left: str | None  # unset when the history has no other turn
    right: str


class Line(Struct, gc=False):
    pair: Pair
    change: Change
    seconds: tuple[float | None, float | None]


class Outline(Struct, frozen=True):
    packed: list[bytes]  # a hundred thousand of these cross a pipe in the time that a few thousand objects take
    differing: list[int]
    first_divergence: int | None
    usages: tuple[Usage, Usage]
    basis: str  # what the times are of

    def line(self, number: int) -> Line:
        return _line(self.packed[number])


class MarkedLine(Struct, frozen=True):
    mark: str
    text: str
    start: int = 0  # of the part that its counterpart lacks
    end: int = 0


class Texts(Struct, frozen=True):
    aspects: dict[str, list[MarkedLine]]
    cut: bool


_line = msgpack.Decoder(Line).decode
# A clerk opens the history anew for each request, and comparing again for each line's texts could take seconds.
_latest: dict[tuple[Path | None, str, str], tuple[Comparison, Journal]] = {}


def choice_for_turn(journal: Journal, trace_id: str) -> Choice:
    """Against a fork's original; else the turn before it, or the latest of another chat, best with the same agent."""
    turn = journal.turn(trace_id)
    chat = journal.chat(turn.chat_id)
    original = _original(journal, chat, turn)
    recent = sorted(journal.chats(RECENT_CHATS), key=lambda other: other.agent_id != chat.agent_id)
    found = [_candidate(journal.chat(original.chat_id), original, "Original")] if original else []
    found += [one for other in (chat, *recent) for one in _candidates(journal, other, every=other is chat)]
    candidates = _each_once([*found, _candidate(chat, turn)])
    others = [one.trace_id for one in candidates if one.trace_id != trace_id]
    return Choice(candidates, next(iter(others), None), trace_id)


def choice_for_chats(journal: Journal, chat_ids: Sequence[str]) -> Choice:
    """The latest turn of one chat or, of two, the older chat's against the newer's. A fork meets its original."""
    *older, newer = sorted(map(journal.chat, chat_ids), key=lambda chat: chat.created)
    turns = _turns(journal, newer)
    choice = choice_for_turn(journal, turns[-1].id)
    if not older:
        return choice
    original = _original(journal, newer, turns[-1])
    if original and original.chat_id == older[0].id:
        left, right = original, next(turn for turn in reversed(turns) if turn.number <= original.number)
    else:
        left, right = _turns(journal, older[0])[-1], turns[-1]
    return Choice(_each_once(choice.candidates + _candidates(journal, older[0], every=True)), left.id, right.id)


def _turns(journal: Journal, chat: Chat) -> list[Turn]:
    if turns := [turn for turn in journal.turns(chat.id) if turn.task_id is None]:
        return turns
    raise StudioError(f"“{chat.title}” has no turn to compare.")


def _original(journal: Journal, chat: Chat, turn: Turn) -> Turn | None:
    """The turn at the same place in the chat that was forked, or else the one that was forked."""
    with suppress(StudioError):  # it was deleted, or the fork was imported alone
        if chat.forked_from:
            forked = journal.turn(trace_id_of(chat.forked_from))
            alike = (one for one in journal.turns(forked.chat_id) if one.number == turn.number and not one.task_id)
            return next(alike, forked)
    return None


def _candidates(journal: Journal, chat: Chat, *, every: bool) -> list[Candidate]:
    turns = [turn for turn in reversed(journal.turns(chat.id)) if turn.task_id is None]
    return [_candidate(chat, turn, "Rerun" if chat.forked_from else "") for turn in turns[: None if every else 1]]


def _candidate(chat: Chat, turn: Turn, role: str = "") -> Candidate:
    later = f"turn {turn.number}: {one_line(turn.message, 40)}" if turn.number > 1 else ""
    return Candidate(turn.id, " · ".join(filter(None, (role, one_line(chat.title, 48), later))), turn.started)


def _each_once(candidates: list[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for candidate in candidates:
        first.setdefault(candidate.trace_id, candidate)
    return list(first.values())


def outline(journal: Journal, left_id: str, right_id: str) -> Outline:
    _latest.clear()  # a turn may have gone on since
    found, _ = _comparison(journal, left_id, right_id)
    pairs, encode = found.pairs, msgpack.Encoder().encode
    differing = [number for number, pair in enumerate(pairs) if pair.state != "same"]
    first = next((number for number in differing if pairs[number] is found.first_divergence), None)
    left, right = (side.tree.usage(side.tree.roots[0]) for side in (found.left, found.right))
    lines = (Line(pair, *found.change_and_seconds(pair)) for pair in pairs)
    return Outline(list(map(encode, lines)), differing, first, (left, right), found.basis)


def shown_texts(journal: Journal, left_id: str, right_id: str, number: int) -> Texts:
    """The start of each text difference of that line of the outline."""
    cut = False
    aspects: dict[str, list[MarkedLine]] = {}
    for aspect, lines in _differences(journal, left_id, right_id, number).items():
        shown, room = aspects.setdefault(aspect, []), SHOWN_CHARS
        for line in _marked(lines):
            if room < 0 or len(shown) == SHOWN_LINES:
                cut = True
                break
            cut |= len(line.text) > _LONGEST_LINE
            shown.append(_shortened(line))
            room -= len(shown[-1].text)
    return Texts(aspects, cut)


def whole_texts(journal: Journal, left_id: str, right_id: str, number: int) -> str:
    return "\n\n".join(
        "\n".join([aspect.upper(), *(f"{line.mark} {line.text}" for line in lines)])
        for aspect, lines in _differences(journal, left_id, right_id, number).items()
    )


def _comparison(journal: Journal, left_id: str, right_id: str) -> tuple[Comparison, Journal]:
    """With the journal that it reads."""
    key = (journal.path, left_id, right_id)
    if key not in _latest:
        _latest.clear()
        _latest[key] = Comparison(journal, left_id, right_id), journal
    return _latest[key]


def _differences(
    journal: Journal, left_id: str, right_id: str, number: int
) -> dict[Literal["input", "output"], list[DiffLine]]:
    found, source = _comparison(journal, left_id, right_id)
    try:
        return found.differences(found.pairs[number])
    finally:
        if source is not journal:  # an earlier request's, which reading has opened again
            source.close()


def _marked(lines: list[DiffLine]) -> Iterator[MarkedLine]:
    for _, stretch in groupby(lines, key=lambda line: line.mark in "-+"):
        block = list(stretch)
        replaced = [line.mark for line in block].count("-") * 2 == len(block)
        for at, line in enumerate(block):
            start = end = 0
            if replaced:
                text, other = line.text, block[at - len(block) // 2].text
                start = shared_start(text, other)
                end = len(text) - shared_start(text[start:][::-1], other[start:][::-1])
            yield MarkedLine(line.mark, line.text, start, end)


def _shortened(line: MarkedLine) -> MarkedLine:
    """A long line is cut round the part that differs."""
    if len(line.text) <= _LONGEST_LINE:
        return line
    skipped = max(line.start - _LEAD_IN, 0)
    lead, more = "…" * bool(skipped), "…" * (len(line.text) > skipped + _LONGEST_LINE)
    text, shift = lead + line.text[skipped : skipped + _LONGEST_LINE], skipped - len(lead)
    return MarkedLine(line.mark, text + more, line.start - shift, min(line.end - shift, len(text)))
