"""The messages between the window and its worker."""

__all__ = ["connections", "eval_results", "import_report", "messages", "python_help", "tool_trials"]
