"""Text to positioned YAML to immutable definitions."""

__all__ = [
    "data_sets",
    "definitions",
    "dynamic_refs",
    "eval_cases",
    "loading",
    "model_script",
    "model_suggestions",
    "openapi",
    "problems",
    "python",
    "redaction",
    "row_templates",
    "schema",
    "snapshot",
    "tool_inheritance",
    "uses",
    "yaml",
]
