"""The Python API, whose names `studio` exports."""

__all__ = ["code_agents", "projects", "runnable"]
