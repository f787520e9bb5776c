"""The ways to reach a model."""

__all__ = ["sessions"]
