"""Trying a model call again with edits."""
