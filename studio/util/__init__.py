"""Plumbing that knows nothing of agents: text, files, diffs and spelling."""

__all__ = [
    "atomic",
    "diffs",
    "garbage",
    "json_refs",
    "positions",
    "private_folder",
    "resources",
    "self_closing",
    "spelling",
    "text_files",
    "user_state",
    "wording",
]
