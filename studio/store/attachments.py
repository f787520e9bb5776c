"""Finding the attachments that records refer to, so that a copy of a chat takes their bytes along."""

from collections.abc import Iterable

from studio.core.messages import Attachment, HistoryItem, Message
from studio.core.records import Turn
from studio.core.steps import AgentRun, ModelCall, Step, ToolCall
from studio.store.journal import Journal


def attachments_in(turns: Iterable[Turn], steps: Iterable[Step]) -> list[Attachment]:
    """List the attachments of these turns and steps, each once."""
    found: list[Attachment] = []
    for turn in turns:
        found += [*_in_messages(turn.earlier_messages), *turn.attachments, *_in_messages(turn.tail)]
    for step in steps:
        if isinstance(step, ModelCall):
            found += _in_messages([*step.input.add, step.output])
        elif isinstance(step, ToolCall):
            found += step.attachments
        elif isinstance(step, AgentRun):
            found += [*step.attachments, *_in_messages([step.opening])]
    return list(dict.fromkeys(found))


def blobs_of(journal: Journal, turns: Iterable[Turn], steps: Iterable[Step]) -> dict[str, bytes]:
    """Read the bytes of those attachments, by digest."""
    digests = dict.fromkeys(part.blob.sha256 for part in attachments_in(turns, steps))
    return {digest: journal.blob(digest) for digest in digests}


def _in_messages(items: Iterable[HistoryItem | None]) -> list[Attachment]:
    found = []
    for item in items:
        if isinstance(item, Message):
            for part in item.parts:  # `item.attachments` would give each message a cache
                if isinstance(part, Attachment):
                    found.append(part)
    return found
