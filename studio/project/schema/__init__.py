"""The table of every key, and reading a YAML tree by it."""

__all__ = ["entries", "fields", "file_types", "json_schema", "output_schema", "reader", "types"]
