"""What each tool does when it is called."""

__all__ = ["offered", "references", "skill_files", "tool"]
