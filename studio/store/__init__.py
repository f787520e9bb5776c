"""The history: chats, turns, steps and tasks, and how they are kept."""

__all__ = [
    "errors",
    "finalize",
    "history",
    "journal",
    "leases",
    "opening",
    "protocol",
    "retention",
    "sqlite",
    "upgrade",
]
