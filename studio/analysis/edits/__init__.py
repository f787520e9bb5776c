"""Changes to a project's files, as data."""

__all__ = [
    "affected_chats",
    "changes",
    "connect",
    "create",
    "delete",
    "form_edits",
    "preview",
    "refactor",
    "structure",
    "values",
    "yaml",
]
