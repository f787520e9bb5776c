"""Changes to a project's files, as data."""

__all__ = [
    "affected_chats",
    "changes",
    "connect",
    "create",
    "delete",
    "form_edits",
    "passage_edits",
    "passages",
    "preview",
    "refactor",
    "structure",
    "tool_sources",
    "values",
    "yaml",
]
