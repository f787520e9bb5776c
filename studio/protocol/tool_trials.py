"""What is known of a tool before it is tried alone, and what came of the trial."""

from typing import Any

from msgspec import Struct

from studio.core.failures import Failure
from studio.core.json_values import Json
from studio.core.records import SpanStatus
from studio.core.steps import GuardVerdict


class ToolDescription(Struct, frozen=True):
    """A tool as its agent's model is shown it."""

    name: str
    description: str
    schema: dict[str, Any]  # a JSON Schema, without the parameters that inputs fill
    bindings: dict[str, str] = {}  # the input that fills each of those


class TrialResult(Struct, frozen=True, kw_only=True):
    """The outcome of running one tool alone."""

    tool: str
    status: SpanStatus  # of the call, or of the run if that ended before the call or after it
    result: Json = None
    model_text: str | None = None  # what the model would be told; None if no call was made
    failure: Failure | None = None
    needs_approval: bool = False  # it did not run, because nobody had approved it
    guards: list[GuardVerdict] = []
    printed: str = ""  # by `step_start`, the guards, the tool and its hooks, in that order
    traceback: str | None = None
    seconds: float | None = None  # that the call took
    span_id: str | None = None  # of the call, or else of the run; None if no turn began
