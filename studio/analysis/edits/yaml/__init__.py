"""Changing a YAML text, and touching nothing else in it."""

__all__ = ["writer"]
