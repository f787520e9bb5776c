"""Text to positioned YAML to immutable definitions."""

__all__ = [
    "definitions",
    "dynamic_refs",
    "eval_cases",
    "loading",
    "model_script",
    "model_suggestions",
    "problems",
    "python",
    "redaction",
    "schema",
    "snapshot",
    "tool_inheritance",
    "uses",
    "yaml",
]
