"""The messages between the window and its worker."""

__all__ = [
    "blame",
    "connections",
    "eval_results",
    "import_report",
    "messages",
    "proposals",
    "python_help",
    "searches",
    "tool_trials",
]
