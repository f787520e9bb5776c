"""Runs a project's flows in worker processes, under the project's own Python."""

__all__ = ["executor", "launching", "process", "sources", "type_copies", "worker"]
