"""Running experiments. `traces/experiments/` stores and reads them."""

__all__ = ["runner", "variants"]
