"""Calls the operations of REST APIs as tools."""

__all__ = ["connection"]
