"""The messages between the window and its worker."""

__all__ = ["eval_results", "import_report", "messages", "tool_trials"]
