"""The data that every layer shares: messages, steps, events and usage."""

__all__ = ["events", "records", "step_path", "summaries", "usage"]
