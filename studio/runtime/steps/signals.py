"""The ways in which work does not simply return."""

from studio.core.records import SpanStatus


class Suspended(Exception):
    """This branch waits for an answer or a time. It unwinds, and a later drive comes back through the gate."""


class _Outcome(Exception):
    def __init__(self, status: SpanStatus, reason: str, cause: str | None = None) -> None:
        """A model may be told `reason`. `cause` says more, and is for the author alone."""
        super().__init__(reason)
        self.status: SpanStatus = status
        self.reason = reason
        self.cause = cause


class StepFailed(_Outcome):
    """Ends one step. Its run goes on."""

    def within(self, opening: str) -> "StepFailed":
        """Give the same failure, with words before its reason and its cause."""
        return StepFailed(self.status, opening + self.reason, self.cause and opening + self.cause)


class RunEnded(_Outcome):
    """Ends the run that it is raised in. Its caller goes on."""

    @classmethod
    def failed(cls, opening: str, reason: str | None, cause: str | None) -> "RunEnded":
        """Fail a run for the failure of one of its steps."""
        return cls("failed", f"{opening}{reason}", cause and opening + cause)


class Halted(Exception):
    """Ends the whole turn at once, as failed, with no hook called."""


class ArgumentsEdited(Exception):
    """The author changed a call's arguments at a breakpoint, so it goes back to be checked and guarded."""
