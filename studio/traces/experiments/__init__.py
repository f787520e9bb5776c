"""Stored experiments: their records and files, and what they show. `evals/experiments/` runs them."""

__all__ = ["analyses", "export", "files", "records", "reply_store", "results", "retention", "scores"]
