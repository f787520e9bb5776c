"""Importing and calling the author's Python."""
