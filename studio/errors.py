class StudioError(Exception):
    """A mistake that the user can mend. Its message says how, and is shown without a traceback."""
