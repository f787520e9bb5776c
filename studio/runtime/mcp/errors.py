"""The error for an MCP server that could not be used."""

from typing import Literal

from studio.errors import StudioError

# What is known of a request that failed. Only one that was `not_run` may be sent again.
Outcome = Literal["answered", "not_run", "unknown"]


class McpError(StudioError):
    """A server could not be used, or its tool reported an error.

    Besides `mcp_failed`, its code may be `sign_in_required`, `unauthorized`, `missing_variable` or `timed_out`.
    """

    code = "mcp_failed"

    def __init__(
        self,
        reason: str,
        cause: str | None = None,
        *,
        outcome: Outcome = "answered",
        code: str | None = None,
        **data: object,
    ) -> None:
        """A model may be told `reason`. `cause` is for the author, and can quote any data."""
        super().__init__(cause or reason, code=code, **data)
        self.reason = reason
        self.cause = cause
        self.outcome = outcome

    def reworded(self, reason: str, cause: str | None) -> "McpError":
        """Give the same error in other words."""
        return McpError(reason, cause, outcome=self.outcome, code=self.code, **self.data)
