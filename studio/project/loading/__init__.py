"""From the files of a project to a snapshot of its definitions."""

__all__ = [
    "agent_builder",
    "command_line",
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
