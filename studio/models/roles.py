"""Putting a conversation in the order that strict servers demand.

Qwen's template takes one system message, at the start. Mistral's and Gemma's want the user and the model to take
turns, and no user message right after a tool's result. A failed turn or a background result breaks these rules.
"""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from studio.core.messages import Message, Part, TextPart

_NO_ANSWER_YET = "(No answer yet.)"
_NO_MESSAGE = "(The chat begins.)"
# The roles that every server lets follow each other. None is the start.
_IN_TURN = frozenset(
    [
        (None, "system"),
        (None, "user"),
        ("system", "user"),
        ("user", "assistant"),
        ("assistant", "user"),
        ("assistant", "tool"),
        ("tool", "tool"),
        ("tool", "assistant"),
    ]
)
_role_of = attrgetter("role")


def in_turns(messages: Sequence[Message], user_may_follow_results: bool) -> Sequence[Message]:
    """Join neighbouring messages of one role, and fill in a turn that is missing. The others stay the same objects."""
    if _IN_TURN.issuperset(pairwise([None, *map(_role_of, messages)])):  # as a rule, and quick to see
        return messages
    ordered: list[Message] = []
    previous = None
    for message in messages:
        role = message.role
        if role == "system" and previous not in (None, "system"):
            role = "user"
            message = replace(message, role=role)
        if role == previous and role != "tool":
            ordered[-1] = _joined(ordered[-1], message)
            continue
        if role == "user" and previous == "tool" and not user_may_follow_results:
            ordered.append(Message.of("assistant", _NO_ANSWER_YET))
        elif role == "assistant" and previous in (None, "system"):
            ordered.append(Message.of("user", _NO_MESSAGE))
        ordered.append(message)
        previous = role
    return ordered


def _joined(first: Message, second: Message) -> Message:
    parts: list[Part] = list(first.parts)
    rest = list(second.parts)
    if first.text and rest and isinstance(rest[0], TextPart):
        rest[0] = TextPart(f"\n\n{rest[0].text}")
    return Message(first.role, (*parts, *rest))
