"""The Problems of a project."""
