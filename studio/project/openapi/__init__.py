"""Reads OpenAPI files: the operations of a REST API, and the parameters that each takes."""

__all__ = ["files", "operations", "signatures"]
