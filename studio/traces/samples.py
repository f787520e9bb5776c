"""What the playground sends and gets: a stored request with edits, and replies that are grouped where alike."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, json
from msgspec.structs import replace

from studio.core.messages import Message, Part, TextPart, ToolCallPart, ToolResultPart, with_system
from studio.core.usage import NO_USAGE, Usage
from studio.store.history import SentRequest
from studio.traces.debugging import read_arguments
from studio.traces.requests import split_system
from studio.util.lazy import lazy_pattern

_SHARED_WORDS = 0.8  # of two texts that are alike
_WORD = lazy_pattern(r"\d+(?:[.,]\d+)*|\w+(?:['’]t)?")
_DECISIVE = lazy_pattern(r".*\d.*|yes|no|not|never|cannot|\w+['’]t")


class RequestEdits(Struct, frozen=True):
    """What the author has changed in a request. Messages are numbered as in a `Conversation`."""

    system: str | None = None
    texts: dict[int, str] = {}  # by message
    arguments: dict[int, dict[str, str]] = {}  # JSON, by message and call id
    descriptions: dict[str, str] = {}  # by tool


class Sample(Struct, frozen=True):
    """One reply of a model, or why there is none."""

    reply: Message | None = None
    error: str | None = None
    usage: Usage = NO_USAGE
    seconds: float = 0.0
    finish_reason: str | None = None


def edited_request(request: SentRequest, edits: RequestEdits) -> SentRequest:
    """Copy a request with the edits made. Raises StudioError for arguments that are not a JSON object."""
    system, messages = split_system(request)
    messages = list(messages)
    for number, text in edits.texts.items():
        messages[number] = _with_text(messages[number], text)
    for number, arguments in edits.arguments.items():
        messages[number] = _with_arguments(messages[number], arguments)
    tools = [replace(tool, description=edits.descriptions.get(tool.name, tool.description)) for tool in request.tools]
    return SentRequest(with_system(system if edits.system is None else edits.system, messages), tools, request.params)


def _with_text(message: Message, text: str) -> Message:
    """Replace a message's words. Its calls, images and files stay."""
    parts: list[Part] = [part for part in message.parts if not isinstance(part, TextPart | ToolResultPart)]
    if result := message.tool_result:
        parts.insert(0, ToolResultPart(result.call_id, text))
    elif text:
        parts.insert(0, TextPart(text))
    return Message(message.role, tuple(parts), message.origin)


def _with_arguments(message: Message, arguments: dict[str, str]) -> Message:
    parts = list(message.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ToolCallPart) and part.id in arguments:
            read_arguments(arguments[part.id], f" of {part.name}")
            parts[index] = replace(part, arguments=arguments[part.id])
    return Message(message.role, tuple(parts), message.origin)


class _Likeness:
    """What two samples are compared by."""

    def __init__(self, sample: Sample) -> None:
        reply = sample.reply or Message("assistant")
        calls = sorted((call.name, _plain_arguments(call)) for call in reply.tool_calls)
        words = [] if calls else _WORD.findall(reply.text.casefold())
        self._words = Counter(words)
        decisive = [word for word in words if _DECISIVE.fullmatch(word)]
        wordless = "" if calls or words else reply.text.strip()
        self._exact = (sample.error, calls, decisive, wordless)

    def matches(self, other: "_Likeness") -> bool:
        longest = max(self._words.total(), other._words.total())
        return self._exact == other._exact and (self._words & other._words).total() >= _SHARED_WORDS * longest


def _plain_arguments(call: ToolCallPart) -> str:
    return " ".join(json.encode(call.parsed_arguments(), order="sorted").decode().split())


class SampleGroups:
    """Sorts samples into groups of like replies, as they arrive.

    Replies with tool calls are alike when they make the same calls, in any order and whatever they say beside them.
    Others are alike when they share most of their words, and all their numbers and words such as `yes` and `not`:

        "You owe $12,000 in all."  and  "In all, you owe $12,000"    alike
        "You owe $12,000 in all."  and  "You owe $12,430 in all."    not alike
    """

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self._groups: list[tuple[_Likeness, list[Sample]]] = []
        for sample in samples:
            self.add(sample)

    @property
    def groups(self) -> list[list[Sample]]:
        """The groups, the largest first."""
        return sorted((samples for _, samples in self._groups), key=len, reverse=True)

    def add(self, sample: Sample) -> list[Sample]:
        """Put a sample into its group, and return that group."""
        likeness = _Likeness(sample)
        for first, samples in self._groups:
            if first.matches(likeness):
                samples.append(sample)
                return samples
        group = [sample]
        self._groups.append((likeness, group))
        return group
