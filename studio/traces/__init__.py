"""Readings of the history: trees, timing, search, comparison, statistics and export."""

__all__ = [
    "chart_data",
    "chat_list",
    "compare",
    "debugging",
    "export",
    "narration",
    "outline",
    "profile",
    "query_worker",
    "rerun_plan",
    "search",
    "statistics",
    "timing",
    "tree",
]
