"""What the window remembers of the open chat."""

from typing import Any

import msgspec


class OpenChat(msgspec.Struct):
    """The chat to bring back at the next start. The shell reads it before the chat panel is loaded."""

    agent_id: str = ""
    chat_id: str | None = None  # None before its first message
    inputs: dict[str, Any] = {}
    draft: str = ""
    lacks_secrets: bool = False  # some inputs were left out, and must be asked for again
