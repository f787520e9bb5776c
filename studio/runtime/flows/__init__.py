"""Importing and calling the author's Python."""

__all__ = ["calling", "context", "failures", "library", "signature", "threads", "values", "workplace"]
