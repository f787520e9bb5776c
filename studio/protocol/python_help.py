"""What the editor asks about Python source, and the answers: one JSON object a line."""

from typing import Literal

from msgspec import Struct

HelpKind = Literal["names", "signature", "documentation"]


class HelpRequest(Struct, frozen=True):
    """A question about one position in a file's text, which need not be saved."""

    kind: HelpKind
    path: str  # relative to the project
    text: str
    offset: int  # in code points
    folder: str | None = None  # the Flows/ folder whose files it imports by name


class CallSignature(Struct, frozen=True):
    """The signature of the call that a position lies in."""

    name: str
    parameters: list[str]  # as they are written, with annotations and defaults
    current: int | None  # the index of the one that is being given
    summary: str  # the first paragraph of its docstring


class HelpReply(Struct, frozen=True):
    """The field for the request's kind is filled, unless nothing is known."""

    names: list[str] = []  # that may begin at the position; a keyword argument ends in `=`
    signature: CallSignature | None = None
    documentation: str = ""
