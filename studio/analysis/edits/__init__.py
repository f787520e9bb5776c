"""Changes to a project's files, as data."""

__all__ = [
    "add_references",
    "affected_chats",
    "agent_trials",
    "changes",
    "chat_rows",
    "coding_agent_guide",
    "connect",
    "create",
    "data_rows",
    "delete",
    "form_edits",
    "passage_edits",
    "passages",
    "preview",
    "refactor",
    "structure",
    "tool_sources",
    "values",
    "variants",
    "yaml",
]
