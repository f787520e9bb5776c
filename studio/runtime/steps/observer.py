"""What a replay's or a test's interceptor may learn from the agent loop, beyond the steps that pass the executor."""

from msgspec import Struct

from studio.core.chat_format import json_size
from studio.core.messages import Message
from studio.core.steps import Steps
from studio.core.usage import estimate_tokens
from studio.runtime.steps.executor import StepInterceptor
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run


class ContextUse(Struct, frozen=True):
    """How full the model's window is before a request."""

    system: str
    messages: list[Message]
    reported_tokens: int  # what the provider counted for the run's last call
    threshold_tokens: float

    def is_over(self, more_chars: int = 0) -> bool:
        """Whether compaction is due, or would be with that many more characters."""
        counted = estimate_tokens(len(self.system) + json_size(self.messages) + more_chars)
        return max(counted, self.reported_tokens) >= self.threshold_tokens


class Observer(StepInterceptor):
    """An interceptor that sees the run behind each request, and not only the request's text."""

    @property
    def recording(self) -> Steps | None:
        """The steps that it plays back, if it does."""
        return None

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        """Called before each model call of the run's loop, and before the summary that may come first."""

    def is_compaction_due(self, run: Run, iteration: int, use: ContextUse) -> bool:
        return use.is_over()


def recording_of(run: Run) -> Steps | None:
    """Give the recorded steps that the run is played back from. None for a live run."""
    interceptor = run.context.executor.interceptor
    return interceptor.recording if isinstance(interceptor, Observer) else None
