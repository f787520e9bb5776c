"""MCP servers and their tools."""

__all__ = ["setup", "tools"]
