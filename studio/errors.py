class StudioError(Exception):
    """A mistake that the user can fix. Its message says how, and is shown without a traceback.

    Code that handles one kind of error differently reads `code` and `data`, never the message.
    """

    code = "error"  # a subclass may set its own

    def __init__(self, message: str, *, code: str | None = None, **data: object) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code
        self.data = data
