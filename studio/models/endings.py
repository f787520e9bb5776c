"""What a provider's reason for ending a reply means."""

from studio.models.failures import ContextFullError, RefusalError, RequestError

_WORDS = {
    "stop": "stop end_turn stop_sequence eos eos_token complete completed end",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn continuation",
    "content_filter": "content_filter content_filtered sensitive guardrail_intervened error_toxic safety recitation"
    " language blocklist prohibited_content spii image_safety model_armor jailbreak escalation",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}


def is_whole(reason: str) -> bool:
    """Whether the model ended the reply by itself."""
    return _MEANINGS.get(reason.lower()) in ("stop", "tool_calls")


def finish_reason(reason: str | None, message: str | None, has_content: bool) -> str | None:
    """Give the reason as `stop`, `tool_calls`, `length` or `content_filter`.

    `message` is the provider's explanation. Raises RequestError for a refusal, and for every reason that is not known
    to leave a usable reply.
    """
    if reason is None:
        return None
    meaning = _MEANINGS.get(reason.lower())
    explanation = f": {message}" if message else "."
    if reason == "refusal" or (meaning == "content_filter" and not has_content):
        raise RefusalError(f"The provider refused the request (`{reason}`){explanation}")
    if reason == "model_context_window_exceeded" and not has_content:
        raise ContextFullError(f"The provider had no room for a reply (`{reason}`){explanation}", window=None)
    if meaning is None:
        raise RequestError(f"The provider ended the reply with `{reason}`{explanation}", retry=True)
    return meaning
