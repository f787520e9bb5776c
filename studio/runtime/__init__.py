"""The loop, hand-offs, tools, flows, hooks, limits and background tasks."""

__all__ = ["agent", "debug", "flows", "mcp", "steps", "tools", "turn"]
