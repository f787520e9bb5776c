"""YAML as a tree that knows where everything is written."""

__all__ = ["incremental", "tree"]
