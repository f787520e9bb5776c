"""Quick fixes, by the code of the Problem that they mend."""

from collections.abc import Callable, Iterable

from studio.checks.fix import Fix
from studio.checks.fixes import deep, keys, names
from studio.checks.fixes.spot import Spot

__all__ = ["FIXES", "Spot"]

_MISSING = (
    "sub-agent", "data-product", "linked-agent", "flow", "hook", "skill", "prompt-file", "script", "database",
    "interface", "mcp-interface",
)  # fmt: skip
_IDLE_KEYS = ("no-effect", "always-recorded", "planning-in-sub-agent", "no-delegate-taker")

FIXES: dict[str, Callable[[Spot], Iterable[Fix]]] = {
    **{f"missing-{what}": names.mend_name for what in _MISSING},
    **dict.fromkeys(_IDLE_KEYS, keys.remove_key),
    **dict.fromkeys(("link-cycle", "fallback-cycle", "unknown-code", "cannot-silence"), deep.remove_entry),
    **dict.fromkeys(("front-matter", "reference-front-matter"), deep.add_front_matter),
    "unknown-key": keys.mend_unknown_key,
    "invalid-value": keys.mend_choice,
    "wrong-type": keys.mend_type,
    "duplicate-name": keys.remove_repeat,
    "delegate-off": deep.mend_route,
    "idle-response-prompt": deep.mend_response_prompt,
    "undeclared-input": deep.declare_inputs,
    "ollama-tools": deep.mend_ollama,
    "model-lacks-reasoning": deep.turn_off_thinking,
}
