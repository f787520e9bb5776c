"""Renames and moves, which every reference follows."""

__all__ = ["move", "plan", "rename", "rename_entries", "rename_files"]
