"""The history in one SQLite file."""

__all__ = ["connections"]
