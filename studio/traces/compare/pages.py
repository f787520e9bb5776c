"""Which turns to compare, and a comparison in pieces that are small enough to hand to a window."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from msgspec import Struct, msgpack

from studio.core.records import Chat, Turn
from studio.core.step_path import trace_id_of
from studio.core.usage import Usage
from studio.errors import StudioError
from studio.store.journal import Journal
from studio.traces.compare.comparison import Comparison, FigureDelta, Pair
from studio.traces.compare.texts import DiffLine
from studio.util.diffs import common_prefix_length
from studio.util.wording import one_line

log = logging.getLogger(__name__)

RECENT_CHATS = 30
SHOWN_LINES = 200
SHOWN_CHARS = 12_000
_LONGEST_LINE = 1200
_LEAD_IN = 200


class Candidate(Struct, frozen=True):
    """A turn that the user can choose for a side."""

    trace_id: str
    label: str
    started: float


class TurnSelection(Struct, frozen=True):
    """The turns to offer, and the trace ids of the two to compare first."""

    candidates: list[Candidate]
    left: str | None  # unset when the history has no other turn
    right: str


class OutlineRow(Struct, gc=False):
    """One row of an outline: a pair of steps, with the time of each and the change between them."""

    pair: Pair
    change: FigureDelta
    seconds: tuple[float | None, float | None]


class Outline(Struct, frozen=True):
    """A comparison without its texts. `differing` and `first_divergence` are row numbers."""

    packed: list[bytes]  # a hundred thousand of these cross a pipe in the time that a few thousand objects take
    differing: list[int]
    first_divergence: int | None
    usages: tuple[Usage, Usage]
    basis: str  # what the times are of

    def line(self, number: int) -> OutlineRow:
        return _decode_line(self.packed[number])


class MarkedLine(Struct, frozen=True):
    """A line of a diff, with the part to highlight."""

    mark: str
    text: str
    start: int = 0  # of the part that its counterpart lacks
    end: int = 0


class Texts(Struct, frozen=True):
    """The diffs of one row, by `input` and `output`. `cut` says that some of them is left out."""

    aspects: dict[str, list[MarkedLine]]
    cut: bool


_decode_line = msgpack.Decoder(OutlineRow).decode
# `QueryWorker` opens the history anew for each request, and comparing again for each row's texts could take seconds.
_cache: dict[tuple[Path | None, str, str], tuple[Comparison, Journal]] = {}


def choice_for_turn(journal: Journal, trace_id: str) -> TurnSelection:
    """Choose what to compare a turn with.

    That is a fork's original, else the turn before it, else the latest turn of another chat, preferably one with the
    same agent.
    """
    turn = journal.turn(trace_id)
    chat = journal.chat(turn.chat_id)
    original = _original(journal, chat, turn)
    recent = sorted(journal.chats(RECENT_CHATS), key=lambda other: other.agent_id != chat.agent_id)
    found = [_candidate(journal.chat(original.chat_id), original, "Original")] if original else []
    found += _candidates(journal, chat, every=True)
    for other in recent:
        found += _candidates(journal, other, every=False)
    candidates = _without_duplicates([*found, _candidate(chat, turn)])
    others = [candidate.trace_id for candidate in candidates if candidate.trace_id != trace_id]
    return TurnSelection(candidates, next(iter(others), None), trace_id)


def choice_for_chats(journal: Journal, chat_ids: Sequence[str]) -> TurnSelection:
    """Choose the turns to compare for one or two chats.

    Of one chat, its latest turn is taken. Of two, the older chat's latest turn is compared with the newer's, except
    that a fork is compared with the turn that it reran.
    """
    *older, newer = sorted(map(journal.chat, chat_ids), key=lambda chat: chat.created)
    turns = _turns(journal, newer)
    choice = choice_for_turn(journal, turns[-1].id)
    if not older:
        return choice
    original = _original(journal, newer, turns[-1])
    if original and original.chat_id == older[0].id:
        left = original
        right = next(turn for turn in reversed(turns) if turn.number <= original.number)
    else:
        left = _turns(journal, older[0])[-1]
        right = turns[-1]
    candidates = _without_duplicates(choice.candidates + _candidates(journal, older[0], every=True))
    return TurnSelection(candidates, left.id, right.id)


def _turns(journal: Journal, chat: Chat) -> list[Turn]:
    if turns := [turn for turn in journal.turns(chat.id) if turn.task_id is None]:
        return turns
    raise StudioError(f"“{chat.title}” has no turn to compare.")


def _original(journal: Journal, chat: Chat, turn: Turn) -> Turn | None:
    """Find the turn with the same number in the chat that was forked, or else the turn that was forked."""
    if not chat.forked_from:
        return None
    try:
        forked = journal.turn(trace_id_of(chat.forked_from))
        turns = journal.turns(forked.chat_id)
    except StudioError:  # it was deleted, or the fork was imported alone
        log.debug("The original of chat %s is not in the history", chat.id)
        return None
    return next((other for other in turns if other.number == turn.number and not other.task_id), forked)


def _candidates(journal: Journal, chat: Chat, *, every: bool) -> list[Candidate]:
    turns = [turn for turn in reversed(journal.turns(chat.id)) if turn.task_id is None]
    role = "Rerun" if chat.forked_from else ""
    if not every:
        turns = turns[:1]
    return [_candidate(chat, turn, role) for turn in turns]


def _candidate(chat: Chat, turn: Turn, role: str = "") -> Candidate:
    later = f"turn {turn.number}: {one_line(turn.message, 40)}" if turn.number > 1 else ""
    return Candidate(turn.id, " · ".join(filter(None, (role, one_line(chat.title, 48), later))), turn.started)


def _without_duplicates(candidates: list[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for candidate in candidates:
        first.setdefault(candidate.trace_id, candidate)
    return list(first.values())


def outline(journal: Journal, left_id: str, right_id: str) -> Outline:
    """Compare two turns. The comparison is cached for `shown_texts` and `whole_texts`."""
    _cache.clear()  # a turn may have gone on since
    found, _ = _comparison(journal, left_id, right_id)
    pairs = found.pairs
    encode = msgpack.Encoder().encode
    differing = [number for number, pair in enumerate(pairs) if pair.state != "same"]
    first = next((number for number in differing if pairs[number] is found.first_divergence), None)
    left, right = (side.tree.usage(side.tree.roots[0]) for side in (found.left, found.right))
    lines = (OutlineRow(pair, *found.change_and_seconds(pair)) for pair in pairs)
    return Outline(list(map(encode, lines)), differing, first, (left, right), found.basis)


def shown_texts(journal: Journal, left_id: str, right_id: str, number: int) -> Texts:
    """Give the start of each text difference of one row of the outline."""
    cut = False
    aspects: dict[str, list[MarkedLine]] = {}
    for aspect, lines in _differences(journal, left_id, right_id, number).items():
        shown = aspects.setdefault(aspect, [])
        room = SHOWN_CHARS
        for line in _marked(lines):
            if room < 0 or len(shown) == SHOWN_LINES:
                cut = True
                break
            cut |= len(line.text) > _LONGEST_LINE
            shown.append(_shortened(line))
            room -= len(shown[-1].text)
    return Texts(aspects, cut)


def whole_texts(journal: Journal, left_id: str, right_id: str, number: int) -> str:
    """Write all the text differences of one row of the outline."""
    sections = []
    for aspect, lines in _differences(journal, left_id, right_id, number).items():
        body = [f"{line.mark} {line.text}" for line in lines]
        sections.append("\n".join([aspect.upper(), *body]))
    return "\n\n".join(sections)


def _comparison(journal: Journal, left_id: str, right_id: str) -> tuple[Comparison, Journal]:
    """Give the cached comparison, or make it, together with the journal that it reads."""
    key = (journal.path, left_id, right_id)
    if key not in _cache:
        _cache.clear()
        _cache[key] = Comparison(journal, left_id, right_id), journal
    return _cache[key]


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
    """Mark the part of each line that changed, where as many lines were added as were removed.

    For `- total: 10 USD` and `+ total: 99 USD` the marks are on `10` and `99`.
    """
    for _, group in groupby(lines, key=lambda line: line.mark in "-+"):
        block = list(group)
        removed = sum(line.mark == "-" for line in block)
        for index, line in enumerate(block):
            start = end = 0
            if removed * 2 == len(block):
                text = line.text
                other = block[(index + removed) % len(block)].text  # its counterpart in the other half
                start = common_prefix_length(text, other)
                end = len(text) - common_prefix_length(text[start:][::-1], other[start:][::-1])
            yield MarkedLine(line.mark, line.text, start, end)


def _shortened(line: MarkedLine) -> MarkedLine:
    """Cut a long line down to the text around the part that differs."""
    if len(line.text) <= _LONGEST_LINE:
        return line
    skipped = max(line.start - _LEAD_IN, 0)
    lead = "…" if skipped else ""
    more = "…" if len(line.text) > skipped + _LONGEST_LINE else ""
    text = lead + line.text[skipped : skipped + _LONGEST_LINE]
    shift = skipped - len(lead)
    return MarkedLine(line.mark, text + more, line.start - shift, min(line.end - shift, len(text)))
