"""Summarising old history when a request nears the model's window."""

from studio.core import step_path
from studio.core.messages import Message, runtime_message, with_system
from studio.core.steps import ModelCall, Request
from studio.core.usage import CHARS_PER_TOKEN
from studio.models.base import ModelRequest
from studio.runtime.agent.conversation import Conversation
from studio.runtime.agent.model_calls import call_model
from studio.runtime.steps.observer import ContextUse, Observer
from studio.runtime.turn.state import Run
from studio.store.history import Entry

ASSUMED_WINDOW = 128_000
_INSTRUCTIONS = (
    "Summarise this conversation for the assistant that will continue it. Keep what the user wants, every"
    " decision, name, id and figure that may matter, what has been done, and what is left to do."
)
_SUMMARY = "A summary of the conversation so far:"


async def compact_if_due(run: Run, conversation: Conversation, iteration: int, system: str) -> None:
    settings = run.agent.settings
    if not settings.compaction_threshold_fraction:
        return

    window = settings.compaction_context_window_tokens or _recorded_window(run)
    threshold = window * settings.compaction_threshold_fraction
    use = ContextUse(system, conversation.messages, _reported_tokens(run, iteration), threshold)
    interceptor = run.context.executor.interceptor
    is_due = interceptor.is_compaction_due(run, iteration, use) if isinstance(interceptor, Observer) else use.is_over()
    if not is_due:
        return
    entries = conversation.entries
    cut = max(len(entries) - max(settings.compaction_keep_recent_messages, 1), 0)
    while cut and entries[cut].message.role == "tool":  # a result stays with its call
        cut -= 1
    goal = next((entry for entry in reversed(entries) if entry.message == run.opening), None)
    kept = [entry for entry in entries[:cut] if entry.lasting or entry is goal]
    old = [entry.message for entry in entries[:cut] if not entry.lasting]
    if sum(message.origin != "summary" for message in old) <= sum(entry is goal for entry in kept):
        return
    transcript = Message.of("user", _transcript(old, window * CHARS_PER_TOKEN // 2))
    request = ModelRequest(
        settings.compaction_interface or settings.llm_interface,
        with_system(_INSTRUCTIONS, [transcript]),
        [],
        agent="compaction",
        use_cache=False,
        max_retries=settings.max_retries,
    )
    record = Request(add=[transcript], system=_INSTRUCTIONS)
    step = await call_model(
        run, step_path.compaction(iteration), "compaction", request, lambda _: record, streams_answer=False
    )
    # Without a summary the whole history is sent: it may still fit, and nothing is lost.
    if step.span.status == "done" and (text := step.reply.text.strip()):
        summary = runtime_message(f"{_SUMMARY}\n{text}", "summary")
        conversation.replace([Entry(summary, summary), *kept, *entries[cut:]])


def _reported_tokens(run: Run, iteration: int) -> int:
    last = run.context.executor.steps.get(run.path.child(step_path.model(iteration - 1)))
    # A call that was retried has the tokens of every attempt, so it says nothing about size.
    if isinstance(last, ModelCall) and last.span.usage and not last.failed_requests:
        return last.span.usage.tokens
    return 0


def _recorded_window(run: Run) -> int:
    """Give the model's window. It is recorded, so that a replay under another model summarises at the same point."""
    replayed = run.replayed_context
    known = replayed.context_window if replayed else run.context.models.context_window(run.agent.settings.llm_interface)
    window = run.step.recorded_context.context_window = known or ASSUMED_WINDOW
    run.context.executor.store(run.step)
    return window


def _transcript(messages: list[Message], room: int) -> str:
    lines = []
    for message in messages:
        calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
        lines.append(f"{message.role}: {' '.join([message.text, *calls]).strip()}")
    # The longest messages give way first, so that the summariser's own request fits.
    longest = room
    for remaining, size in zip(range(len(lines), 0, -1), sorted(map(len, lines)), strict=True):
        if size * remaining > room:
            longest = max(room // remaining, 200)
            break
        room -= size
    return "\n\n".join(line if len(line) <= longest else f"{line[:longest]} [cut]" for line in lines)
