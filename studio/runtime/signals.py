"""The ways in which work does not simply return."""

from studio.journal.records import SpanStatus


class Suspended(Exception):
    """This branch waits for an answer or a time. It unwinds, and a later drive comes back through the gate."""


class _Outcome(Exception):
    def __init__(self, status: SpanStatus, reason: str) -> None:
        super().__init__(reason)
        self.status: SpanStatus = status
        self.reason = reason


class StepFailed(_Outcome):
    """Ends one step. Its run goes on."""


class RunEnded(_Outcome):
    """Ends the run that it is raised in. Its caller goes on."""


class Halted(Exception):
    """Ends the whole turn at once, as failed, with no hook called."""


class ArgumentsEdited(Exception):
    """The author changed a call's arguments at a breakpoint, so it goes back to be checked and guarded."""
