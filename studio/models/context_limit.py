"""Recognising that a provider refused a request for its length. Most say so only in words."""

import re

# These are compiled at their first use, which takes several milliseconds.
_IS_TOO_LONG = (
    r"context_length_exceeded|exceed_context_size|request_too_large"
    r"|maximum context (?:length|limit)|maximum (?:prompt|input|model) length"
    r"|exceeds? (?:the |this |your )?(?:model's |available )?(?:context|token limit)"
    r"|exceeded (?:model token limit|max context)|context (?:size|length|window) (?:has been |was )?exceeded"
    r"|(?:prompt|input) (?:is )?too long|too many input tokens|input tokens exceed"
    r"|(?:longer|greater) than the (?:model's )?context length|context (?:length of only|overflows)"
    r"|exceeds the maximum number of tokens allowed|reduce the length of the messages"
    r"|`inputs` tokens \+ `max_new_tokens`|max_tokens must be at least 1, got -\d"
    r"|range of input length should be|prompt exceeds max length|context window exceeds limit"
    r"|max_prompt_tokens_exceeded|number of tokens in the prompt cannot exceed"
)
_WINDOW = (
    r"(?:maximum (?:context|prompt|input|model) length (?:is|of)|context size \(|context length (?:\(|of only)"
    r"|tokens allowed \(?|(?:configured|model token) limit(?: of|:)|limit is|n_ctx\W+"
    r"|(?:\d|tokens) >|must be <=)\s*(\d[\d,]*)"
    r"|(\d+) maximum context length"
)


def says_context_is_full(error_text: str) -> bool:
    return re.search(_IS_TOO_LONG, error_text, re.IGNORECASE) is not None


def window_in(error_text: str) -> int | None:
    """Give the size of the context window in tokens, if the provider's error names it."""
    match = re.search(_WINDOW, error_text, re.IGNORECASE)
    return int((match[1] or match[2]).replace(",", "")) if match else None
