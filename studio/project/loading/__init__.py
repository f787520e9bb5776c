"""From the files of a project to a snapshot of its definitions."""

__all__ = [
    "agent_builder",
    "config",
    "disk",
    "from_values",
    "layout",
    "loader",
    "resolver",
    "sources",
    "tool_entries",
    "unresolved",
]
