"""The history: chats, turns, steps and tasks, and how they are kept."""

__all__ = ["finalize", "history", "journal", "leases", "read_only", "retention", "sqlite", "upgrade"]
