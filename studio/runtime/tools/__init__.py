"""What each tool does when it is called."""

__all__ = ["tool"]
