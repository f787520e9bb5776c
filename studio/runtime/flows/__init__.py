"""Calling the author's Python from a run: a project's flows in their worker, and functions in this process."""

__all__ = ["calling", "standalone", "threads", "values"]
