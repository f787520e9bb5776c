"""The ways in which work does not simply return."""

from studio.core.failures import Failure, FailureCode
from studio.core.records import SpanStatus
from studio.core.steps import Step, failure_of


class Suspended(Exception):
    """This branch waits for an answer or a time. It unwinds, and a later drive comes back through the gate."""


class _Outcome(Exception):
    def __init__(self, status: SpanStatus, failure: Failure) -> None:
        super().__init__(failure.message)
        self.status: SpanStatus = status
        self.failure = failure


class StepFailed(_Outcome):
    """Ends one step. Its run goes on."""


class RunEnded(_Outcome):
    """Ends the run that it is raised in. Its caller goes on."""

    @classmethod
    def because_of(cls, step: Step, opening: str, code: FailureCode) -> "RunEnded":
        """Fail a run for the failure of one of its steps."""
        return cls("failed", failure_of(step).prefixed(opening, code))


class Halted(Exception):
    """Ends the whole turn at once, as failed, with no hook called."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure
