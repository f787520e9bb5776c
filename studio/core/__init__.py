"""The data that every layer shares: messages, steps, events and usage."""

__all__ = [
    "chat_format",
    "events",
    "failures",
    "json_values",
    "large_values",
    "messages",
    "records",
    "step_path",
    "steps",
    "summaries",
    "trace_format",
    "usage",
]
