"""Text to positioned YAML to immutable definitions."""
