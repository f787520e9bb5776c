"""Runs a project's flows in worker processes, under the project's own Python."""

__all__ = ["executor", "pending", "process", "worker"]
