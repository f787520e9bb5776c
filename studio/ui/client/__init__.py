"""The window's side of its worker processes, and its read-only view of the history."""
