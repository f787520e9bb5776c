"""Finding the step that makes a test fail, by rerunning it with results from a run that passed."""

__all__ = ["finder"]
