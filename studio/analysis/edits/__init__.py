"""Changes to a project's files, as data."""

__all__ = [
    "affected_chats",
    "changes",
    "connect",
    "create",
    "delete",
    "entries",
    "form_edits",
    "preview",
    "refactor",
    "structure",
    "subjects",
    "values",
    "yaml",
]
