"""The window."""

__all__ = ["app"]
