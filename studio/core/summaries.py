"""The one short line that a step shows in a trace."""

from studio.core.json_values import as_text
from studio.core.large_values import LargeValue
from studio.core.messages import Message
from studio.util.wording import WIDTH, counted, one_line


def of_value(value: object) -> str:
    """Summarize a tool's result. Of a mapping, that is its first fields."""
    if isinstance(value, dict):
        fields = list(value.items())[:8]
        return one_line(", ".join(f"{name} {as_text(_start_of(item))[:WIDTH]}" for name, item in fields))
    return "" if value is None else one_line(as_text(_start_of(value)))


def _start_of(value: object) -> object:
    """Leave out the part of a long list or a large value that cannot show in one line."""
    if isinstance(value, LargeValue):
        return value.start(WIDTH * WIDTH)
    return value[:WIDTH] if isinstance(value, list) else value


def of_reply(message: Message) -> str:
    """Summarize a model's reply."""
    if message.tool_calls:
        return f"asks for {counted(len(message.tool_calls), 'tool')}"
    return one_line(message.text)
