"""Two turns side by side."""

__all__ = ["alignment", "comparison", "pages", "texts"]
