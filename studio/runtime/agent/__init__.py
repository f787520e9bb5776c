"""One agent's run: its inputs, its hooks and its loop."""

__all__ = ["databases", "hooks", "inputs"]
