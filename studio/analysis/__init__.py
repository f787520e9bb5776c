"""What the tools for authors know about a project. None of it imports Qt."""

__all__ = ["diagnostics", "disclosure", "edits", "ide", "workspace"]
