"""Tool calls, put together from streamed pieces whose indexes and ids cannot be trusted."""

from itertools import chain, count
from operator import attrgetter
from typing import Any

import msgspec

from studio.agents.tool_names import valid_name
from studio.core.messages import ToolCallPart
from studio.models.base import ModelRequest
from studio.models.chunks import CallPiece, Function
from studio.secrets.keys import Secrets

_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def _is_object(text: str) -> bool:
    try:
        _OBJECT.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


class _Call:
    def __init__(self, index: int | None) -> None:
        self.index = index
        self.id = ""
        self.name = ""
        self.arguments: list[str] = []
        self.signatures: dict[str, Any] = {}

    def is_whole(self) -> bool:
        """Whether its arguments so far are a complete JSON object."""
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        return _is_object("".join(self.arguments))


class CallAssembler:
    """Puts the tool calls of one reply together.

    Each of these streams gives the two calls `a({})` and `b({})`:

        index 0, id x, "a", "{"  |  index 0, "}"  |  index 1, id y, "b", "{}"    as the format has it
        index 0, id x, "a", "{}"  |  index 0, id y, "b", "{}"                    a repeated index
        "a", "{"  |  "}"  |  "b", "{}"                                           no index and no id
    """

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}  # under None: the call that got the latest piece
        self._by_id: dict[str, _Call] = {}
        self._named_again: _Call | None = None
        self.characters = 0

    def add(self, piece: CallPiece) -> None:
        function = piece.function or Function()
        arguments = function.arguments
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else msgspec.json.encode(arguments).decode()
        call = self._by_index.get(piece.index)
        # Most pieces have only an index and some arguments.
        if piece.id or function.name or call is None or call is self._named_again:
            call = self._identify(piece, function.name or "", arguments)
            if call is None:
                return
        self._by_index[None] = call
        if arguments:
            call.arguments.append(arguments)
            self.characters += len(arguments)
        if piece.extra_content or piece.provider_specific_fields:
            for field in _SIGNATURE_FIELDS:
                if signature := getattr(piece, field):
                    call.signatures[field] = signature

    def finish(self, cut_off: bool, secrets: Secrets) -> tuple[list[ToolCallPart], dict[int, str]]:
        """Give the calls as the history takes them and, by index, the arguments that were not a JSON object."""
        if not self._calls:
            return [], {}
        earlier_calls = chain.from_iterable(map(attrgetter("tool_calls"), self._request.messages))
        taken = set(map(attrgetter("id"), earlier_calls))
        numbers = count(len(taken) + 1)
        finished = []
        unparsed = {}
        for position, call in enumerate(self._calls):
            while not call.id or call.id in taken:
                call.id = f"call{next(numbers):05d}"  # nine letters and digits, the only form that Mistral takes
            taken.add(call.id)
            arguments = secrets.mask("".join(call.arguments))
            if not arguments.strip() and not (cut_off and call is self._calls[-1]):
                arguments = "{}"
            elif not _is_object(arguments):
                unparsed[position] = arguments
                arguments = msgspec.json.encode({"unparsed_arguments": arguments}).decode()
            finished.append(ToolCallPart(call.id, valid_name(secrets.mask(call.name)), arguments, call.signatures))
        return finished, unparsed

    def _identify(self, piece: CallPiece, name: str, arguments: str) -> _Call | None:
        """Find or begin the piece's call, and give it the piece's id and name. None for an empty piece of no call."""
        call = self._continued(piece, name)
        if call is None:
            if not (piece.id or name or arguments):
                return None
            call = self._begin(piece.index)
        elif name and name == call.name:
            self._named_again = call
        # Some servers repeat the name in every piece, so only a second object proves that it began a second call.
        if call is self._named_again and arguments.lstrip().startswith("{") and call.is_whole():
            name = call.name
            call = self._begin(piece.index)
        self._by_index[piece.index] = call
        if piece.id and not call.id:
            call.id = piece.id
            self._by_id[piece.id] = call
        if name != call.name:
            call.name += name
            self.characters += len(name)
        return call

    def _begin(self, index: int | None) -> _Call:
        self._calls.append(_Call(index))
        return self._calls[-1]

    def _continued(self, piece: CallPiece, name: str) -> _Call | None:
        """Find the call that this piece goes on with, if any."""
        call = self._by_id.get(piece.id or "")
        if call is None or piece.index not in (None, call.index):
            call = self._by_index.get(piece.index)
        if not name:
            last = self._by_index.get(None)
            if call is None and not piece.id and last and last.index is None:
                return last
            return call
        if call is None or (piece.id and call.id and piece.id != call.id):
            return None
        if call.name and name != call.name:
            # Either another call, or the rest of a name that came in pieces.
            offered = {tool.name for tool in self._request.tools}
            if call.arguments or (call.name + name not in offered and call.name in offered):
                return None
        return call
