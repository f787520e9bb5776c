"""Why a step, a run or a turn did not succeed."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from studio.core.json_values import JsonObject

# Codes are stored, so add to them and rename none. The comments name what `Failure.data` holds.
FailureCode = Literal[
    # It was ended from outside.
    "stopped_by_user",
    "program_closed",
    "program_crashed",
    "too_many_crashes",  # replica after replica died while it drove this
    "server_shut_down",
    "end_not_written",
    "task_cancelled",
    "abandoned",  # nothing waits for it any more
    # It met a limit.
    "limit_reached",  # limit: the setting, where there is one
    "timed_out",  # limit, seconds
    # Inputs
    "missing_input",  # inputs
    "invalid_input",  # input
    "masked_input",  # input
    "protected_input",  # input
    "misspelled_input",
    # A tool call did not run.
    "unknown_tool",
    "invalid_arguments",
    "blocked_by_guard",
    "denied",
    "not_approved",
    "approval_outdated",
    "approval_unused",
    "definition_gone",
    "flow_unavailable",
    "flow_still_running",
    "flow_not_started",
    "repeated_call",
    # Its work failed.
    "flow_failed",
    "flow_crashed",
    "invalid_result",
    "mcp_failed",
    "api_failed",  # status: the HTTP status, where there is one
    "query_failed",
    "sub_agent_failed",
    "hook_failed",  # reason: the code of the hook's own failure, whose data comes along
    "invalid_hook_result",
    "model_failed",
    "model_refused",
    "context_full",
    "empty_reply",
    "invalid_answer",
    # Others
    "invalid_project",
    "history_failed",
    "replay_differs",
    "mock_failed",
    "no_mock",
    "runtime_failed",
    "unknown",  # it was stored as text alone
]


class Failure(Struct, frozen=True, omit_defaults=True):
    """An error as data.

    Code reads `code` and `data`. The two texts are for people and models, and may be reworded at will.
    """

    code: FailureCode
    message: str  # a model may read it
    cause: str | None = None  # the whole error, for the author alone, where that says more
    data: JsonObject = {}

    @property
    def full_text(self) -> str:
        """All that the author may know."""
        return self.cause or self.message

    def prefixed(self, opening: str, code: FailureCode) -> "Failure":
        """Give the failure that this one causes. It has this one's code as its `reason`, and starts with `opening`."""
        cause = opening + self.cause if self.cause else None
        return Failure(code, opening + self.message, cause, {**self.data, "reason": self.code})

    def with_text(self, message: str) -> "Failure":
        """Give the same code and data with one other text."""
        return replace(self, message=message, cause=None)


DEFAULT_ERROR_MESSAGE = "Something went wrong, and I could not finish this. Please try again."

STOPPED_BY_USER = Failure("stopped_by_user", "Stopped by the user.")
PROGRAM_CLOSED = Failure("program_closed", "The program was closed.")
PROGRAM_CRASHED = Failure("program_crashed", "The program ended while this was running.")
END_NOT_WRITTEN = Failure(
    "end_not_written", "How this ended could not be written to the history. The disk may have been full."
)
