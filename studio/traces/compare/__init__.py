"""Two turns side by side."""

__all__ = ["comparison", "pages", "texts"]
